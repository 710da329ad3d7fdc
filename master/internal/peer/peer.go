// Package peer lets minions publish jobs and call runners, as Salt's peer and peer_run allow.
package peer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"

	"github.com/saltwire/saltwire/auth/eauth"
	"github.com/saltwire/saltwire/channel"
	"github.com/saltwire/saltwire/channel/message"
	"github.com/saltwire/saltwire/internal/gate"
	"github.com/saltwire/saltwire/internal/match"
	"github.com/saltwire/saltwire/internal/refusal"
	"github.com/saltwire/saltwire/internal/reply"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/job/target"
	"github.com/saltwire/saltwire/payload"
	"github.com/saltwire/saltwire/retry"
)

// Config is what the service needs of its master.
type Config struct {
	// Rules returns those that hold now.
	Rules func() Rules
	// Publish starts a job if the ACL grants it.
	Publish func(context.Context, eauth.ACL, message.Job) (job.Receipt, error)
	// Run runs a runner, and returns its result or the text of its failure.
	Run  func(ctx context.Context, minion eauth.Operator, call job.Call) (payload.Raw, error)
	Jobs job.Indexer
	Log  *slog.Logger
}

// maxReturns bounds the answers with a job's returns that are in memory at once.
const maxReturns = 4

type service struct {
	Config
	reading gate.Gate
}

type rule struct {
	minions *match.Regexp
	grants  eauth.ACL
}

// Rules say what minions may publish and run.
type Rules struct{ publishers, runners []rule }

// Compile takes maps from regular expressions for whole ids to what those minions may do.
func Compile(publish, run map[string]eauth.ACL) (r Rules, _ error) {
	var publishErr, runErr error
	r.publishers, publishErr = compile("peer", publish)
	r.runners, runErr = compile("peer_run", run)
	return r, errors.Join(publishErr, runErr)
}

// Serve adds the routes.
func Serve(routes map[string]channel.Route, cfg Config) {
	s := &service{Config: cfg, reading: make(gate.Gate, maxReturns)}
	channel.Serve(routes, s.servePublish)
	channel.ServeEncoded(routes, s.returns)
	channel.Serve(routes, s.run)
}

func compile(option string, acls map[string]eauth.ACL) (rules []rule, err error) {
	for pattern, acl := range acls {
		minions, err := match.CompileRegexp(pattern)
		if err != nil {
			return nil, fmt.Errorf("%s: %q: %w", option, pattern, err)
		}
		rules = append(rules, rule{minions, acl})
	}
	return rules, nil
}

// granted joins the ACLs of the rules that match all of a minion's id, as in Salt 3008.
func granted(rules []rule, id string) (acl eauth.ACL) {
	for _, r := range rules {
		if r.minions.MatchWhole(id) {
			acl = acl.Join(r.grants)
		}
	}
	return acl
}

// callOf reads a minion's arguments as words of a command line, as Salt does.
func callOf(q message.PeerCall) (job.Call, error) {
	var args []any
	var kwargs payload.Map
	for word := range q.Words.Items() {
		text, isText := word.Text()
		if !isText {
			args = append(args, word)
			continue
		}
		positional, keyword := job.ParseWords([]string{text})
		if name, value, _ := strings.Cut(text, "="); len(keyword) > 0 && slices.Contains(q.Verbatim, name) {
			keyword[0].Value = value
		}
		args, kwargs = append(args, positional...), append(kwargs, keyword...)
	}
	return job.NewCall(q.Fun, args, kwargs)
}

// callsOf reads several functions with commas between them, each of which has one text of arguments.
func callsOf(q message.PeerCall) ([]job.Call, error) {
	if !strings.Contains(q.Fun, ",") {
		call, err := callOf(q)
		return []job.Call{call}, err
	}
	var calls []job.Call
	texts := append(q.Words.Strings(), make([]string, strings.Count(q.Fun, ",")+1)...)
	for i, fun := range strings.Split(q.Fun, ",") {
		calls = append(calls, job.Call{Fun: fun, Args: payload.Texts(strings.Fields(texts[i]))})
	}
	return calls, nil
}

// isRefusal tells an answer from a failure, and logs it.
func (s *service) isRefusal(ctx context.Context, minion string, err error) bool {
	if refusal.Of(err).Err == nil || !refusal.Lasts(err) {
		return false
	}
	s.Log.WarnContext(ctx, "a minion's call is refused", "minion", minion, "error", err)
	return true
}

