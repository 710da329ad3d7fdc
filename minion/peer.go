package minion

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/saltwire/saltwire/internal/saltyaml"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/job/target"
	"github.com/saltwire/saltwire/payload"
)

const peerPoll = 200 * time.Millisecond

// PeerResults are the answers to [Minion.Publish].
type PeerResults struct {
	JID string
	// Values has each result by id. The master does not pass on whether its function failed.
	Values map[string]payload.Raw
	// Silent are the expected minions that did not answer in time.
	Silent []string
}

// Publish runs a function on other minions, as far as the master's peer option allows,
// and waits up to timeout for them; zero means 5 s. A refusal is [job.ErrDenied].
func (m *Minion) Publish(ctx context.Context, minions target.Target, call job.Call, timeout time.Duration) (PeerResults, error) {
	var results PeerResults
	l, err := m.master(ctx)
	if err != nil {
		return results, err
	}
	fields, err := targetFields(minions)
	if err != nil {
		return results, err
	}
	timeout = cmp.Or(timeout, job.DefaultTimeout)
	receipt, err := l.Tell(ctx, "minion_pub", peerFields(fields, call, timeout).Text("ret", "").Text("form", "clean"))
	if err != nil {
		return results, err
	}
	if results.JID, _ = receipt.Get("jid").Text(); !receipt.Truthy() {
		return results, fmt.Errorf("publish %s: %w (see peer on the master)", call.Fun, job.ErrDenied)
	}
	if results.Silent = receipt.Get("minions").Strings(); results.JID == "" {
		return results, job.ErrNoMatch
	}
	results.Values = map[string]payload.Raw{}
	for deadline, pause := time.Now().Add(timeout), peerPoll/8; len(results.Silent) > 0 && time.Now().Before(deadline); pause = min(2*pause, peerPoll) {
		if err := sleep(ctx, pause); err != nil {
			return results, err
		}
		returns, err := l.Ask(ctx, "pub_ret", new(payload.Builder).Text("jid", results.JID))
		if err != nil {
			return results, err
		}
		for key, value := range returns.Fields() {
			id, _ := key.Text()
			results.Values[id] = value.Get("ret")
		}
		results.Silent = slices.DeleteFunc(results.Silent, func(id string) bool { return results.Values[id] != nil })
	}
	return results, nil
}

// Runner runs a function on the master, as far as its peer_run option allows.
// The master answers a refusal with an empty map.
func (m *Minion) Runner(ctx context.Context, call job.Call) (payload.Raw, error) {
	return m.tell(ctx, "minion_runner", peerFields(new(payload.Builder), call, job.DefaultTimeout))
}

// peerFields quotes the texts among the arguments, as the master reads them as command-line words.
func peerFields(fields *payload.Builder, call job.Call, timeout time.Duration) *payload.Builder {
	var args []payload.Raw
	for arg := range call.Args.Items() {
		if text, isText := arg.Text(); isText {
			if _, _, isKeyword := job.SplitKeyword(text); !isKeyword && saltyaml.Word(text) != any(text) {
				arg = payload.Text(flowYAML(arg))
			}
		}
		args = append(args, arg)
	}
	return fields.Text("fun", call.Fun).Raw("arg", payload.List(args...)).Int("tmo", int64(math.Ceil(timeout.Seconds()))).Raw("no_parse", payload.List())
}

// peerCall reads the fun and arg of publish.publish, where arg is one value or a list of words.
type peerCall struct {
	Fun string `salt:"required"`
	Arg payload.Raw
}

func (a peerCall) call() (job.Call, error) {
	items := slices.Collect(a.Arg.Items())
	if a.Arg.Kind() != payload.KindList && !a.Arg.IsNil() {
		items = append(items, a.Arg)
	}
	args := make([]any, len(items))
	for i, item := range items {
		args[i] = item
		if text, isText := item.Text(); isText && !strings.Contains(text, "=") {
			args[i] = saltyaml.Word(text)
		}
	}
	return job.NewCall(a.Fun, args, nil)
}

func publishModule() map[string]*function {
	type publishArgs struct {
		Tgt payload.Raw `salt:"required"`
		peerCall
		TgtType string  `default:"glob"`
		Timeout seconds `default:"5"`
	}
	return map[string]*function{
		"publish.publish": define("Runs a function on other minions, and returns their results.", func(m *Minion, ctx context.Context, a publishArgs) (payload.Raw, error) {
			call, callErr := a.call()
			minions, err := target.Parse(a.Tgt, a.TgtType, "")
			if err = cmp.Or(err, callErr); err != nil {
				return nil, err
			}
			results, err := m.Publish(ctx, minions, call, a.Timeout.duration())
			if err != nil {
				return nil, err
			}
			return payload.Marshal(results.Values)
		}),
		"publish.runner": define("Runs a runner on the master.", func(m *Minion, ctx context.Context, a peerCall) (payload.Raw, error) {
			call, err := a.call()
			if err != nil {
				return nil, err
			}
			return m.Runner(ctx, call)
		}),
	}
}
