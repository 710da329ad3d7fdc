package saltapi

import (
	"bytes"
	"context"
	"fmt"
	"math"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/saltwire/saltwire/channel/message"
	"github.com/saltwire/saltwire/client"
	"github.com/saltwire/saltwire/client/internal/listjob"
	"github.com/saltwire/saltwire/event"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/job/target"
	"github.com/saltwire/saltwire/payload"
	"github.com/saltwire/saltwire/retry"
)

func (a answer) first() payload.Raw {
	for item := range a.body.Get("return").Items() {
		return item
	}
	return nil
}

func (a answer) unexpected() error {
	return retry.Mark(fmt.Errorf("salt-api answered %.200s", a.body), retry.Unknown)
}

// command sends one command, in a session or with a master's token.
func (r *Remote) command(ctx context.Context, auth *job.Credentials, fields payload.Raw) (a answer, err error) {
	err = r.as(ctx, auth, func(token string) error {
		if len(token) == sessionIDLength {
			a, err = r.do(ctx, http.MethodPost, "/", token, payload.List(fields))
		} else {
			a, err = r.do(ctx, http.MethodPost, "/run", "", payload.List(new(payload.Builder).Copy(fields).Text("token", token).Build()))
		}
		return err
	})
	return a, err
}

// Publish implements [client.Backend].
func (r *Remote) Publish(ctx context.Context, request job.Request) (job.Receipt, error) {
	ctx, cancel := context.WithTimeout(ctx, r.cfg.RequestTimeout)
	defer cancel()
	j, err := message.NewJob(request)
	if err != nil {
		return job.Receipt{}, err
	}
	// Salt takes a bad target for one without a match. Only the master can judge nodegroups.
	if t := request.Target; t.Type != target.TypeNodegroup && !strings.Contains(t.Expr+strings.Join(t.Words, " "), "N@") {
		if _, err := target.Compile(t, nil); err != nil {
			return job.Receipt{}, invalid("%w", err)
		}
	}
	load := j.Record().Raw
	a, err := r.command(ctx, request.Auth, new(payload.Builder).Copy(load.Get("kwargs"), "gather_job_timeout").Copy(load, "cmd", "kwargs", "to", "user").
		Raw("timeout", load.Get("to")).Text("client", "local_async").Build())
	if err != nil {
		return job.Receipt{}, err
	}
	item := a.first()
	receipt := job.Receipt{JID: word(item, "jid"), Minions: item.Get("minions").Strings()}
	switch {
	case item.Kind() == payload.KindMap && item.Len() == 0:
		return job.Receipt{}, fmt.Errorf("%w: %.200s", job.ErrNoMatch, request.Target)
	case receipt.JID == "":
		return job.Receipt{}, a.unexpected()
	}
	receipt.Syndics = r.cfg.OrderMasters || len(receipt.Minions) == 0 || a.header.Get(HeaderSyndics) == "true"
	if request.Target.Type == target.TypeList {
		known := slices.Sorted(slices.Values(receipt.Minions))
		receipt.Missing = slices.DeleteFunc(slices.Clone(request.Target.Words), func(id string) bool {
			_, found := slices.BinarySearch(known, id)
			return found
		})
	}
	return receipt, nil
}

func (r *Remote) call(ctx context.Context, c job.Command, fields *payload.Builder) (answer, error) {
	call, err := job.NewCall(c.Fun, c.Args, c.Kwargs)
	if err != nil {
		return answer{}, err
	}
	load, _ := message.Wheel{Call: call}.MarshalPayload() // its parts are encoded
	return r.command(ctx, c.Auth, fields.Copy(message.WithoutCredentials(load), "user").Build())
}

// StartRunner implements [client.Backend].
func (r *Remote) StartRunner(ctx context.Context, c job.Command) (jid string, err error) {
	ctx, cancel := context.WithTimeout(ctx, r.cfg.RequestTimeout)
	defer cancel()
	a, err := r.call(ctx, c, new(payload.Builder).Text("client", "runner_async"))
	if jid = word(a.first(), "jid"); err == nil && jid == "" {
		if a.first().Get("error") != nil { // Salt passes the master's refusal on as a success
			return "", fmt.Errorf("%w: %.300s", job.ErrDenied, a.first().Get("error"))
		}
		err = a.unexpected()
	}
	return jid, err
}

// Runner lets salt-api wait for a runner, which needs no right to the event stream.
// [client.Client.Runner] calls it.
func (r *Remote) Runner(ctx context.Context, c job.Command) (job.Return, error) {
	patience := 24 * time.Hour
	if deadline, ok := ctx.Deadline(); ok {
		patience = time.Until(deadline)
	}
	ret, err := r.result(ctx, c, new(payload.Builder).Text("client", "runner").Bool("full_return", true).
		Int("timeout", max(int64(math.Ceil(patience.Seconds())), 0)+1))
	if bytes.Contains(ret.Value, payload.Text(event.Trimmed)) {
		return job.Return{}, &client.UnknownError{JID: ret.JID, Err: client.ErrTrimmed}
	}
	return ret, err
}

// Wheel implements [client.Backend].
func (r *Remote) Wheel(ctx context.Context, c job.Command) (job.Return, error) {
	ctx, cancel := context.WithTimeout(ctx, r.cfg.RequestTimeout)
	defer cancel()
	return r.result(ctx, c, new(payload.Builder).Text("client", "wheel"))
}

func (r *Remote) result(ctx context.Context, c job.Command, fields *payload.Builder) (job.Return, error) {
	a, err := r.call(ctx, c, fields)
	if err != nil {
		return job.Return{}, err
	}
	var reply message.Finished
	if message.Decode(a.first(), &reply) != nil || reply.Outcome.Value == nil {
		return job.Return{}, a.unexpected()
	}
	return reply.Outcome.Result(c.Fun)
}

// Lookup implements [client.Backend], through the runner jobs.list_job.
func (r *Remote) Lookup(ctx context.Context, jid string) (job.Record, error) {
	ctx, cancel := context.WithTimeout(ctx, r.cfg.RequestTimeout)
	defer cancel()
	return listjob.Lookup(ctx, r.Runner, jid)
}

// Fire implements [client.Backend] with a web hook. So the tag must start with
// salt/netapi/hook/, and the data arrives under "post".
func (r *Remote) Fire(ctx context.Context, e event.Event) error {
	rest, ok := strings.CutPrefix(e.Tag, hookTag+"/")
	parts := strings.Split(rest, "/")
	if !ok || slices.ContainsFunc(parts, func(part string) bool { return part == "" || part == "." || part == ".." }) {
		return fmt.Errorf("%w: salt-api fires only tags of the form %s/<path>", event.ErrInvalid, hookTag)
	}
	for i, part := range parts {
		parts[i] = url.PathEscape(part)
	}
	ctx, cancel := context.WithTimeout(ctx, r.cfg.RequestTimeout)
	defer cancel()
	return r.as(ctx, nil, func(token string) error {
		_, err := r.do(ctx, http.MethodPost, "/"+r.cfg.WebhookPath+"/"+strings.Join(parts, "/"), token, new(payload.Builder).Copy(e.Data).Build())
		return err
	})
}