func (s *service) servePublish(ctx context.Context, minion string, q message.PeerPublish) (message.PeerReceipt, error) {
	switch receipt, err := s.publish(ctx, minion, q); {
	case errors.Is(err, job.ErrNoMatch):
		return message.PeerReceipt{}, nil
	case errors.Is(err, job.ErrUnconfirmed): // a retry would publish it again
		return message.PeerReceipt{}, retry.Mark(err, retry.Permanent)
	case s.isRefusal(ctx, minion, err):
		return message.PeerReceipt{Refused: true}, nil
	default:
		return message.PeerReceipt{JID: receipt.JID, Minions: receipt.Minions}, err
	}
}

func (s *service) publish(ctx context.Context, minion string, q message.PeerPublish) (job.Receipt, error) {
	acl := granted(s.Rules().publishers, minion)
	calls, err := callsOf(q.PeerCall)
	if err != nil {
		return job.Receipt{}, err
	} else if acl.IsEmpty() || slices.ContainsFunc(calls, func(c job.Call) bool { return strings.HasPrefix(c.Fun, "publish") }) {
		return job.Receipt{}, fmt.Errorf("%w: %.80q (see peer)", job.ErrDenied, q.Fun)
	}
	tgt, err := q.Parse()
	if err != nil {
		return job.Receipt{}, fmt.Errorf("%w: %w", job.ErrInvalid, err)
	}
	// Salt refuses such a target only if it matches, and that tells a secret just as well. The
	// patterns in a nodegroup are the operator's own, so here every group stands for nobody.
	own := tgt
	if own.Type == target.TypeCompound {
		own.Words, own.Expr = slices.Concat(tgt.Words, strings.Fields(tgt.Expr)), ""
		for i, word := range own.Words {
			if strings.HasPrefix(word, "N@") {
				own.Words[i] = "L@" + word
			}
		}
	}
	if matcher, err := target.Compile(own, nil); own.Type != target.TypeNodegroup && (err != nil || matcher.HasPillarPattern()) {
		return job.Receipt{}, cmp.Or(job.Invalid(err), fmt.Errorf("%w: a minion's target must give pillar values whole", job.ErrDenied))
	}
	return s.Publish(ctx, acl, message.Job{Target: tgt, Calls: calls, Multi: len(calls) > 1, Returner: q.Returner, Options: message.Options{Minion: minion}})
}

func (s *service) returns(ctx context.Context, minion string, q message.PeerReturns) (payload.Raw, error) {
	var returns payload.Builder
	if job.CheckID(q.JID) != nil {
		return returns.Build(), nil
	}
	index, err := s.Jobs.Index(ctx, q.JID)
	if err != nil && !errors.Is(err, job.ErrNotFound) {
		return nil, err
	} else if message.OptionsOf(index.Job).Minion != minion {
		return returns.Build(), nil
	} else if err := s.reading.Enter(ctx); err != nil {
		return nil, err
	}
	defer reply.Defer(ctx, s.reading.Leave)
	size := 0
	for _, id := range index.Returned {
		r, err := index.Read(ctx, id)
		if size += len(r.Value); err == nil && size > maxAnswer {
			err = fmt.Errorf("%w: the returns of job %s are over %d bytes", job.ErrInvalid, q.JID, maxAnswer)
		}
		if err != nil {
			return nil, err
		}
		result, _ := message.Encode(message.PeerReturn{Value: r.Value, Retcode: payload.AppendInt(nil, int64(r.Retcode))}) // its fields are encoded
		returns.Raw(id, result)
	}
	return returns.Build(), nil
}

// maxAnswer is about what fits into a message.
const maxAnswer = 120 << 20

func (s *service) run(ctx context.Context, minion string, q message.PeerRunner) (value payload.Raw, err error) {
	acl := granted(s.Rules().runners, minion)
	call, err := callOf(q.PeerCall)
	if err == nil && !acl.AllowsRunner(call) {
		err = fmt.Errorf("%w: %.80q (see peer_run)", job.ErrDenied, q.Fun)
	}
	if err == nil {
		value, err = s.Run(ctx, eauth.Operator{Name: minion, ACL: acl}, call)
	}
	if s.isRefusal(ctx, minion, err) {
		return new(payload.Builder).Build(), nil
	}
	return value, err
}
