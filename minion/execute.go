package minion

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"strings"

	"github.com/saltwire/saltwire/internal/bind"
	"github.com/saltwire/saltwire/internal/pytext"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/payload"
)

// outcome has the fields of a return that depend on the function.
type outcome struct {
	value, retcode, success payload.Raw
	out                     string
	// raised says that the value is an error's text.
	raised bool
}

func newOutcome(value payload.Raw, retcode int, out string) outcome {
	return outcome{value: value, retcode: payload.AppendInt(nil, int64(retcode)), success: payload.Bool(retcode == 0), out: out}
}

func failure(text string) outcome {
	o := newOutcome(payload.Text(text), 1, "nested")
	o.raised = true
	return o
}

func (m *Minion) execute(t *task) outcome {
	if t.ctx.Err() != nil {
		return failure("ERROR: the job did not run: " + context.Cause(t.ctx).Error())
	}
	for _, name := range t.Raw.Get("module_executors").Strings() {
		if name != "direct_call" {
			return failure(fmt.Sprintf("ERROR: the job did not run: the executor '%s' is not available", name))
		}
	}
	if returner, _ := t.Raw.Get("ret").Text(); returner != "" {
		m.log.WarnContext(t.ctx, "there are no returners: the result goes to the master alone", "jid", t.JID, "returner", returner)
	}
	if t.Raw.Get("start_event").Truthy() {
		data := new(payload.Builder).Text("id", m.cfg.ID).Copy(pick(t.Raw, []string{"jid", "fun", "tgt", "tgt_type", "user", "master_id", "metadata"}))
		ctx, cancel := context.WithTimeout(t.ctx, patience)
		defer cancel()
		if err := m.Fire(ctx, "salt/job/"+t.JID+"/start/"+m.cfg.ID, data.Build()); err != nil {
			m.log.WarnContext(t.ctx, "the job's start event is lost", "jid", t.JID, "error", err)
		}
	}
	if t.Multi {
		return m.callAll(t.ctx, t.Calls)
	}
	return m.call(t.ctx, t.Calls[0])
}

func (m *Minion) callAll(ctx context.Context, calls []job.Call) outcome {
	outcomes := make([]outcome, len(calls))
	for i, call := range calls {
		if ctx.Err() != nil {
			outcomes[i] = failure("ERROR: the function did not run: " + context.Cause(ctx).Error())
		} else {
			outcomes[i] = m.call(ctx, call)
		}
	}
	gather := func(field func(outcome) payload.Raw) payload.Raw {
		var list []payload.Raw
		var byName payload.Builder
		for i, o := range outcomes {
			if m.cfg.Jobs.Ordered {
				list = append(list, field(o))
			} else if !slices.ContainsFunc(calls[i+1:], func(later job.Call) bool { return later.Fun == calls[i].Fun }) {
				byName.Raw(calls[i].Fun, field(o))
			}
		}
		if m.cfg.Jobs.Ordered {
			return payload.List(list...)
		}
		return byName.Build()
	}
	return outcome{
		value:   gather(func(o outcome) payload.Raw { return o.value }),
		retcode: gather(func(o outcome) payload.Raw { return o.retcode }),
		success: gather(func(o outcome) payload.Raw { return o.success }),
		raised:  outcomes[len(outcomes)-1].raised,
	}
}

// call runs one function, and puts whatever goes wrong in Salt's words.
func (m *Minion) call(ctx context.Context, call job.Call) (o outcome) {
	defer func() {
		if p := recover(); p != nil {
			m.log.ErrorContext(ctx, "function panicked", "function", call.Fun, "panic", p)
			o = failure(fmt.Sprintf("The minion function caused an exception: panic: %v\n\n%s", p, debug.Stack()))
		}
	}()
	// A blackout that allows mine.update allows the functions of the mine.
	if !scopeOf(ctx).mining {
		if err := m.checkBlackout(ctx, call.Fun); err != nil {
			return failure(err.Error())
		}
	}
	value, err := m.handler(ctx, call)
	if err != nil {
		if errors.Is(err, context.Canceled) && ctx.Err() != nil {
			err = context.Cause(ctx)
		}
		return m.explain(call.Fun, err)
	}
	result := resultOf(value)
	raw, err := payload.Marshal(result.Value)
	if err == nil {
		_, err = payload.Parse(payload.List(payload.List(raw))) // as deep as it will lie in a return
	}
	if err != nil {
		return failure(fmt.Sprintf("ERROR: the result of %s cannot be encoded: %v", call.Fun, err))
	}
	for _, name := range []string{"result", "success"} {
		if flag := raw.Get(name); flag != nil && !flag.Truthy() && result.Retcode == 0 {
			result.Retcode = 1
		}
	}
	return newOutcome(raw, result.Retcode, result.Out)
}

func resultOf(value any) Result {
	if p, ok := value.(*Result); ok && p != nil {
		return *p
	}
	if result, ok := value.(Result); ok {
		return result
	}
	return Result{Value: value}
}

// worded is an error that is in Salt's words already.
type worded string

func (w worded) Error() string { return string(w) }

func (m *Minion) explain(fun string, err error) outcome {
	if text, ok := errors.AsType[worded](err); ok {
		return failure(string(text))
	}
	if unknown, ok := errors.AsType[bind.UnknownError](err); ok {
		words := make([]string, len(unknown))
		for i, keyword := range unknown {
			words[i] = keyword.Name + "=" + pytext.Str(keyword.Value)
		}
		return failure(fmt.Sprintf("ERROR executing '%s': The following keyword arguments are not valid: %s", fun, strings.Join(words, ", ")))
	}
	if bad, ok := errors.AsType[argumentError](err); ok {
		return failure(fmt.Sprintf("Passed invalid arguments to %s: %v\n%s", fun, bad.error, bad.doc))
	}
	if !errors.Is(err, ErrUnknownFunction) {
		return failure("ERROR: " + err.Error())
	}
	o := failure(fmt.Sprintf("'%s' is not available.", fun))
	if similar := m.docs([]string{fun + "*"}); similar.Len() > 0 {
		o.value = new(payload.Builder).Copy(similar, fun).Raw(fun, o.value).Build()
	}
	return o
}
