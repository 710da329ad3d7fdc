package function

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"strings"

	"github.com/saltwire/saltwire/channel/message"
	"github.com/saltwire/saltwire/internal/bind"
	"github.com/saltwire/saltwire/internal/pytext"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/payload"
)

// Outcome is how a call has ended.
type Outcome struct {
	Value   payload.Raw
	Retcode int
	Out     string
	// Err is set if the function has raised an error, whose words are then the value.
	Err error
}

// Worded is an error that is in Salt's words already.
type Worded string

func (w Worded) Error() string { return string(w) }

// Failure is the outcome for an error's text.
func Failure(text string) Outcome { return Outcome{payload.Text(text), 1, "nested", Worded(text)} }

// Answer returns the outcome for a return.
func (o Outcome) Answer() message.Answer {
	return message.Answer{Value: o.Value, Retcode: payload.AppendInt(nil, int64(o.Retcode)), Success: payload.Bool(o.Retcode == 0), Out: o.Out}
}

// Call runs one function inside the middleware, and puts whatever goes wrong in Salt's words.
func (r *Registry) Call(ctx context.Context, call job.Call) (o Outcome) {
	defer func() {
		if p := recover(); p != nil {
			r.Log.ErrorContext(ctx, "function panicked", "function", call.Fun, "panic", p)
			o = Failure(fmt.Sprintf("The minion function caused an exception: panic: %v\n\n%s", p, debug.Stack()))
		}
	}()
	if !ScopeOf(ctx).Nested {
		if err := r.Permit(ctx, call.Fun); err != nil {
			return Failure(err.Error())
		}
	}
	value, err := r.Handler(ctx, call)
	if err != nil {
		if errors.Is(err, context.Canceled) && ctx.Err() != nil {
			err = context.Cause(ctx)
		}
		o = r.explain(call.Fun, err)
		o.Err = err
		return o
	}
	result := ResultOf(value)
	raw, err := payload.Marshal(result.Value)
	if err == nil {
		_, err = payload.Parse(payload.List(payload.List(raw))) // as deep as it will lie in a return
	}
	if err != nil {
		return Failure(fmt.Sprintf("ERROR: the result of %s cannot be encoded: %v", call.Fun, err))
	}
	return Outcome{Value: raw, Retcode: result.Retcode, Out: result.Out}
}

// ResultOf takes a Result or a plain value.
func ResultOf(value any) Result {
	if result, ok := value.(Result); ok {
		return result
	}
	return Result{Value: value}
}

func (r *Registry) explain(fun string, err error) Outcome {
	if text, ok := errors.AsType[Worded](err); ok {
		return Failure(string(text))
	}
	if unknown, ok := errors.AsType[bind.UnknownError](err); ok {
		words := make([]string, len(unknown))
		for i, keyword := range unknown {
			words[i] = keyword.Name + "=" + pytext.Str(keyword.Value)
		}
		return Failure(fmt.Sprintf("ERROR executing '%s': The following keyword arguments are not valid: %s", fun, strings.Join(words, ", ")))
	}
	if bad, ok := errors.AsType[argumentError](err); ok {
		return Failure(fmt.Sprintf("Passed invalid arguments to %s: %v\n%s", fun, bad.error, bad.doc))
	}
	if !errors.Is(err, ErrUnknown) {
		return Failure("ERROR: " + err.Error())
	}
	o := Failure(fmt.Sprintf("'%s' is not available.", fun))
	if similar := r.Docs(fun + "*"); similar.Len() > 0 {
		o.Value = new(payload.Builder).Copy(similar, fun).Raw(fun, o.Value).Build()
	}
	return o
}
