package minion

import (
	"bytes"
	"context"
	_ "embed" // for the executor
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/saltwire/saltwire/internal/gate"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/payload"
)

// maxSaltCalls bounds the runs of salt-call at once, as each takes about 100 MiB.
const maxSaltCalls = 4

//go:embed saltcall.py
var executor []byte

// saltRequest is what the executor reads.
type saltRequest struct {
	File    string
	Job     payload.Raw
	Filters []commandFilter
	// Args are for a job, and Positional and Keywords for the mine.
	Args       payload.Raw
	Mining     bool
	Positional payload.Raw
	Keywords   payload.Raw
}

// SaltCall returns a [Config.Fallback] that hands a call to Salt's salt-call program,
// so that the minion has all of Salt's functions, state.apply among them, and costs
// nothing while they are not in use. The folder has Salt's configuration for this same
// minion. Four calls run at once; more wait.
//
// The function gets the job's own jid and fields, and values keep their types both ways.
// Arguments go through standard input, where other users cannot see them.
func SaltCall(program, configDir string) Handler {
	turns := make(gate.Gate, maxSaltCalls)
	return func(ctx context.Context, call job.Call) (any, error) {
		if _, _, isName := job.SplitKeyword(call.Fun + "=x"); !isName || strings.Contains(call.Fun, "=") {
			return nil, ErrUnknownFunction
		}
		if turns.Enter(ctx) != nil {
			return nil, context.Cause(ctx)
		}
		defer turns.Leave()
		request, err := newSaltRequest(ctx, call)
		if err != nil {
			return nil, err
		}
		return runSaltCall(ctx, program, configDir, call.Fun, request)
	}
}

func newSaltRequest(ctx context.Context, call job.Call) (r saltRequest, err error) {
	s := scopeOf(ctx)
	if r.Job, r.Mining = jobFields(ctx), s.mining; s.mining {
		positional, keywords := split(ctx, call)
		var named payload.Builder
		for _, keyword := range keywords {
			named.Raw(keyword.Name, keyword.Value)
		}
		r.Positional, r.Keywords = payload.List(positional...), named.Build()
	} else if r.Args = call.Args; r.Args.IsNil() {
		r.Args = payload.List()
	}
	if s.minion != nil && isCommand(call.Fun) {
		r.Filters, err = s.minion.commandFilters(ctx)
	}
	return r, err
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
	printed, _, err := runProgram(ctx, cmd, input, true)
	if err != nil {
		return nil, err
	}
	data, err := os.ReadFile(request.File)
	if err != nil {
		complaint := string(bytes.TrimSpace(printed))
		if strings.Contains(complaint, "'"+fun+"' is not available.") && !strings.Contains(complaint, "Possible reasons") {
			return nil, ErrUnknownFunction
		}
		return nil, fmt.Errorf("salt-call ended with %s, and gave no result: %s", cmd.ProcessState, complaint)
	}
	outcome, err := payload.Parse(data)
	if err != nil {
		return nil, fmt.Errorf("the result of salt-call: %w", err)
	}
	if text, failed := outcome.Get("error").Text(); failed {
		return nil, worded(text)
	}
	retcode, isNumber := outcome.Get("retcode").Int()
	if !isNumber && outcome.Get("retcode").Truthy() {
		retcode = 1
	}
	out, _ := outcome.Get("out").Text()
	return Result{Value: outcome.Get("value"), Retcode: int(retcode), Out: out}, nil
}
