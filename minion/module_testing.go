package minion

import (
	"context"
	"strconv"
	"time"

	"github.com/saltwire/saltwire/payload"
)

// anyArgs takes whatever it is given.
type anyArgs struct {
	Args   []payload.Raw `salt:"args"`
	Kwargs payload.Raw   `salt:"kwargs"`
}

func (a anyArgs) with(kwargs payload.Raw) payload.Raw {
	return new(payload.Builder).Raw("args", payload.List(a.Args...)).Raw("kwargs", overlay(kwargs)).Build()
}

func testModule() map[string]*function {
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
	return map[string]*function{
		"test.ping":    constant("Returns true, to show that the minion answers.", true),
		"test.true":    constant("Returns true.", true),
		"test.false":   constant("Returns false.", false),
		"test.version": constant("Returns the release of Salt that the minion behaves like.", saltVersion),
		"test.echo":    simple("Returns its argument.", func(_ *Minion, _ context.Context, a echoArgs) payload.Raw { return a.Text }),
		"test.sleep": define("Waits for some seconds, and returns true.", func(_ *Minion, ctx context.Context, a sleepArgs) (bool, error) {
			if text, isText := a.Length.Text(); isText { // as salt-api's forms send it
				if n, err := strconv.ParseInt(text, 10, 64); err == nil {
					a.Length = payload.AppendInt(nil, n)
				}
			}
			length, err := toSeconds(a.Length)
			if err != nil {
				return false, decline("length", err.Error())
			}
			return true, sleep(ctx, length.duration())
		}),
		"test.retcode": simple("Returns true with a return code.", func(_ *Minion, _ context.Context, a retcodeArgs) Result {
			return Result{Value: true, Retcode: a.Code}
		}),
		"test.arg": simple("Returns its arguments, and the job's fields.", func(_ *Minion, ctx context.Context, a anyArgs) payload.Raw {
			return a.with(withJob(ctx, a.Kwargs))
		}),
		"test.arg_clean": simple("Returns its arguments.", func(_ *Minion, _ context.Context, a anyArgs) payload.Raw {
			return a.with(withoutPrivate(a.Kwargs))
		}),
		"test.kwarg": simple("Returns its keyword arguments, and the job's fields.", func(_ *Minion, ctx context.Context, a kwargArgs) payload.Raw {
			return withJob(ctx, a.Kwargs)
		}),
	}
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
