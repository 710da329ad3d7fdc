package saltapi

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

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
	for _, cmd := range commands {
		var err error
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
		c.results = append(c.results, emptyMap())
	} else if err != nil {
		return err
	} else {
		c.results = append(c.results, new(payload.Builder).Text("jid", receipt.JID).Raw("minions", payload.Texts(receipt.Minions)).Build())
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
			c.results = append(c.results, emptyMap())
		}
		return nil
	} else if err != nil {
		return err
	}
	c.noteReceipt(run.Receipt)
	var results []client.Result[payload.Raw]
	for r, last := range client.Results[payload.Raw](c.ctx, run) {
		if err = last; err == nil {
			results = append(results, r)
			c.noteOutcome(r)
		}
	}
	if !slices.ContainsFunc(results, func(r client.Result[payload.Raw]) bool { return r.Value != nil }) {
		return cmp.Or(err, fmt.Errorf("no minion returned in time: %w", &client.UnknownError{JID: run.JID, Err: client.ErrSilent}))
	}
	var all payload.Builder
	for _, r := range results {
		if all.Raw(r.Minion, describeResult(r, cmd.fullReturn)); spread {
			c.results = append(c.results, all.Build())
		}
	}
	if !spread {
		c.results = append(c.results, all.Build())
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

func describeResult(r client.Result[payload.Raw], full bool) payload.Raw {
	ret := r.Return
	if ret.Value == nil {
		ret = job.Return{Value: payload.Text(noReturn), Out: "no_return", Retcode: 1}
	}
	if !full {
		return ret.Value
	}
	entry := new(payload.Builder).Raw("ret", ret.Value)
	if ret.Out != "" {
		entry.Text("out", ret.Out)
	}
	if entry.Int("retcode", int64(ret.Retcode)); ret.JID != "" {
		entry.Text("jid", ret.JID)
	}
	return entry.Build()
}

func started(tag, jid string) payload.Raw {
	return new(payload.Builder).Text("tag", tag+jid).Text("jid", jid).Build()
}

// noteCommand lets a function's own failure pass, which Salt reports in a successful answer.
func (c *call) noteCommand(r job.Return, err error) error {
	if _, failed := errors.AsType[*job.CommandError](err); failed {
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
	if cmd.fullReturn {
		r.Value = new(payload.Builder).Raw("data", r.Raw).Text("tag", "salt/run/"+r.JID+"/ret").Build()
	}
	c.results = append(c.results, r.Value)
	return nil
}

// wheel waits also for wheel_async, since a master has no way to only start one.
func (h *Handler) wheel(c *call, cmd command) error {
	r, err := h.client.Wheel(c.ctx, cmd.call)
	if err := c.noteCommand(r, err); err != nil {
		return err
	}
	item := new(payload.Builder).Text("tag", "salt/wheel/"+r.JID).Raw("data", r.Raw).Build()
	if cmd.client == "wheel_async" {
		item = started("salt/wheel/", r.JID)
	}
	c.results = append(c.results, item)
	return nil
}
