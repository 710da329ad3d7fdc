package saltapi

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/saltwire/saltwire/client"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/payload"
)

// noReturn starts as Salt 3008's text does, which callers look for.
const noReturn = "Minion did not return. [No response]"

// execute checks all commands and then runs them in turn. A kind replaces their field "client".
func (h *Handler) execute(c *call, kind string, list ...payload.Raw) error {
	commands := make([]command, len(list))
	for i, fields := range list {
		var err error
		if commands[i], err = h.parse(c, kind, fields); err != nil {
			return err
		}
	}
	tokens := map[job.Credentials]*job.Credentials{}
	for _, cmd := range commands {
		var err error
		// A password is checked once, as a login, so that its callers wait where they hold up no command.
		if password := *cmp.Or(cmd.request.Auth, cmd.call.Auth); password.Token == "" {
			if tokens[password] == nil {
				token, err := h.logIn(c, password)
				if err != nil {
					return err
				}
				defer func() { _ = h.backend.Logout(context.WithoutCancel(c.ctx), token.Value) }() // else it expires unused
				tokens[password] = &job.Credentials{Token: token.Value, User: token.User}
			}
			cmd.request.Auth, cmd.call.Auth = tokens[password], tokens[password]
		}
		switch cmd.client {
		case "local_async":
			err = h.publish(c, cmd)
		case "runner", "runner_async":
			err = h.runner(c, cmd)
		case "wheel", "wheel_async":
			err = h.wheel(c, cmd)
		default:
			err = h.gather(c, cmd)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (c *call) noteReceipt(r job.Receipt) {
	if r.JID != "" {
		c.note(HeaderJID, r.JID)
	}
	if r.Syndics {
		c.w.Header().Set(HeaderSyndics, "true")
	}
}

func (h *Handler) publish(c *call, cmd command) error {
	receipt, err := h.client.Publish(c.ctx, cmd.request)
	if c.noteReceipt(receipt); !receipt.Syndics {
		c.note(HeaderMissing, receipt.Missing...)
	}
	if errors.Is(err, job.ErrNoMatch) {
		c.results = append(c.results, mapOf())
	} else if err != nil {
		return err
	} else {
		c.results = append(c.results, mapOf().with("jid", textOf(receipt.JID)).with("minions", valueOf(payload.Texts(receipt.Minions))))
	}
	return nil
}

func (h *Handler) start(ctx context.Context, cmd command) (*client.Run, error) {
	switch cmd.client {
	case "local_batch":
		return h.client.StartBatch(ctx, cmd.request, cmd.batch)
	case "local_subset":
		return h.client.StartSubset(ctx, cmd.request, cmd.subset)
	}
	return h.client.Start(ctx, cmd.request)
}

// gather runs a job and waits for it. It succeeds if a minion returned, or if it is certain that none matched.
func (h *Handler) gather(c *call, cmd command) error {
	spread := cmd.client == "local_batch" // its answer has an item for each minion
	run, err := h.start(c.ctx, cmd)
	if errors.Is(err, job.ErrNoMatch) {
		if !spread {
			c.results = append(c.results, mapOf())
		}
		return nil
	} else if err != nil {
		return err
	}
	c.noteReceipt(run.Receipt)
	all, anyReturned := mapOf(), false
	for r, last := range client.Results[payload.Raw](c.ctx, run) {
		if err = last; err == nil {
			all, anyReturned = all.with(r.Minion, describeResult(r, cmd.fullReturn)), anyReturned || r.Value != nil
			c.noteOutcome(r)
		}
	}
	if !anyReturned {
		return cmp.Or(err, fmt.Errorf("no minion returned in time: %w", &client.UnknownError{JID: run.JID, Err: client.ErrSilent}))
	} else if !spread {
		c.results = append(c.results, all)
		return err
	}
	for i, id := range all.keys {
		c.results = append(c.results, mapOf().with(id, all.items[i]))
	}
	return err
}

func (c *call) noteOutcome(r client.Result[payload.Raw]) {
	switch {
	case r.Err == nil:
	case errors.Is(r.Err, client.ErrFailed):
		c.note(HeaderFailed, r.Minion)
	case errors.Is(r.Err, client.ErrTrimmed):
		c.note(HeaderTrimmed, r.Minion)
	case errors.Is(r.Err, client.ErrNoKey):
		c.note(HeaderMissing, r.Minion)
	default:
		c.note(HeaderSilent, r.Minion)
	}
}

func describeResult(r client.Result[payload.Raw], full bool) document {
	ret := r.Return
	if ret.Value == nil {
		ret = job.Return{Value: payload.Text(noReturn), Out: "no_return", Retcode: 1}
	}
	if !full {
		return valueOf(ret.Value)
	}
	entry := new(payload.Builder).Raw("ret", ret.Value)
	if ret.Out != "" {
		entry.Text("out", ret.Out)
	}
	if entry.Int("retcode", int64(ret.Retcode)); ret.JID != "" {
		entry.Text("jid", ret.JID)
	}
	return valueOf(entry.Build())
}

func started(tag, jid string) document {
	return mapOf().with("tag", textOf(tag+jid)).with("jid", textOf(jid))
}

// isMissing knows the words of Salt's master, alone or at the end of a traceback, and those of ours.
func isMissing(failure *job.CommandError) bool {
	text, _ := failure.Value.Text()
	return strings.Contains(text, "'"+failure.Fun+"' is not available")
}

// noteCommand lets a function's own failure pass, which Salt reports in a successful answer.
func (c *call) noteCommand(r job.Return, err error) error {
	failure, failed := errors.AsType[*job.CommandError](err)
	if failed && isMissing(failure) {
		return failure
	} else if failed {
		c.note(HeaderFailed, r.Fun)
	} else if err != nil {
		return err
	}
	c.note(HeaderJID, r.JID)
	return nil
}

func (h *Handler) runner(c *call, cmd command) error {
	if cmd.client == "runner_async" {
		jid, err := h.backend.StartRunner(c.ctx, cmd.call)
		if err == nil {
			c.note(HeaderJID, jid)
			c.results = append(c.results, started("salt/run/", jid))
		}
		return err
	}
	ctx, cancel := context.WithTimeout(c.ctx, cmp.Or(cmd.timeout, runnerTimeout))
	defer cancel()
	r, err := h.client.Runner(ctx, cmd.call)
	if err := c.noteCommand(r, err); err != nil {
		return err
	}
	item := valueOf(r.Value)
	if cmd.fullReturn {
		item = mapOf().with("data", valueOf(r.Raw)).with("tag", textOf("salt/run/"+r.JID+"/ret"))
	}
	c.results = append(c.results, item)
	return nil
}

// wheel waits also for wheel_async, since a master has no way to only start one.
func (h *Handler) wheel(c *call, cmd command) error {
	r, err := h.client.Wheel(c.ctx, cmd.call)
	if err := c.noteCommand(r, err); err != nil {
		return err
	}
	item := mapOf().with("tag", textOf("salt/wheel/"+r.JID)).with("data", valueOf(r.Raw))
	if cmd.client == "wheel_async" {
		item = started("salt/wheel/", r.JID)
	}
	c.results = append(c.results, item)
	return nil
}
