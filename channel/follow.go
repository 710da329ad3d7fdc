package channel

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/saltwire/saltwire/internal/logs"
	"github.com/saltwire/saltwire/payload"
	"github.com/saltwire/saltwire/retry"
	"github.com/saltwire/saltwire/transport"
)

// healthy is how long a link must last before its loss counts as a first failure.
const healthy = 10 * time.Second

var errFailback = errors.New("the first master is back")

// FollowConfig says what [Follow] does. Its functions are called one at a time.
type FollowConfig struct {
	// Masters are tried in turn. To hear several at once, call Follow for each.
	Masters []*Client
	// Failback is how often the first master is tried while another is in use. Zero means never.
	Failback time.Duration
	// Retry paces the rounds through Masters.
	Retry retry.Policy

	// OnConnect, if set, runs once both channels work. Jobs wait until it returns,
	// and an error counts as a failure to connect.
	OnConnect func(context.Context, *Client) error
	// OnJob gets each published load, and should not block. It is required.
	OnJob func(context.Context, *Client, payload.Raw)
	// OnDisconnect, if set, follows each OnConnect that succeeded.
	OnDisconnect func(context.Context, *Client, error)
	// Logger is told once of each new reason to wait. It is silent if nil.
	Logger *slog.Logger
}

// Follow stays subscribed until ctx ends, and then returns nil. It returns an error
// only if the retry policy gives up on all masters.
func Follow(ctx context.Context, cfg FollowConfig) error {
	if len(cfg.Masters) == 0 || cfg.OnJob == nil {
		return errors.New("following needs a master and OnJob")
	}
	f := follower{cfg, logs.OrDiscard(cfg.Logger), make([]string, len(cfg.Masters))}
	loop := cfg.Retry.Loop()
	var worst error // of this round; one that may pass outweighs a permanent one
	for i := 0; ; {
		lasted, err := f.follow(ctx, i)
		if ctx.Err() != nil {
			return nil
		}
		if lasted >= healthy {
			loop.Reset()
		}
		if errors.Is(err, errFailback) {
			i, worst = 0, nil
			continue
		}
		f.report(ctx, i, err)
		if worst == nil || cfg.Retry.Class(err) != retry.Permanent {
			worst = err
		}
		if i = (i + 1) % len(cfg.Masters); i != 0 {
			continue
		}
		if err := loop.Next(ctx, worst); err != nil && ctx.Err() == nil {
			return err
		}
		worst = nil
	}
}

type follower struct {
	FollowConfig
	log     *slog.Logger
	reasons []string // last reported, for each master
}

// report logs a failure unless the last one had the same cause.
func (f *follower) report(ctx context.Context, i int, err error) {
	reason := err.Error()
	if _, unreachable := errors.AsType[*transport.Error](err); unreachable {
		cause := err // the text above it names a new local port each time
		for errors.Unwrap(cause) != nil {
			cause = errors.Unwrap(cause)
		}
		reason = cause.Error()
	}
	level := slog.LevelDebug
	if reason != f.reasons[i] {
		level, f.reasons[i] = slog.LevelWarn, reason
	}
	f.log.Log(ctx, level, "waiting for the master", "master", f.Masters[i].Addr(), "error", err)
}

// follow uses one master for as long as it works, and returns for how long it did.
func (f *follower) follow(ctx context.Context, i int) (time.Duration, error) {
	master := f.Masters[i]
	sub, err := master.Subscribe(ctx)
	if err != nil {
		return 0, err
	}
	defer sub.Close()
	if f.OnConnect != nil {
		if err := f.OnConnect(ctx, master); err != nil {
			return 0, err
		}
	}
	f.reasons[i] = ""
	f.log.InfoContext(ctx, "connected", "master", master.Addr())

	reading, stop := context.WithCancelCause(ctx)
	var prober sync.WaitGroup
	defer prober.Wait()
	defer stop(nil)
	if i > 0 && f.Failback > 0 {
		prober.Go(func() { stop(f.awaitFirst(reading)) })
	}
	start := time.Now()
	for load, lost := range sub.Publishes(reading) {
		if err = lost; err == nil {
			f.OnJob(ctx, master, load)
		}
	}
	if reading.Err() != nil {
		err = fmt.Errorf("leave %s: %w", master.Addr(), context.Cause(reading))
	}
	if f.OnDisconnect != nil {
		f.OnDisconnect(ctx, master, err)
	}
	return time.Since(start), err
}

// awaitFirst returns once both channels of the first master work, so that a master
// which only half works cannot draw the minion away from one that does.
func (f *follower) awaitFirst(ctx context.Context) error {
	tick := time.NewTicker(f.Failback)
	defer tick.Stop()
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-tick.C:
		}
		if sub, err := f.Masters[0].Subscribe(ctx); err == nil {
			_ = sub.Close()
			return errFailback
		}
	}
}
