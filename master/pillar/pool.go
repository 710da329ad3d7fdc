package pillar

import (
	"cmp"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/saltwire/saltwire/internal/saltworker"
	"github.com/saltwire/saltwire/payload"
)

//go:embed worker.py
var workerScript string

// grace is how long a run may go on after its caller has gone. Most end sooner than a new worker starts.
const grace = time.Second

var errClosed = errors.New("the pillar tree is closed")

// pool runs Salt's compiler in a bounded number of workers.
type pool struct {
	workers saltworker.Pool
	timeout time.Duration
	log     *slog.Logger
	places  *places
	life    context.Context
	end     context.CancelCauseFunc
	busy    sync.WaitGroup

	retired atomic.Pointer[time.Time]
	mu      sync.Mutex // orders the start of a run and the end of life
}

func newPool(config Config, timeout time.Duration, options payload.Raw, log *slog.Logger) *pool {
	p := &pool{
		// Salt refuses values of ssl that only this master knows.
		workers: saltworker.Pool{Python: config.Python, Script: workerScript, Options: new(payload.Builder).Copy(options, "ssl").Build()},
		timeout: timeout, log: log,
		places: newPlaces(cmp.Or(config.Workers, max(2, min(4, runtime.GOMAXPROCS(0))))),
	}
	p.life, p.end = context.WithCancelCause(context.Background())
	return p
}

func (p *pool) close() error {
	p.mu.Lock()
	p.end(errClosed)
	p.mu.Unlock()
	p.busy.Wait()
	p.workers.Trim(0, 0)
	return nil
}

// retire keeps no more idle workers.
func (p *pool) retire() {
	p.retired.Store(new(time.Now()))
	p.workers.Trim(0, 0)
}

// unused reports whether all requests from before the pool was retired have run out of time.
func (p *pool) unused() bool { return time.Since(*p.retired.Load()) > 4*p.timeout }

func (p *pool) compile(ctx context.Context, r Request, guests *guests, git []payload.Raw) (payload.Raw, error) {
	waiting, cancel := context.WithTimeoutCause(ctx, p.timeout, fmt.Errorf("no worker was free for %v", p.timeout))
	defer cancel()
	leave, err := p.places.enter(waiting, r.Minion)
	if err != nil {
		return nil, context.Cause(waiting)
	}
	request := new(payload.Builder).Text("id", r.Minion).Raw("grains", r.Grains).Text("saltenv", r.SaltEnv).
		Text("pillarenv", r.PillarEnv).Raw("override", r.Override).Raw("extra", r.Extra).Raw("git", payload.List(git...)).
		Raw("functions", payload.Texts(slices.Collect(maps.Keys(guests.functions)))).Build()
	var reply payload.Raw
	var guestErr error // the first
	serve := func(ctx context.Context, call payload.Raw) payload.Raw {
		var result payload.Raw
		if name, _ := call.Get("call").Text(); guestErr == nil && guests.functions[name].f != nil {
			result, guestErr = guests.call(ctx, r, name, call.Get("args"), call.Get("kwargs"))
		}
		return new(payload.Builder).Optional("result", result).Build()
	}
	done := make(chan error, 1)
	p.mu.Lock()
	if p.life.Err() != nil {
		leave(false)
		done <- errClosed
	} else {
		p.busy.Go(func() {
			var err error
			reply, err = p.run(ctx, request, serve)
			leave(err != nil)
			done <- cmp.Or(err, guestErr)
		})
	}
	p.mu.Unlock()
	select {
	case <-ctx.Done():
		return nil, ctx.Err()
	case err := <-done:
		if err != nil {
			return nil, err
		}
	}
	for _, line := range reply.Get("log").Strings() {
		p.log.Error("Salt's pillar compiler reports an error", "minion", r.Minion, "error", line)
	}
	if pillar := reply.Get("pillar"); pillar.Kind() == payload.KindMap {
		return pillar, nil
	}
	cause, _ := reply.Get("error").Text()
	if err = fmt.Errorf("it failed: %s", cause); !reply.Get("passing").Truthy() {
		err = permanent(err)
	}
	return nil, err
}

// run has serve answer the calls that templates make to the program's functions.
func (p *pool) run(caller context.Context, request payload.Raw, serve func(context.Context, payload.Raw) payload.Raw) (payload.Raw, error) {
	ctx, cancel := context.WithTimeoutCause(p.life, p.timeout, tookLonger(p.timeout))
	defer cancel()
	defer context.AfterFunc(caller, func() { time.AfterFunc(grace, cancel) })()
	reply, err := p.workers.Call(ctx, request, serve)
	if p.retired.Load() != nil {
		p.workers.Trim(0, 0)
	}
	return reply, err
}
