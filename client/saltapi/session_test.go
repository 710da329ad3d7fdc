package saltapi_test

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/saltwire/saltwire/client/saltapi"
	"github.com/saltwire/saltwire/internal/lab/bubble"
	ct "github.com/saltwire/saltwire/internal/lab/clienttest"
	"github.com/saltwire/saltwire/master"
)

func withPassword(password, more string) string {
	return fmt.Sprintf(`{"eauth": "sharedsecret", "username": "alice", "password": %q%s}`, password, more)
}

func TestCallersWithAnOldPasswordHoldUpNobody(t *testing.T) {
	const wheel = `, "client": "wheel", "fun": "key.list_all"`
	onEveryTransport(t, func(t *testing.T, over func(*master.Config)) {
		g := serve(t, saltapi.Config{}, over)
		ctx, stop := context.WithCancel(t.Context())
		var callers sync.WaitGroup
		defer callers.Wait()
		defer stop()
		for i := range 200 {
			callers.Go(func() {
				for ctx.Err() == nil {
					expect(t, "an old password", g.Do(t, []string{"POST /login", "POST /run"}[i%2], withPassword("old", wheel)), 401)
				}
			})
		}
		time.Sleep(5 * time.Second)
		start := time.Now()
		expect(t, "a login", g.Do(t, "POST /login", withPassword(ct.Password, "")), 200)
		expect(t, "a command with a password", g.Do(t, "POST /run", withPassword(ct.Password, wheel)), 200)
		expect(t, "a runner", g.Do(t, "POST /", `{"client": "runner", "fun": "jobs.list_jobs"}`), 200)
		if took := time.Since(start); took > time.Second {
			t.Errorf("they took %v", took)
		}
	})
}

func TestGuessingIsSlowedDownAndSessionsGoOn(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		g := serve(t, saltapi.Config{})
		statuses, start := make(chan int, 60), time.Now()
		for i := range cap(statuses) {
			go func() { statuses <- g.Do(t, "POST /login", withPassword(fmt.Sprint(i), "")).Status }()
		}
		time.Sleep(time.Second)
		expect(t, "a session", g.Do(t, "POST /", local(`"web1"`, "test.ping", "")), 200)
		counts := map[int]int{}
		for range cap(statuses) {
			counts[<-statuses]++
		}
		if took := time.Since(start); counts[401] > 31+int(took.Seconds()) || counts[401]+counts[429] != cap(statuses) {
			t.Errorf("statuses after %v: %v", took, counts)
		}
	})
}
