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
		Length seconds `salt:"required"`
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
			return true, sleep(ctx, a.Length.duration())
		}),
		"test.retcode": simple("Returns true with a return code.", func(_ *Minion, _ context.Context, a retcodeArgs) Result {
			return Result{Value: true, Retcode: a.Code}
		}),
		"test.arg": simple("Returns its arguments, and the job's fields.", func(_ *Minion, ctx context.Context, a anyArgs) payload.Raw {
			return a.with(withJob(ctx, a.Kwargs))
		}),
		"test.arg_clean": simple("Returns its arguments.", func(_ *Minion, _ context.Context, a anyArgs) payload.Raw { return a.with(a.Kwargs) }),
		"test.kwarg": simple("Returns its keyword arguments, and the job's fields.", func(_ *Minion, ctx context.Context, a kwargArgs) payload.Raw {
			return withJob(ctx, a.Kwargs)
		}),
	}
}

// seconds is a number, which salt-api's forms send as text.
type seconds float64

// UnmarshalPayload reads the number.
func (s *seconds) UnmarshalPayload(raw payload.Raw) error {
	text, isText := raw.Text()
	if !isText {
		return raw.Decode((*float64)(s))
	}
	f, err := strconv.ParseFloat(text, 64)
	*s = seconds(f)
	return err
}

func (s seconds) duration() time.Duration {
	const century = 100 * 365 * 24 * 3600
	return time.Duration(min(s, century) * seconds(time.Second))
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
