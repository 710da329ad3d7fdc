package minion

import (
	"bytes"
	"cmp"
	"context"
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

// SaltCall returns a [Config.Fallback] that hands a call to Salt's salt-call program,
// so that the minion has all of Salt's functions, state.apply among them, and costs
// nothing while they are not in use. The folder has Salt's configuration for this same
// minion. Four calls run at once; more wait.
//
// Arguments go through standard input, where other users cannot see them. Results come
// back as JSON, so the keys of their maps are text.
func SaltCall(program, configDir string) Handler {
	turns := make(gate.Gate, maxSaltCalls)
	return func(ctx context.Context, call job.Call) (any, error) {
		words, err := callWords(call)
		if err != nil {
			return nil, err
		}
		if turns.Enter(ctx) != nil {
			return nil, context.Cause(ctx)
		}
		defer turns.Leave()
		return runSaltCall(ctx, program, configDir, words)
	}
}

// callWords writes a call as lines that salt-call reads back as the same values.
func callWords(call job.Call) ([]string, error) {
	if _, _, isName := job.SplitKeyword(call.Fun + "=x"); !isName || strings.Contains(call.Fun, "=") {
		return nil, ErrUnknownFunction
	}
	positional, keywords := call.Split()
	words := []string{call.Fun}
	for _, value := range positional {
		words = append(words, flowYAML(value))
	}
	for _, keyword := range keywords {
		if name, _, _ := job.SplitKeyword(keyword.Name + "=x"); name == "" || name != keyword.Name {
			return nil, fmt.Errorf("salt-call cannot be given the keyword %q", keyword.Name)
		}
		words = append(words, keyword.Name+"="+flowYAML(keyword.Value))
	}
	return words, nil
}

func runSaltCall(ctx context.Context, program, configDir string, words []string) (any, error) {
	// Functions may print, so the result gets a file of its own.
	dir, err := os.MkdirTemp("", "salt-call")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	file := filepath.Join(dir, "return")
	// Salt forgets the options on its command line once it has read those on its input.
	options := []string{"--config-dir=" + configDir, "--out=json", "--out-file=" + file, "--metadata", "--no-return-event", "--log-level=quiet", "--"}
	cmd := exec.CommandContext(ctx, program, "--args-stdin")
	cmd.Stdin = strings.NewReader(strings.Join(append(options, words...), "\n") + "\n")
	_, stderr, err := runProgram(cmd, false)
	if err = cmp.Or(context.Cause(ctx), err); err != nil {
		return nil, err
	}
	text, _ := os.ReadFile(file)
	if len(text) == 0 {
		complaint := string(bytes.TrimSpace(stderr))
		if strings.Contains(complaint, "'"+words[0]+"' is not available.") && !strings.Contains(complaint, "Possible reasons") {
			return nil, ErrUnknownFunction
		}
		return nil, fmt.Errorf("salt-call ended with %s: %s", cmd.ProcessState, complaint)
	}
	printed, err := payload.FromJSON(text)
	if err != nil {
		return nil, fmt.Errorf("the result of salt-call: %w", err)
	}
	ret := printed.Get("local")
	retcode, ran := ret.Get("retcode").Int()
	if !ran {
		retcode = 1
	}
	out, _ := ret.Get("out").Text()
	return Result{Value: ret.Get("return"), Retcode: int(retcode), Out: out}, nil
}
