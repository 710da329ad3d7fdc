package reactor

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/saltwire/saltwire/channel/message"
	"github.com/saltwire/saltwire/event"
	"github.com/saltwire/saltwire/internal/sls"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/job/target"
	"github.com/saltwire/saltwire/master/internal/salthost"
	"github.com/saltwire/saltwire/payload"
	"github.com/saltwire/saltwire/retry"
)

// reactorUser is the name under which SLS files call runners and wheel functions.
const reactorUser = "Reactor"

var errNoSalt = errors.New("that needs Salt, and the module plugins")

// react runs the SLS files for an event. As in Salt, a file that cannot be rendered leaves the others
// to run, and so does a step that fails; but one that is badly formed stops them all.
func (r *Reactor) react(ctx context.Context, e event.Event) error {
	chain, err := r.causes.of(ctx, e)
	if err != nil {
		return err
	}
	_, listed := r.filesFor(e.Tag)
	var names []string
	var errs []error
	for _, entry := range listed {
		found, err := expand(entry)
		names, errs = append(names, found...), append(errs, err)
	}
	names = slices.DeleteFunc(names, func(name string) bool { return slices.Contains(chain, name) })
	steps, err := r.steps(ctx, e, names)
	for _, s := range steps {
		if err := r.take(within(ctx, chain, s, names), s, e); err != nil {
			errs = append(errs, fmt.Errorf("%s: %q: %w", s.file, s.id, err))
		}
	}
	return errors.Join(append(errs, err)...)
}

// within returns the context of a step. Salt names a served file by its copy, so then all of the files count.
func within(ctx context.Context, chain []string, s step, names []string) context.Context {
	if slices.Contains(names, s.file) {
		return withChain(ctx, chain, s.file)
	}
	return withChain(ctx, slices.Concat(chain, names), s.file)
}

// steps may return both steps and an error.
func (r *Reactor) steps(ctx context.Context, e event.Event, names []string) ([]step, error) {
	entries := map[string]entry{}
	var errs []error
	for _, name := range names {
		data, err := r.files.render(ctx, name, e, r.log)
		if err == nil && data.Kind() != payload.KindMap {
			err = fmt.Errorf("%s is not a map of reactions", name)
		}
		errs = append(errs, err)
		for key, body := range data.Fields() {
			if id, ok := key.Text(); !ok {
				return nil, fmt.Errorf("%s: the id %s is not a text", name, key)
			} else if !strings.HasPrefix(id, "__") {
				entries[id] = entry{name, body}
			}
		}
	}
	steps, err := compile(entries)
	errs = append(errs, err)
	salt := salthost.Of(r.master)
	if !slices.ContainsFunc(errs, sls.Unsupported) {
		return steps, errors.Join(errs...)
	} else if salt == nil {
		return steps, errors.Join(append(errs, errNoSalt)...)
	}
	chunks, err := salt(ctx, "reactions", new(payload.Builder).Text("tag", e.Tag).Raw("data", e.Data).Raw("files", payload.Texts(names)))
	if err != nil {
		return steps, errors.Join(append(errs, err)...)
	}
	steps = nil
	for chunk := range chunks.Items() {
		steps = append(steps, fromSalt(chunk))
	}
	return steps, nil
}

// take takes one step, in the trace of its event.
func (r *Reactor) take(ctx context.Context, s step, e event.Event) error {
	ctx = message.WithTrace(ctx, message.TraceIn(e.Data))
	args, kwargs, err := s.arguments()
	if err != nil {
		return err
	}
	command := job.Command{Fun: s.fun, Args: args, Kwargs: kwargs, User: reactorUser}
	switch s.kind {
	case "local", "cmd":
		request, err := s.request(args, kwargs)
		if err != nil {
			return err
		}
		return retry.Do(ctx, r.Retry, func(ctx context.Context) error { _, err := r.master.Publish(ctx, request); return err })
	case "runner":
		return retry.Do(ctx, r.Retry, func(ctx context.Context) error { _, err := r.master.StartRunner(ctx, command); return err })
	case "wheel":
		return retry.Do(ctx, r.Retry, func(ctx context.Context) error { _, err := r.master.Wheel(ctx, command); return err })
	case "caller":
		salt := salthost.Of(r.master)
		if salt == nil {
			return errNoSalt
		}
		list, _ := payload.Marshal(append([]any{}, args...)) // its items are encoded
		_, err := salt(ctx, "caller", new(payload.Builder).Text("fun", s.fun).Raw("arg", list).Raw("kwarg", payload.Overlay(nil, kwargs)))
		return err
	}
	return fmt.Errorf("the kind %q is none of local, runner, wheel and caller", s.kind)
}

// arguments reads both of Salt's styles: all under "args"; or under "arg" and "kwarg", where a runner or
// wheel function may also have its keywords among the step's own fields.
func (s step) arguments() (args []any, kwargs payload.Raw, err error) {
	list, kwargs := s.fields.Get("arg"), s.fields.Get("kwarg")
	if all := s.fields.Get("args"); all != nil {
		if list, kwargs = nil, keywords(all); kwargs == nil && s.kind == "caller" {
			list = all
		} else if kwargs == nil {
			return nil, nil, errors.New("args must be a list of names with their values")
		}
	} else if kwargs == nil && (s.kind == "runner" || s.kind == "wheel") {
		kwargs = new(payload.Builder).Copy(s.fields, "arg", "order").Build()
	}
	if !list.IsNil() && list.Kind() != payload.KindList || !kwargs.IsNil() && kwargs.Kind() != payload.KindMap {
		return nil, nil, errors.New("arg must be a list, and kwarg a map")
	}
	for item := range list.Items() {
		args = append(args, item)
	}
	return args, kwargs, nil
}

// keywords joins a list of maps with one entry each. It returns nil for any other list.
func keywords(all payload.Raw) payload.Raw {
	if all.Kind() == payload.KindMap {
		return all
	}
	var joined payload.Raw
	for item := range all.Items() {
		if item.Kind() != payload.KindMap || item.Len() != 1 {
			return nil
		}
		joined = payload.Overlay(joined, item)
	}
	return joined
}

func (s step) request(args []any, kwargs payload.Raw) (request job.Request, err error) {
	text := func(name string) string { value, _ := s.fields.Get(name).Text(); return value }
	if old := text("expr_form"); old != "" && old != "glob" && text("tgt_type") == "" {
		return request, errors.New("expr_form is now called tgt_type")
	} else if s.fields.Get("tgt") == nil {
		return request, errors.New("tgt is missing")
	}
	var options message.Options
	if err := message.Decode(new(payload.Builder).Copy(s.fields, "id", "master_id").Build(), &options); err != nil {
		return request, err
	}
	request = job.Request{Fun: s.fun, Args: args, Kwargs: kwargs, JID: text("jid"), Returner: text("ret"), Options: options.OfCaller().Map()}
	request.Target, err = target.Parse(s.fields.Get("tgt"), text("tgt_type"), text("delimiter"))
	return request, err
}
