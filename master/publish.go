package master

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/saltwire/saltwire/auth/eauth"
	"github.com/saltwire/saltwire/channel"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/job/target"
	"github.com/saltwire/saltwire/payload"
)

// Publish sends a job to the minions, and does not wait for their returns. After any
// error but [job.ErrUnconfirmed] nothing was sent. The errors of package job say why a request was refused.
func (m *Master) Publish(ctx context.Context, r job.Request) (job.Receipt, error) {
	r.Auth = m.orOwner(r.Auth, r.User)
	load, err := r.Load()
	if err != nil {
		return job.Receipt{}, err
	}
	return m.publishLoad(ctx, load)
}

func (m *Master) orOwner(c *job.Credentials, user string) *job.Credentials {
	if c != nil {
		return c
	}
	owner := m.operators.Owner()
	owner.User = cmp.Or(user, owner.User)
	return &owner
}

// publishLoad does what the publish command asks.
func (m *Master) publishLoad(ctx context.Context, load payload.Raw) (job.Receipt, error) {
	credentials, load := job.TakeCredentials(load)
	op, err := m.operators.Authenticate(ctx, credentials)
	if err != nil {
		return job.Receipt{}, err
	}
	options := load.Get("kwargs")
	if op.ACL.IsUnrestricted() {
		// A syndic holds the owner's key, and passes on the rules of the user above.
		if list := options.Get("auth_list"); list.Truthy() {
			if op.ACL, err = eauth.ParseACL(list); err != nil {
				return job.Receipt{}, fmt.Errorf("%w: auth_list: %w", job.ErrInvalid, err)
			}
		}
	} else if options.Get("id") != nil {
		return job.Receipt{}, fmt.Errorf("%w: only a minion's own publish names its id", job.ErrDenied)
	}
	receipt, err := m.publish(ctx, op, load)
	if errors.Is(err, job.ErrDenied) {
		m.reportDenial(ctx, op, load)
	}
	return receipt, err
}

func (m *Master) reportDenial(ctx context.Context, op eauth.Operator, load payload.Raw) {
	tag := "salt/job/error"
	if jid, _ := load.Get("jid").Text(); job.CheckID(jid) == nil {
		tag = "salt/job/" + jid + "/error"
	}
	why := new(payload.Builder).Text("name", "AuthorizationError").Text("message", job.ErrDenied.Error()).Build()
	data := new(payload.Builder).Text("user", op.Name).Raw("error", why)
	for _, field := range []string{"jid", "fun", "arg", "tgt", "tgt_type"} {
		data.Optional(field, load.Get(field))
	}
	m.fire(ctx, tag, data.Build())
}

// publish starts the job in a load without credentials.
func (m *Master) publish(ctx context.Context, op eauth.Operator, load payload.Raw) (job.Receipt, error) {
	if m.life.Err() != nil {
		return job.Receipt{}, ErrClosed
	}
	if !m.publishing.TryEnter() {
		return job.Receipt{}, fmt.Errorf("%w: %d jobs are being published", job.ErrOverloaded, maxPublishing)
	}
	defer m.publishing.Leave()
	j, chosen, err := m.prepare(op, load)
	if err != nil {
		return job.Receipt{}, err
	}
	matcher, err := target.Compile(j.Target, nil)
	if err != nil {
		return job.Receipt{}, fmt.Errorf("%w: %w", job.ErrInvalid, err)
	}
	if m.cfg.Peers != nil && j.Raw.Get("kwargs").Get("nocache").Truthy() {
		return job.Receipt{}, fmt.Errorf("%w: a cluster stores every return, so it takes no nocache", job.ErrInvalid)
	}
	if err := m.catchUp(ctx); err != nil {
		return job.Receipt{}, err
	}
	fleet, err := m.currentFleet(ctx)
	if err != nil {
		return job.Receipt{}, err
	}
	if err := m.operators.AuthorizeJob(op, j, m.scope(fleet)); err != nil {
		return job.Receipt{}, err
	}
	receipt := job.Receipt{JID: j.JID, Syndics: m.cfg.OrderMasters}
	if receipt.Minions, receipt.Missing = fleet.expect(matcher); len(receipt.Minions) == 0 && !receipt.Syndics {
		return job.Receipt{Missing: receipt.Missing}, fmt.Errorf("%w: %.200s", job.ErrNoMatch, j.Target)
	}
	if err := m.record(ctx, j, receipt.Minions, chosen); err != nil {
		return job.Receipt{}, err
	}
	if err := m.announce(ctx, op, j, receipt); err != nil {
		return job.Receipt{}, fmt.Errorf("publish job %s: %w", j.JID, err)
	}
	m.published.Add(1)
	if m.cfg.Hooks.OnPublish != nil {
		m.cfg.Hooks.OnPublish(ctx, j, receipt)
	}
	return receipt, nil
}

func (m *Master) scope(f fleet) eauth.Scope {
	return eauth.Scope{Fleet: f, Nodegroups: m.cfg.Nodegroups, OrderMasters: m.cfg.OrderMasters}
}

