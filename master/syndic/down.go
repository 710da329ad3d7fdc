package syndic

import (
	"context"
	"errors"
	"time"

	"github.com/saltwire/saltwire/channel"
	"github.com/saltwire/saltwire/channel/message"
	"github.com/saltwire/saltwire/internal/guest"
	"github.com/saltwire/saltwire/internal/uplink"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/payload"
	"github.com/saltwire/saltwire/retry"
)

// orderLife is how long a job waits for the lower master. Later, whoever asked has given up on it.
const orderLife = time.Minute

// hookWait is how long the next job waits for the hook.
const hookWait = 100 * time.Millisecond

var errBacklog = errors.New("the backlog is full")

// order is a job from above.
type order struct {
	job.Job
	upper   int
	arrived time.Time
}

func (o order) Size() int { return len(o.Raw) + overhead }

func (s *Syndic) takeOrder(ctx context.Context, c *channel.Client, load payload.Raw) {
	j, err := job.ParseJob(load)
	if id, _ := load.Get("master_id").Text(); id != "" && id == s.cfg.MasterID {
		return
	}
	if err == nil {
		err = job.CheckID(j.JID)
	}
	if err == nil && !s.orders.Add(order{j, uplink.Find(s.links, c), time.Now()}, s.cfg.BacklogBytes) {
		err = errBacklog
	}
	if err != nil {
		s.report(ctx, j, err)
	}
}

// publishOrders publishes one job at a time, to keep their order.
func (s *Syndic) publishOrders(ctx context.Context) {
	for orders := s.orders.Await(ctx); ctx.Err() == nil; orders = s.orders.Await(ctx) {
		s.report(ctx, orders[0].Job, s.publish(ctx, orders[0]))
		s.orders.Remove(0, 1)
	}
}

func (s *Syndic) publish(ctx context.Context, o order) error {
	ctx, cancel := context.WithDeadline(ctx, o.arrived.Add(orderLife))
	defer cancel()
	if ctx.Err() != nil {
		return ctx.Err()
	}
	s.routes.ask(o.JID, o.upper)
	ctx = message.WithTrace(ctx, message.TraceIn(o.Raw))
	var j message.Job
	if err := message.Decode(o.Raw, &j); err != nil {
		return err
	}
	j.Options.Minion = "" // that minion is not one of the lower master's
	// Minions run a jid once, so a publish whose outcome is unknown can be repeated.
	err := retry.DoIdempotent(ctx, s.cfg.Retry, func(ctx context.Context) error {
		_, err := s.lower.Publish(ctx, j.Request())
		return err
	})
	if errors.Is(err, job.ErrNoMatch) {
		// The lower master fires nothing, and the upper one could not tell that from a syndic that is late.
		data := new(payload.Builder).Copy(o.Raw, "auth_list", "serial", "resource_owners").Raw("minions", payload.List()).Build()
		s.passNew(ctx, o.JID, data)
	}
	return err
}

func (s *Syndic) report(ctx context.Context, j job.Job, err error) {
	if err == nil {
		s.jobs.Add(1)
	} else if !errors.Is(err, job.ErrNoMatch) {
		s.lose(ctx, "job", 1, err, "jid", j.JID)
	}
	if s.cfg.Hooks.OnJob != nil {
		done, busy := guest.Go(ctx, s.hooks, func(ctx context.Context) { s.cfg.Hooks.OnJob(ctx, j, err) })
		if busy != nil {
			s.log.WarnContext(ctx, "the hook OnJob was not told of a job", "jid", j.JID, "error", busy)
			return
		}
		done.Within(hookWait) // a quick hook hears of the jobs in order
	}
}
