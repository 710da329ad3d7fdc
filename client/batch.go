package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/saltwire/saltwire/channel/message"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/job/target"
	"github.com/saltwire/saltwire/payload"
)

// Batch says on how many minions a job runs at once.
type Batch struct {
	// Set Size, or Percent of the minions that answer a ping. That rounds down, to at least 1.
	Size    int
	Percent float64
	// Wait is a pause before a minion's place goes to the next.
	Wait time.Duration
	// FailFast sends the job to no more minions once one has failed or stayed silent.
	FailFast bool
}

// ParseBatch reads a size as the salt command takes it: "10" or "25%".
func ParseBatch(size string) (Batch, error) {
	var b Batch
	var err error
	if share, ok := strings.CutSuffix(size, "%"); ok {
		b.Percent, err = strconv.ParseFloat(share, 64)
	} else {
		b.Size, err = strconv.Atoi(size)
	}
	if err != nil || b.check() != nil {
		return Batch{}, fmt.Errorf("%w: the batch size %.40q is neither a count such as 10 nor a share such as 25%%", job.ErrInvalid, size)
	}
	return b, nil
}

func (b Batch) check() error {
	if b.Size > 0 && b.Percent == 0 || b.Size == 0 && b.Percent > 0 && b.Percent <= 100 {
		return nil
	}
	return fmt.Errorf("%w: a batch needs a Size or a Percent", job.ErrInvalid)
}

// survey runs a harmless function on a request's target.
func (c *Client) survey(ctx context.Context, r job.Request, fun string, args ...any) (*Run, error) {
	if _, err := message.NewJob(r); err != nil {
		return nil, err
	}
	return c.Start(ctx, job.Request{Target: r.Target, Fun: fun, Args: args, Timeout: r.Timeout, Options: r.Options, Auth: r.Auth, User: r.User})
}

// StartBatch runs a job on a few minions at a time. It pings the target first, and
// a minion that does not answer ends as both [ErrSilent] and [ErrSkipped]. The job is
// published as the results are read, so leaving the loop stops the batch.
func (c *Client) StartBatch(ctx context.Context, r job.Request, b Batch) (*Run, error) {
	if err := b.check(); err != nil {
		return nil, err
	} else if r.JID != "" {
		return nil, fmt.Errorf("%w: a batch chooses its own jids", job.ErrInvalid)
	}
	ping, err := c.survey(ctx, r, "test.ping")
	if err != nil {
		return nil, err
	}
	s := &slicer{c: c, request: r, Batch: b, active: map[*Run]bool{}}
	run := &Run{Receipt: ping.Receipt, release: ping.release, kill: s.kill}
	run.JID = ""
	run.follow = func(ctx context.Context, yield func(outcome) bool) error {
		wanted := true
		err := ping.follow(ctx, func(o outcome) bool {
			if o.step != nil {
				return true
			} else if o.Return.Value != nil {
				s.queue = append(s.queue, o.Minion)
			} else {
				wanted = yield(absent(o.Minion, fmt.Errorf("%w: %w", ErrSkipped, errors.Unwrap(o.Err))))
			}
			return wanted
		})
		ping.release()
		slices.Sort(s.queue)
		if wanted && err == nil {
			wanted, err = s.run(ctx, yield)
		}
		for _, id := range s.queue {
			wanted = wanted && yield(absent(id, ErrSkipped))
		}
		return err
	}
	return run, nil
}

// slicer publishes a batch's slices. Each is followed by a goroutine of its own.
type slicer struct {
	c       *Client
	request job.Request
	Batch
	queue []string
	// room holds the slices back while the reader is far behind, until abandoned ends.
	room      *semaphore.Weighted
	abandoned context.Context

	mu     sync.Mutex
	active map[*Run]bool
	killed atomic.Bool
}

func (s *slicer) kill(ctx context.Context) (err error) {
	s.killed.Store(true)
	s.mu.Lock()
	defer s.mu.Unlock()
	for run := range s.active {
		err = errors.Join(err, run.Kill(ctx))
	}
	return err
}

// start holds the lock, so that a kill misses no slice.
func (s *slicer) start(ctx context.Context, r job.Request) (*Run, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.killed.Load() {
		return nil, ErrSkipped
	}
	run, err := s.c.Start(ctx, r)
	if err == nil {
		s.active[run] = true
	}
	return run, err
}

// unreadBytes bounds the returns that a batch holds for its reader.
const unreadBytes = 16 << 20

func (r report) size() int64 { return min(int64(len(r.Return.Raw)), unreadBytes) }

// report is a slice's outcome for one minion, or its end.
type report struct {
	outcome
	ended bool
	err   error
}

