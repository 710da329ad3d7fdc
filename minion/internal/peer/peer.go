// Package peer has the master run functions on other minions, and runners. It has the functions of the module publish.
package peer

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/saltwire/saltwire/channel/message"
	"github.com/saltwire/saltwire/internal/saltyaml"
	"github.com/saltwire/saltwire/internal/uplink"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/minion/internal/function"
	"github.com/saltwire/saltwire/minion/internal/masters"
	"github.com/saltwire/saltwire/minion/internal/values"
	"github.com/saltwire/saltwire/payload"
)

const poll = 200 * time.Millisecond

// Results is minion.PeerResults.
type Results struct {
	JID    string
	Values map[string]payload.Raw
	Silent []string
}

// Publish runs a function on other minions, and waits up to timeout for them.
func Publish(ctx context.Context, via *masters.Set, minions message.Target, call message.PeerCall, timeout time.Duration) (results Results, _ error) {
	l, err := via.For(ctx)
	if err != nil {
		return results, err
	}
	receipt, err := uplink.Tell(ctx, l, message.PeerPublish{PeerCall: within(call, timeout), Target: minions})
	switch results.JID, results.Silent = receipt.JID, receipt.Minions; {
	case err != nil:
		return results, err
	case receipt.Refused:
		return results, fmt.Errorf("publish %s: %w (see peer on the master)", call.Fun, job.ErrDenied)
	case receipt.JID == "":
		return results, job.ErrNoMatch
	}
	results.Values = map[string]payload.Raw{}
	for deadline, pause := time.Now().Add(timeout), poll/8; len(results.Silent) > 0 && time.Now().Before(deadline); pause = min(2*pause, poll) {
		if err := function.Sleep(ctx, pause); err != nil {
			return results, err
		}
		returns, err := uplink.Ask(ctx, l, message.PeerReturns{JID: results.JID})
		if err != nil {
			return results, err
		}
		for id, r := range returns {
			results.Values[id] = r.Value
		}
		results.Silent = slices.DeleteFunc(results.Silent, func(id string) bool { _, answered := results.Values[id]; return answered })
	}
	return results, nil
}

// Run runs a runner on the master.
func Run(ctx context.Context, via *masters.Set, call message.PeerCall, timeout time.Duration) (payload.Raw, error) {
	return masters.Tell(ctx, via, message.PeerRunner{PeerCall: within(call, timeout)})
}

func within(call message.PeerCall, timeout time.Duration) message.PeerCall {
	call.Timeout = payload.AppendInt(nil, int64(math.Ceil(timeout.Seconds())))
	return call
}

// AsWords quotes the texts among the arguments, as the master reads them as command-line words.
func AsWords(call job.Call) message.PeerCall {
	var args []payload.Raw
	for arg := range call.Args.Items() {
		if text, _ := arg.Text(); values.IsText(arg) {
			if _, _, isKeyword := job.SplitKeyword(text); !isKeyword && saltyaml.Word(text) != any(text) {
				arg = payload.Text(strings.ReplaceAll(strconv.Quote(text), "#", `\x23`)) // the salt commands leave a word with # as it is
			}
		}
		args = append(args, arg)
	}
	return message.PeerCall{Fun: call.Fun, Words: payload.List(args...)}
}

// peerCall is the fun and arg of publish.publish.
type peerCall struct {
	Fun string `salt:"required"`
	Arg payload.Raw
}

// words reads arg as YAML, which gives a list of words or one.
func (a peerCall) words() (words payload.Raw, err error) {
	if text, _ := a.Arg.Text(); !values.IsText(a.Arg) {
		words = a.Arg
	} else if words, err = payload.Marshal(saltyaml.Word(text)); err != nil {
		return nil, function.Decline("arg", err.Error())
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
	Returner  function.Lacking
	Timeout   function.Seconds `default:"5"`
	ViaMaster function.Lacking
}

// Functions belong to a [masters.Set].
var Functions = sync.OnceValue(functions)

func functions() function.Table {
	type runnerArgs struct {
		peerCall
		Timeout function.Seconds `default:"5"`
	}
	return function.Table{
		"publish.publish": function.Define("Runs a function on other minions, and returns their results.", func(via *masters.Set, ctx context.Context, a publishArgs) (payload.Raw, error) {
			return publishForJob(ctx, via, a)
		}),
		"publish.runner": function.Define("Runs a runner on the master.", func(via *masters.Set, ctx context.Context, a runnerArgs) (payload.Raw, error) {
			words, err := a.words()
			if err != nil {
				return nil, err
			}
			return Run(ctx, via, message.PeerCall{Fun: a.Fun, Words: words}, a.Timeout.Duration())
		}),
	}
}

func publishForJob(ctx context.Context, via *masters.Set, a publishArgs) (payload.Raw, error) {
	words, err := a.words()
	if err != nil {
		return nil, err
	}
	if strings.HasPrefix(a.Fun, "publish.") {
		return nil, errors.New("the fun cannot be one of the module publish")
	}
	// Salt looks for returns at least twice.
	results, err := Publish(ctx, via, message.Target{Expr: a.Tgt, Type: a.TgtType}, message.PeerCall{Fun: a.Fun, Words: words}, max(a.Timeout.Duration(), 2*poll))
	if err != nil {
		return nil, fmt.Errorf("this fun and arg on this tgt and tgt_type: %w", err)
	}
	return payload.Marshal(results.Values)
}
