package host

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"runtime"
	"sync"

	"github.com/saltwire/saltwire/config"
	"github.com/saltwire/saltwire/internal/match"
	"github.com/saltwire/saltwire/internal/private"
	"github.com/saltwire/saltwire/minion"
	"github.com/saltwire/saltwire/minion/internal/builtin"
	"github.com/saltwire/saltwire/minion/internal/function"
	"github.com/saltwire/saltwire/minion/internal/render"
	"github.com/saltwire/saltwire/minion/internal/system"
)

// Module returns the module. One value may serve many minions.
func Module() minion.Module { return module{} }

type module struct{}

func (module) Configure(options *config.Section, cfg *minion.Config) error {
	if runtime.GOOS == "linux" {
		lspci := options.Bool("enable_lspci", true)
		g := grainOptions{lspci: lspci, gpus: lspci && options.Bool("enable_gpu_grains", true), fqdns: options.Bool("enable_fqdns_grains", true)}
		cfg.GrainSources.Host = append(cfg.GrainSources.Host, g.find)
	}
	return nil
}

func (module) Attach(m *minion.Minion) error {
	parts := private.Open(m)
	parts.Functions.Add(functions(), &host{parts, render.New(parts)})
	return nil
}

func (module) Run(context.Context, *minion.Minion) error { return nil }

// host owns the functions of one minion.
type host struct {
	*builtin.Parts
	templates *render.Renderer
}

var functions = sync.OnceValue(func() function.Table {
	if runtime.GOOS != "linux" {
		return function.Join(addressFunctions(), cmdFunctions(), cpFunctions())
	}
	return function.Join(addressFunctions(), cmdFunctions(), cpFunctions(), linkFunctions(), statusFunctions(), diskFunctions(),
		fileFunctions(), psFunctions(), serviceFunctions())
})

// fact defines a function that needs nothing of its minion.
func fact[In, Out any](doc string, f func(context.Context, In) (Out, error)) *function.Function {
	return function.Define(doc, func(_ any, ctx context.Context, in In) (Out, error) { return f(ctx, in) })
}

// ask runs a program that only reports. Salt may have another way where the host lacks it, so the call is then declined.
func ask(ctx context.Context, program string, args ...string) (system.Answer, error) {
	answer, err := system.Ask(ctx, program, args...)
	if errors.Is(err, exec.ErrNotFound) {
		err = function.Lacks("this host lacks the program " + program)
	}
	return answer, err
}

// output is ask for a program that has failed if it prints nothing but an error.
func output(ctx context.Context, program string, args ...string) (string, error) {
	answer, err := ask(ctx, program, args...)
	if err == nil && answer.Code != 0 && answer.Stdout == "" {
		err = fmt.Errorf("%s ended with %d: %s", program, answer.Code, answer.Stderr)
	}
	return answer.Stdout, err
}

// searcher returns Python's re.search for the pattern in an argument.
func searcher(argument, pattern string) (func(string) (bool, error), error) {
	re, err := match.CompileSearch(pattern)
	if err != nil {
		return nil, function.Decline(argument, err.Error())
	}
	return func(text string) (found bool, _ error) {
		err := re.Find(text, func([]match.Span) bool { found = true; return false })
		return found, err
	}, nil
}
