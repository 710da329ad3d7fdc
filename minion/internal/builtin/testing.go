package builtin

import (
	"context"
	"strconv"

	"github.com/saltwire/saltwire/minion/internal/function"
	"github.com/saltwire/saltwire/minion/internal/grains"
	"github.com/saltwire/saltwire/minion/internal/values"
	"github.com/saltwire/saltwire/payload"
)

func echoed(a function.AnyArgs, kwargs payload.Raw) payload.Raw {
	return new(payload.Builder).Raw("args", payload.List(a.Args...)).Raw("kwargs", values.Overlay(kwargs)).Build()
}

func testModule() function.Table {
	type echoArgs struct {
		Text payload.Raw `salt:"required"`
	}
	type sleepArgs struct {
		Length payload.Raw `salt:"required"`
	}
	type retcodeArgs struct {
		Code int `default:"42"`
	}
	type kwargArgs struct {
		Kwargs payload.Raw `salt:"kwargs"`
	}
	return function.Table{
		"test.ping":    function.Constant("Returns true, to show that the minion answers.", true),
		"test.true":    function.Constant("Returns true.", true),
		"test.false":   function.Constant("Returns false.", false),
		"test.version": function.Constant("Returns the release of Salt that the minion behaves like.", grains.SaltVersion),
		"test.echo":    function.Simple("Returns its argument.", func(_ *Parts, _ context.Context, a echoArgs) payload.Raw { return a.Text }),
		"test.sleep": function.Define("Waits for some seconds, and returns true.", func(_ *Parts, ctx context.Context, a sleepArgs) (bool, error) {
			if text, isText := a.Length.Text(); isText { // as salt-api's forms send it
				if n, err := strconv.ParseInt(text, 10, 64); err == nil {
					a.Length = payload.AppendInt(nil, n)
				}
			}
			length, err := function.ToSeconds(a.Length)
			if err != nil {
				return false, function.Decline("length", err.Error())
			}
			return true, function.Sleep(ctx, length.Duration())
		}),
		"test.retcode": function.Simple("Returns true with a return code.", func(_ *Parts, _ context.Context, a retcodeArgs) function.Result {
			return function.Result{Value: true, Retcode: a.Code}
		}),
		"test.arg": function.Simple("Returns its arguments, and the job's fields.", func(_ *Parts, ctx context.Context, a function.AnyArgs) payload.Raw {
			return echoed(a, function.WithJob(ctx, a.Kwargs))
		}),
		"test.arg_clean": function.Simple("Returns its arguments.", func(_ *Parts, _ context.Context, a function.AnyArgs) payload.Raw {
			return echoed(a, function.WithoutPrivate(a.Kwargs))
		}),
		"test.kwarg": function.Simple("Returns its keyword arguments, and the job's fields.", func(_ *Parts, ctx context.Context, a kwargArgs) payload.Raw {
			return function.WithJob(ctx, a.Kwargs)
		}),
	}
}