// prepare returns the job as it will be stored, and whether the caller chose its jid.
// All later steps read that one copy, so what is authorized is what is sent.
func (m *Master) prepare(op eauth.Operator, load payload.Raw) (j job.Job, chosen bool, err error) {
	if j, err = job.ParseJob(load); err != nil {
		return j, false, err
	}
	if chosen = j.JID != ""; !chosen {
		j.JID = m.jids.Next()
	} else if err := job.CheckID(j.JID); err != nil {
		return j, false, fmt.Errorf("%w: %w", job.ErrInvalid, err)
	}
	if j.JID == minionJID || j.JID == unstoredJID || isProbe(j.JID) {
		return j, false, fmt.Errorf("%w: the jid %s is reserved", job.ErrInvalid, j.JID)
	}
	tgt, err := j.Target.Expand(m.cfg.Nodegroups)
	if err != nil {
		return j, false, fmt.Errorf("%w: %w", job.ErrInvalid, err)
	}
	args := j.Calls[0].Args
	if j.Multi {
		lists := make([]payload.Raw, len(j.Calls))
		for i, call := range j.Calls {
			lists[i] = call.Args
		}
		args = payload.List(lists...)
	}
	options := new(payload.Builder).Copy(load.Get("kwargs"), "auth_list", "delimiter")
	if tgt.Delimiter != "" {
		options.Text("delimiter", tgt.Delimiter)
	}
	returner, _ := load.Get("ret").Text()
	j, err = job.ParseJob(payload.Normalize(new(payload.Builder).Grow(len(load)+64).Text("cmd", "publish").
		Raw("tgt", tgt.Raw()).Raw("fun", load.Get("fun")).Raw("arg", args).Text("tgt_type", string(cmp.Or(tgt.Type, target.TypeGlob))).
		Text("ret", returner).Text("jid", j.JID).Text("user", op.Name).
		Optional("to", load.Get("to")).Raw("kwargs", options.Build()).Build()))
	return j, chosen, err
}

// record stores a job. A jid may come again with more minions, as in a batch, but not with other work.
func (m *Master) record(ctx context.Context, j job.Job, minions []string, chosen bool) error {
	conflict := func(first job.Job) error {
		if first.User == j.User && slices.EqualFunc(first.Calls, j.Calls, func(a, b job.Call) bool {
			return a.Fun == b.Fun && bytes.Equal(payload.Normalize(a.Args), b.Args)
		}) {
			return nil
		}
		return fmt.Errorf("%w: %s", job.ErrConflict, j.JID)
	}
	if chosen {
		if first, err := m.jobs.Job(ctx, j.JID); err == nil {
			if err := conflict(first); err != nil {
				return err
			}
		}
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	first, err := m.jobs.Save(ctx, j, minions)
	if err != nil {
		return err
	}
	if err := conflict(first); err != nil || !j.Raw.Get("kwargs").Get("nocache").Truthy() {
		return err
	}
	return m.jobs.keepBriefly(ctx, j, minions)
}

// announce fires a job's events, and sends it.
func (m *Master) announce(ctx context.Context, op eauth.Operator, j job.Job, receipt job.Receipt) error {
	common := new(payload.Builder).Copy(j.Raw, "cmd", "ret", "to", "kwargs").Build()
	m.fire(ctx, "salt/job/"+j.JID+"/new", new(payload.Builder).Copy(common).
		Raw("minions", payload.Texts(receipt.Minions)).Raw("missing", payload.Texts(receipt.Missing)).Build())

	options := j.Raw.Get("kwargs")
	load := new(payload.Builder).Copy(common).Raw("ret", j.Raw.Get("ret"))
	for _, name := range []string{"id", "metadata", "ret_config", "ret_kwargs", "module_executors", "executor_opts", "start_event"} {
		load.Optional(name, options.Get(name))
	}
	if delimiter := j.Target.Delimiter; delimiter != "" && delimiter != target.DefaultDelimiter {
		load.Text("delimiter", delimiter)
	}
	if id, _ := options.Get("master_id").Text(); cmp.Or(id, m.cfg.MasterID) != "" {
		load.Text("master_id", cmp.Or(id, m.cfg.MasterID))
	}
	if m.cfg.OrderMasters {
		timeout, ok := j.Raw.Get("to").Int()
		if !ok {
			timeout = int64(job.DefaultTimeout.Seconds())
		}
		load.Int("to", timeout).Raw("auth_list", op.ACL.Raw())
	}
	kind := j.Target.Type
	publication := channel.Publication{
		Load: load.Build(), Readers: receipt.Minions,
		Targeted: kind == target.TypeGlob || kind == target.TypePCRE || kind == target.TypeList,
	}
	for _, syndic := range m.cfg.Syndics {
		if _, listed := slices.BinarySearch(receipt.Minions, syndic); !listed {
			publication.Readers = append(slices.Clip(publication.Readers), syndic)
		}
	}
	m.fire(ctx, "salt/job/"+j.JID+"/publish", publication.Load)
	return m.send(ctx, publication)
}
