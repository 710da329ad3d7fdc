package minion

import (
	"cmp"
	"context"
	"errors"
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
	fields, err := targetFields(minions)
	if err != nil {
		return PeerResults{}, err
	}
	return m.publish(ctx, fields, call.Fun, asWords(call), cmp.Or(timeout, job.DefaultTimeout))
}

func (m *Minion) publish(ctx context.Context, minions *payload.Builder, fun string, words payload.Raw, timeout time.Duration) (results PeerResults, _ error) {
	l, err := m.master(ctx)
	if err != nil {
		return results, err
	}
	receipt, err := l.Tell(ctx, "minion_pub", peerFields(minions, fun, words, timeout).Text("ret", "").Text("form", "clean"))
	if err == nil && receipt.Kind() != payload.KindMap {
		err = failedOnMaster("minion_pub", receipt)
	}
	if err != nil {
		return results, err
	}
	if results.JID, _ = receipt.Get("jid").Text(); !receipt.Truthy() {
		return results, fmt.Errorf("publish %s: %w (see peer on the master)", fun, job.ErrDenied)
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
		if err == nil && returns.Kind() != payload.KindMap {
			err = failedOnMaster("pub_ret", returns)
		}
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
	return m.tell(ctx, "minion_runner", peerFields(new(payload.Builder), call.Fun, asWords(call), job.DefaultTimeout))
}

// asWords quotes the texts among the arguments, as the master reads them as command-line words.
func asWords(call job.Call) payload.Raw {
	var args []payload.Raw
	for arg := range call.Args.Items() {
		if text, isText := arg.Text(); isText {
			if _, _, isKeyword := job.SplitKeyword(text); !isKeyword && saltyaml.Word(text) != any(text) {
				arg = payload.Text(flowYAML(arg))
			}
		}
		args = append(args, arg)
	}
	return payload.List(args...)
}

func peerFields(fields *payload.Builder, fun string, words payload.Raw, timeout time.Duration) *payload.Builder {
	return fields.Text("fun", fun).Raw("arg", words).Int("tmo", int64(math.Ceil(timeout.Seconds()))).Raw("no_parse", payload.List())
}

// peerCall is the fun and arg of publish.publish.
type peerCall struct {
	Fun string `salt:"required"`
	Arg payload.Raw
}

// words reads arg as YAML, which gives a list of words or one.
func (a peerCall) words() (words payload.Raw, err error) {
	if text, _ := a.Arg.Text(); !isText(a.Arg) {
		words = a.Arg
	} else if words, err = payload.Marshal(saltyaml.Word(text)); err != nil {
		return nil, decline("arg", err.Error())
	}
	switch {
	case words.IsNil():
		return payload.List(), nil
	case words.Kind() == payload.KindList:
		return words, nil
	}
	return payload.List(words), nil
}

type publishArgs struct {
	Tgt payload.Raw `salt:"required"`
	peerCall
	TgtType   string `default:"glob"`
	Returner  lacking
	Timeout   seconds `default:"5"`
	ViaMaster lacking
}

func publishModule() map[string]*function {
	type runnerArgs struct {
		peerCall
		Timeout seconds `default:"5"`
	}
	return map[string]*function{
		"publish.publish": define("Runs a function on other minions, and returns their results.", (*Minion).publishForJob),
		"publish.runner": define("Runs a runner on the master.", func(m *Minion, ctx context.Context, a runnerArgs) (payload.Raw, error) {
			words, err := a.words()
			if err != nil {
				return nil, err
			}
			return m.tell(ctx, "minion_runner", peerFields(new(payload.Builder), a.Fun, words, a.Timeout.duration()))
		}),
	}
}

func (m *Minion) publishForJob(ctx context.Context, a publishArgs) (payload.Raw, error) {
	words, err := a.words()
	if err != nil {
		return nil, err
	}
	if strings.HasPrefix(a.Fun, "publish.") {
		return nil, errors.New("the fun cannot be one of the module publish")
	}
	// Salt looks for returns at least twice.
	results, err := m.publish(ctx, new(payload.Builder).Raw("tgt", a.Tgt).Text("tgt_type", a.TgtType), a.Fun, words, max(a.Timeout.duration(), 2*peerPoll))
	if err != nil {
		return nil, fmt.Errorf("this fun and arg on this tgt and tgt_type: %w", err)
	}
	return payload.Marshal(results.Values)
}
