package client

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"time"

	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/job/target"
	"github.com/saltwire/saltwire/payload"
)

// killPrefix starts the jids of the job's kills. It is the same for every client, so that all who follow the job see them.
func (w *watch) killPrefix() string { return w.request.JID + "_0" }

// kill may be called from any goroutine.
func (w *watch) kill(ctx context.Context, whom target.Target) error {
	w.killed.Store(true)
	_, err := w.c.backend.Publish(ctx, job.Request{
		Target: whom, Fun: "saltutil.kill_job", Args: []any{w.request.JID}, JID: w.killPrefix() + strconv.Itoa(rand.IntN(1e9)),
		Timeout: w.c.cfg.GatherTimeout, Auth: w.request.Auth, User: w.request.User,
	})
	if err != nil {
		return fmt.Errorf("kill job %s: %w", w.request.JID, err)
	}
	return nil
}

func (w *watch) takeKill(id string, data payload.Raw) {
	fun, _ := data.Get("fun").Text()
	answer, _ := data.Get("return").Text()
	if _, returned := w.trimmed[id]; fun != "saltutil.kill_job" || returned || w.ids[id] != awaited {
		return
	} else if strings.HasPrefix(answer, "Signal ") {
		w.settle(absent(id, ErrKilled))
	} else if soon := time.Now().Add(time.Second); !w.asking && soon.Before(w.due) {
		w.due = soon // the kill may have overtaken the job, which a probe will show
	}
}

// killSurvivors kills again where a probe has found the job at work after its kill.
func (w *watch) killSurvivors(ctx context.Context) {
	if len(w.survivors) == 0 || w.sub.Buffered() {
		return
	}
	if w.killed.Load() {
		_ = w.kill(ctx, target.List(w.survivors...)) // the next probe tries again
	}
	w.survivors = nil
}
