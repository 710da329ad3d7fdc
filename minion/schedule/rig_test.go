package schedule

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
	_ "time/tzdata"

	"go.uber.org/goleak"

	"github.com/saltwire/saltwire/internal/lab/bubble"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/master"
	"github.com/saltwire/saltwire/master/pillar"
	"github.com/saltwire/saltwire/minion"
	"github.com/saltwire/saltwire/payload"
	"github.com/saltwire/saltwire/salttest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// rig is a minion in a bubble, whose clock shows Berlin's time and can be set.
type rig struct {
	*testing.T
	*salttest.Fleet
	minion *minion.Minion
	stop   func()
	dir    string
	zone   *time.Location
	ahead  atomic.Int64
	pillar atomic.Pointer[payload.Raw]

	mu   sync.Mutex
	runs []string
}

// at runs a test from a time such as "2027-01-02 12:00:00".
func at(t *testing.T, reading string, test func(*rig)) {
	bubble.Test(t, func(t *testing.T) {
		r := &rig{T: t, dir: t.TempDir(), zone: must(time.LoadLocation("Europe/Berlin"))}
		r.pillar.Store(new(payload.Raw))
		r.Fleet = salttest.Config{Master: func(cfg *master.Config) {
			cfg.Pillar = pillar.Func(func(context.Context, pillar.Request) (payload.Raw, error) {
				return new(payload.Builder).Optional("schedule", *r.pillar.Load()).Build(), nil
			})
		}}.New(t)
		r.set(reading)
		r.start()
		test(r)
	})
}

func (r *rig) now() time.Time { return time.Now().Add(time.Duration(r.ahead.Load())).In(r.zone) }

func (r *rig) set(reading string) {
	synctest.Wait()
	r.ahead.Store(int64(time.Until(must(time.ParseInLocation(time.DateTime, reading, r.zone)))))
}

// start runs the minion. Its function t.note notes the time, and takes some seconds.
func (r *rig) start(jobs ...Job) {
	cfg := r.MinionConfig("m")
	cfg.Dir, cfg.Ephemeral, cfg.Modules = r.dir, false, []minion.Module{&scheduler{jobs: jobs, now: r.now}}
	r.minion = must(minion.New(cfg))
	minion.Handle(r.minion, "t.note", func(ctx context.Context, a struct{ Takes int }) (bool, error) {
		r.mu.Lock()
		r.runs = append(r.runs, r.now().Format("15:04:05 MST"))
		r.mu.Unlock()
		if a.Takes < 0 {
			panic("it breaks")
		}
		select {
		case <-time.After(time.Duration(a.Takes) * time.Second):
		case <-ctx.Done():
		}
		return true, nil
	})
	ctx, cancel := context.WithCancel(context.Background())
	done, m := make(chan error, 1), r.minion
	go func() { done <- m.Run(ctx) }()
	r.stop = sync.OnceFunc(func() { cancel(); must(0, <-done) })
	r.Cleanup(r.stop)
	must(0, m.Ready(ctx))
	synctest.Wait()
}

// call takes words that "|" separates.
func (r *rig) call(line string) string {
	words := strings.Split(line, "|")
	args, kwargs := job.ParseWords(words[1:])
	result, err := r.minion.Invoke(r.Context(), must(job.NewCall(words[0], args, kwargs)))
	if synctest.Wait(); err != nil {
		return err.Error()
	}
	return fmt.Sprint(result.Value)
}

func (r *rig) add(words string) {
	r.Helper()
	r.has(r.call("schedule.add|a|function=t.note|"+words), `"result":true`)
}

func (r *rig) has(got, want string) {
	r.Helper()
	if !strings.Contains(got, want) {
		r.Errorf("got %s\nwant %s in it", got, want)
	}
}

// wait returns the runs since the last call.
func (r *rig) wait(d time.Duration) []string {
	time.Sleep(d)
	synctest.Wait()
	r.mu.Lock()
	defer r.mu.Unlock()
	runs := r.runs
	r.runs = nil
	return runs
}

// expect takes the times of the runs, which may leave out the zone of winter.
func (r *rig) expect(d time.Duration, want string) {
	r.Helper()
	if got := strings.ReplaceAll(strings.Join(r.wait(d), ", "), " CET", ""); got != want {
		r.Errorf("it ran at %s\nwant %s", got, want)
	}
}
