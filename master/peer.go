package master

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/saltwire/saltwire/auth/eauth"
	"github.com/saltwire/saltwire/channel"
	"github.com/saltwire/saltwire/internal/match"
	"github.com/saltwire/saltwire/internal/refusal"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/payload"
	"github.com/saltwire/saltwire/retry"
)

// peerCall reads a minion's arguments as words of a command line, as Salt does.
func peerCall(fun string, words, noParse payload.Raw) (job.Call, error) {
	var args []any
	var kwargs payload.Map
	verbatim := noParse.Strings()
	for word := range words.Items() {
		text, isText := word.Text()
		if !isText {
			args = append(args, word)
			continue
		}
		positional, keyword := job.ParseWords([]string{text})
		if name, value, _ := strings.Cut(text, "="); len(keyword) > 0 && slices.Contains(verbatim, name) {
			keyword[0].Value = value
		}
		args, kwargs = append(args, positional...), append(kwargs, keyword...)
	}
	return job.NewCall(fun, args, kwargs)
}

// refusePeer gives Salt's answer to a refusal, and none to a failure.
func (m *Master) refusePeer(ctx context.Context, r *channel.Request, err error) (payload.Raw, error) {
	if reason := refusal.Of(err); reason.Err == nil || retry.Classify(err) != retry.Permanent {
		return nil, err
	}
	m.log.WarnContext(ctx, r.Cmd+" refused", "minion", r.Minion, "error", err)
	return emptyMap(), nil
}

func (m *Master) servePeerPublish(ctx context.Context, r *channel.Request) (payload.Raw, error) {
	receipt, err := m.publishForPeer(ctx, r)
	if errors.Is(err, job.ErrNoMatch) {
		return new(payload.Builder).Int("jid", 0).Raw("minions", payload.List()).Build(), nil
	} else if err != nil {
		return m.refusePeer(ctx, r, err)
	}
	return new(payload.Builder).Text("jid", receipt.JID).Raw("minions", payload.Texts(receipt.Minions)).Build(), nil
}

func (m *Master) publishForPeer(ctx context.Context, r *channel.Request) (job.Receipt, error) {
	acl := granted(m.rules.publish, (*match.Regexp).MatchStart, r.Minion)
	fun, _ := r.Load.Get("fun").Text()
	denied := fmt.Errorf("%w: %.80q (see peer)", job.ErrDenied, fun)
	if acl.IsEmpty() || strings.HasPrefix(fun, "publish.") {
		return job.Receipt{}, denied
	}
	call, err := peerCall(fun, r.Load.Get("arg"), r.Load.Get("no_parse"))
	if err != nil {
		return job.Receipt{}, err
	}
	load := new(payload.Builder).Text("fun", fun).Raw("arg", call.Args).
		Raw("tgt", r.Load.Get("tgt")).Optional("tgt_type", r.Load.Get("tgt_type")).Optional("ret", r.Load.Get("ret")).
		Raw("kwargs", new(payload.Builder).Text("id", r.Minion).Build()).Build()
	j, err := job.ParseJob(load)
	if err != nil {
		return job.Receipt{}, err
	}
	fleet, err := m.currentFleet(ctx)
	if err != nil {
		return job.Receipt{}, err
	}
	// Every operator may ask saltutil.find_job, but a minion needs a rule even for that.
	if !acl.AllowsJob(j, m.scope(fleet)) {
		return job.Receipt{}, denied
	}
	return m.publish(ctx, eauth.Operator{Name: m.operators.Owner().User, ACL: acl}, load)
}

func (m *Master) servePeerReturns(ctx context.Context, r *channel.Request) (payload.Raw, error) {
	jid, _ := r.Load.Get("jid").Text()
	if job.CheckID(jid) != nil {
		return emptyMap(), nil
	}
	j, err := m.jobs.Job(ctx, jid)
	if err != nil && !errors.Is(err, job.ErrNotFound) {
		return nil, err
	}
	if publisher, _ := j.Raw.Get("kwargs").Get("id").Text(); publisher != r.Minion {
		return emptyMap(), nil
	}
	record, err := m.Lookup(ctx, jid)
	var returns payload.Builder
	for _, ret := range record.Returns {
		returns.Raw(ret.Minion, new(payload.Builder).Raw("ret", ret.Value).Int("retcode", int64(ret.Retcode)).Build())
	}
	return returns.Build(), err
}

func (m *Master) servePeerRunner(ctx context.Context, r *channel.Request) (payload.Raw, error) {
	fun, _ := r.Load.Get("fun").Text()
	call, err := peerCall(fun, r.Load.Get("arg"), r.Load.Get("no_parse"))
	if err == nil && !granted(m.rules.run, (*match.Regexp).MatchWhole, r.Minion).AllowsRunner(call) {
		err = fmt.Errorf("%w: %.80q (see peer_run)", job.ErrDenied, fun)
	}
	if err == nil && !m.running.TryEnter() {
		err = job.ErrOverloaded
	}
	if err != nil {
		return m.refusePeer(ctx, r, err)
	}
	defer m.running.Leave()
	value, _ := m.execute(ctx, command{kindRunner, call, m.jids.Next(), r.Minion, m.cfg.Stores.NoPeerRuns})
	return value, nil
}