func (s *slicer) run(ctx context.Context, yield func(outcome) bool) (wanted bool, err error) {
	var group sync.WaitGroup
	defer group.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	abandoned, abandon := context.WithCancel(context.WithoutCancel(ctx))
	defer abandon()
	s.room, s.abandoned = semaphore.NewWeighted(unreadBytes), abandoned
	reports := make(chan report, 2*len(s.queue))
	free := cmp.Or(s.Size, max(int(s.Percent*float64(len(s.queue))/100), 1))
	var cooling []time.Time // when places become free
	active, stopped := 0, false
	for {
		for len(cooling) > 0 && !time.Now().Before(cooling[0]) {
			free, cooling = free+1, cooling[1:]
		}
		more := len(s.queue) > 0 && !stopped && err == nil && !s.killed.Load()
		if more && free > 0 && len(reports) == 0 {
			ids := slices.Clone(s.queue[:min(free, len(s.queue))])
			var follow func()
			if follow, err = s.publish(ctx, ids, reports); follow != nil {
				s.queue, free, active = s.queue[len(ids):], free-len(ids), active+1
				group.Go(follow)
			}
			continue
		} else if !more && active == 0 {
			return true, err
		}
		var wake <-chan time.Time
		var done <-chan struct{}
		if more && len(cooling) > 0 {
			wake, done = time.After(time.Until(cooling[0])), ctx.Done()
		}
		select {
		case <-wake:
		case <-done:
			err = context.Cause(ctx)
		case r := <-reports:
			if s.room.Release(r.size()); r.ended {
				active, err = active-1, cmp.Or(err, r.err)
			} else if !yield(r.outcome) {
				return false, nil
			} else if r.step == nil {
				cooling, stopped = append(cooling, time.Now().Add(s.Wait)), stopped || s.FailFast && r.Err != nil
			}
		}
	}
}

// publish starts a slice. It returns the function that reports on it, unless the job is sure not to run.
func (s *slicer) publish(ctx context.Context, ids []string, reports chan<- report) (func(), error) {
	r := s.request
	r.Target = target.List(ids...)
	run, err := s.start(ctx, r)
	if errors.Is(err, ErrSkipped) {
		return nil, nil
	}
	_, unsure := errors.AsType[*UnknownError](err)
	if err != nil && !unsure && !errors.Is(err, job.ErrNoMatch) {
		return nil, err
	}
	rest := ErrNoKey // it went after the ping
	if unsure {
		rest = fmt.Errorf("%w: %w", ErrSilent, err)
	} else {
		err = nil
	}
	send := func(r report) bool {
		select {
		case reports <- r:
			return true
		case <-s.abandoned.Done():
			return false
		}
	}
	return func() {
		open := make(map[string]bool, len(ids))
		for _, id := range ids {
			open[id] = true
		}
		end := report{ended: true}
		if run != nil {
			end.err = run.follow(ctx, func(o outcome) bool {
				if open[o.Minion] {
					if o.step == nil {
						delete(open, o.Minion)
					}
					r := report{outcome: o}
					return s.room.Acquire(s.abandoned, r.size()) == nil && send(r)
				}
				return true
			})
			run.release()
			s.mu.Lock()
			delete(s.active, run)
			s.mu.Unlock()
		}
		for id := range open {
			send(report{outcome: absent(id, rest)})
		}
		send(end)
	}, err
}

// StartSubset runs a job on n of its target's minions, chosen at random among those
// that answer and have the function. If there are fewer it takes them all, and if
// there are none the error is [job.ErrNoMatch].
func (c *Client) StartSubset(ctx context.Context, r job.Request, n int) (*Run, error) {
	if n < 1 {
		return nil, fmt.Errorf("%w: a subset needs at least one minion", job.ErrInvalid)
	}
	funs := []any{r.Fun}
	if r.Fun == "" {
		funs = nil
		for _, call := range r.Calls {
			funs = append(funs, call.Fun)
		}
	}
	survey, err := c.survey(ctx, r, "sys.list_functions", funs...)
	if err != nil {
		return nil, err
	}
	var able []string
	var silence error
	for answer, err := range Results[payload.Raw](ctx, survey) {
		if err != nil {
			return nil, fmt.Errorf("choose a subset: %w", cmp.Or(errors.Unwrap(err), err))
		}
		has := answer.Value.Strings()
		if answer.Err == nil && !slices.ContainsFunc(funs, func(fun any) bool { return !slices.Contains(has, fun.(string)) }) {
			able = append(able, answer.Minion)
		} else if errors.Is(answer.Err, ErrSilent) {
			silence = answer.Err
		}
	}
	if len(able) == 0 && silence != nil {
		return nil, fmt.Errorf("choose a subset: %w", silence)
	} else if len(able) == 0 {
		return nil, fmt.Errorf("%w: none of %.200s has %q", job.ErrNoMatch, r.Target, funs)
	}
	rand.Shuffle(len(able), func(i, j int) { able[i], able[j] = able[j], able[i] })
	r.Target = target.List(able[:min(n, len(able))]...)
	return c.Start(ctx, r)
}
