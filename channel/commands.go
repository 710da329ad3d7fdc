package channel

import (
	"context"
	"errors"
	"fmt"

	"github.com/saltwire/saltwire/channel/message"
	"github.com/saltwire/saltwire/payload"
	"github.com/saltwire/saltwire/retry"
	"github.com/saltwire/saltwire/transport"
)

// command is how one of Salt's commands travels and is served.
type command struct {
	// kind sorts commands by what they wait for on a master. A minion has connections for each
	// kind and a master memory, so that one stalled service cannot starve the others.
	kind string
	// harmless commands may be handled twice. Minions of protocol 2 send no proof with tokenless ones.
	harmless, tokenless, private bool
	// failure is the reply after an error that will not pass.
	failure payload.Raw
}

// commandOf describes a command. Salt's master answers with an empty text when it fails. In
// place of a list that would read as an empty one, and a pillar has its own way to tell.
func commandOf(cmd string) command {
	failed, noList := payload.Raw("\xa0"), payload.Raw("\xc2")
	switch cmd {
	case checkCommand: // goes with the sign-ins
		return command{}
	case "_return", "_syndic_return":
		return command{kind: "returns", tokenless: true, failure: failed}
	case "_pillar":
		return command{kind: cmd, harmless: true, tokenless: true, private: true}
	case "_file_hash", "_file_hash_and_stat", "_file_find", "_serve_file":
		return command{kind: "files", harmless: true, tokenless: true, failure: failed}
	case "_file_list", "_file_list_emptydirs", "_dir_list", "_symlink_list":
		return command{kind: "files", harmless: true, tokenless: true, failure: noList}
	case "_file_envs": // a minion whose return fails asks for this, to learn whether the master is there
		return command{kind: cmd, harmless: true, tokenless: true, failure: noList}
	case "_master_opts", "_master_tops", "_register_resources":
		return command{kind: "others", harmless: true, tokenless: true, failure: failed}
	case "_file_recv":
		return command{kind: "files", failure: failed}
	case "_mine", "_mine_get", "_mine_delete", "_mine_flush":
		return command{kind: "mine", harmless: cmd == "_mine_get", failure: failed}
	case "minion_pub", "pub_ret":
		return command{kind: "peers", harmless: cmd == "pub_ret", failure: failed}
	case "_minion_event", "minion_runner":
		return command{kind: cmd, failure: failed}
	}
	return command{kind: "others", failure: failed}
}

// Serve adds the route for one of Salt's commands, with the protection that Salt's minions expect
// for it. The id that f gets is proven. After an error that [retry.Classify] takes for
// permanent the minion gets Salt's reply for a failure; after any other it gets none, and tries again.
func Serve[Q message.Request[R], R any](routes map[string]Route, f func(ctx context.Context, minion string, q Q) (R, error)) {
	ServeEncoded(routes, func(ctx context.Context, minion string, q Q) (payload.Raw, error) {
		reply, err := f(ctx, minion, q)
		if err != nil {
			return nil, err
		}
		return message.Encode(reply)
	})
}

// ServeEncoded is [Serve] for a function that encodes its reply itself, as when many minions get the same large one.
func ServeEncoded[Q message.Request[R], R any](routes map[string]Route, f func(ctx context.Context, minion string, q Q) (payload.Raw, error)) {
	var none Q
	c := commandOf(none.Command())
	route := Route{Private: c.private, Tokenless: c.tokenless, failure: c.failure}
	route.Handler = func(ctx context.Context, r *Request) (payload.Raw, error) {
		var q Q
		if err := message.Decode(r.Load, &q); err != nil {
			return nil, err
		}
		return f(ctx, r.Minion, q)
	}
	if c.harmless {
		route.Harmless = func(*Request) bool { return true }
	} else if _, isReturn := any(none).(message.Return); isReturn {
		route.Signed, route.paced, route.Harmless = true, true, isStoredOnce
	}
	routes[none.Command()] = route
}

// isStoredOnce reports whether a job store will recognise a repeat of this return.
func isStoredOnce(r *Request) bool {
	jid, _ := r.Load.Get("jid").Bytes()
	return string(jid) != message.OwnJID && string(jid) != message.UnstoredJID
}

// ServeClear adds the handler for one of an operator's commands, which must check the credentials.
// A [*message.Refusal] that f returns is the reply. After any other error there is none.
func ServeClear[Q message.Request[R], R any](handlers map[string]Handler, f func(ctx context.Context, q Q) (R, error)) {
	var none Q
	handlers[none.Command()] = func(ctx context.Context, r *Request) (payload.Raw, error) {
		var q Q
		if err := message.Decode(r.Load, &q); err != nil {
			return nil, message.Refuse(err)
		}
		reply, err := f(ctx, q)
		if err != nil {
			return nil, err
		}
		return message.Encode(reply)
	}
}

// ErrFailed reports a reply that is not the command's, which is how a master tells of its own failure.
var ErrFailed = retry.Mark(errors.New("the master failed; its log has the cause"), retry.Permanent)

// Ask sends one of Salt's commands and returns its reply. Like [Client.Do] it makes one attempt.
func Ask[R any](ctx context.Context, c *Client, q message.Request[R]) (reply R, err error) {
	fields, err := message.Encode(q)
	if err != nil {
		return reply, err
	}
	do := c.Do
	if commandOf(q.Command()).private {
		do = c.DoPrivate
	}
	raw, err := do(ctx, q.Command(), fields)
	_, wantsTruth := any(reply).(bool) // as which the text of a failure would pass
	if err == nil && (wantsTruth && raw.Kind() == payload.KindText || message.Decode(raw, &reply) != nil) {
		err = fmt.Errorf("%s to %s: %w (it answered %.80s)", q.Command(), c.cfg.Addr, ErrFailed, raw)
	}
	return reply, err
}

// AskClear sends an operator's command, at most once, and returns its reply. A refusal is a [*message.Refusal].
func AskClear[R any](ctx context.Context, requests *transport.RequestClient, q message.Request[R]) (reply R, err error) {
	fields, err := message.Encode(q)
	if err != nil {
		return reply, err
	}
	raw, err := DoClear(ctx, requests, new(payload.Builder).Text("cmd", q.Command()).Copy(message.Traced(ctx, fields)).Build())
	if err != nil {
		return reply, err
	} else if refusal := message.RefusalIn(raw); refusal != nil {
		return reply, refusal
	} else if message.Decode(raw, &reply) != nil {
		err = retry.Mark(fmt.Errorf("the master answered %.200s (its log has the cause)", raw), retry.Unknown)
	}
	return reply, err
}
