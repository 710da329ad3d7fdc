package command

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/saltwire/saltwire/internal/gate"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/minion/internal/function"
	"github.com/saltwire/saltwire/minion/internal/pillar"
	"github.com/saltwire/saltwire/minion/internal/system"
	"github.com/saltwire/saltwire/payload"
)

import _ "embed" // for the executor

// maxSaltCalls bounds the runs of salt-call at once, as each takes about 100 MiB.
const maxSaltCalls = 4

// errFolderRace ends a salt-call when another process makes one of its three folders just as it does.
// It has not begun the function then, since the executor first cuts off what is printed.
var errFolderRace = errors.New("salt-call could not make its folders")

//go:embed saltcall.py
var executor []byte

// saltRequest is what the executor reads.
type saltRequest struct {
	File    string
	Job     payload.Raw
	Filters []pillar.CommandFilter
	// Positional and Keywords take the place of Args if the call is verbatim.
	Args       payload.Raw
	Verbatim   bool
	Positional payload.Raw
	Keywords   payload.Raw
}

// SaltCall is minion.SaltCall. Filters returns those of the minion whose call it is.
func SaltCall(program, configDir string, filters func(context.Context) ([]pillar.CommandFilter, error)) function.Handler {
	turns := make(gate.Gate, maxSaltCalls)
	return func(ctx context.Context, call job.Call) (any, error) {
		if _, _, isName := job.SplitKeyword(call.Fun + "=x"); !isName || strings.Contains(call.Fun, "=") {
			return nil, function.ErrUnknown
		}
		if turns.Enter(ctx) != nil {
			return nil, context.Cause(ctx)
		}
		defer turns.Leave()
		request := newSaltRequest(ctx, call)
		if strings.HasPrefix(call.Fun, "cmd.") {
			var err error
			if request.Filters, err = filters(ctx); err != nil {
				return nil, err
			}
		}
		for folders := 3; ; folders-- {
			value, err := runSaltCall(ctx, program, configDir, call.Fun, request)
			if folders == 0 || !errors.Is(err, errFolderRace) {
				return value, err
			}
		}
	}
}

func newSaltRequest(ctx context.Context, call job.Call) (r saltRequest) {
	if r.Job, r.Verbatim = function.JobFields(ctx), function.ScopeOf(ctx).Verbatim; r.Verbatim {
		positional, keywords := function.Split(ctx, call)
		var named payload.Builder
		for _, keyword := range keywords {
			named.Raw(keyword.Name, keyword.Value)
		}
		r.Positional, r.Keywords = payload.List(positional...), named.Build()
	} else if r.Args = call.Args; r.Args.IsNil() {
		r.Args = payload.List()
	}
	return r
}

func runSaltCall(ctx context.Context, program, configDir, fun string, request saltRequest) (any, error) {
	dir, err := os.MkdirTemp("", "salt-call")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	request.File = filepath.Join(dir, "outcome")
	input, err := payload.Marshal(request)
	if err == nil {
		err = os.Mkdir(filepath.Join(dir, "executors"), 0o700)
	}
	if err == nil {
		err = os.WriteFile(filepath.Join(dir, "executors", "saltwire.py"), executor, 0o600)
	}
	if err != nil {
		return nil, err
	}
	cmd := exec.Command(program, "--config-dir="+configDir, "--module-dirs="+dir, "--module-executors=[saltwire]",
		"--out=json", "--no-return-event", "--log-level=quiet", "--", fun)
	printed, _, err := system.Run(ctx, cmd, input, true)
	if err != nil {
		return nil, err
	}
	data, err := os.ReadFile(request.File)
	if err != nil {
		complaint := string(bytes.TrimSpace(printed))
		if strings.Contains(complaint, "'"+fun+"' is not available.") && !strings.Contains(complaint, "Possible reasons") {
			return nil, function.ErrUnknown
		} else if strings.Contains(complaint, "Failed to create directory path") && strings.Contains(complaint, "File exists") {
			return nil, fmt.Errorf("%w: %s", errFolderRace, complaint)
		}
		return nil, fmt.Errorf("salt-call ended with %s, and gave no result: %s", cmd.ProcessState, complaint)
	}
	outcome, err := payload.Parse(data)
	if err != nil {
		return nil, fmt.Errorf("the result of salt-call: %w", err)
	}
	if text, failed := outcome.Get("error").Text(); failed {
		return nil, function.Worded(text)
	}
	retcode, isNumber := outcome.Get("retcode").Int()
	if !isNumber && outcome.Get("retcode").Truthy() {
		retcode = 1
	}
	out, _ := outcome.Get("out").Text()
	return function.Result{Value: outcome.Get("value"), Retcode: int(retcode), Out: out}, nil
}
