package client_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/saltwire/saltwire/client"
	"github.com/saltwire/saltwire/event"
	"github.com/saltwire/saltwire/internal/lab/bubble"
	ct "github.com/saltwire/saltwire/internal/lab/clienttest"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/minion"
	"github.com/saltwire/saltwire/salttest"
)

func TestWaitForOutlastsAMissingKeyAndAnAbsentMinion(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		fleet := salttest.New(t, "web1")
		done := make(chan error, 1)
		go func() { done <- fleet.Client.WaitFor(t.Context(), "web1", "late") }()
		time.Sleep(time.Minute)
		late := ct.Must(minion.New(fleet.MinionConfig("late")))
		time.Sleep(time.Minute)
		if len(done) > 0 {
			t.Fatalf("it returned %v before the minion ran", <-done)
		}
		ct.Background(t, late.Run)
		ct.Check(t, <-done)
		if pings := len(fleet.Minion("web1").Calls("test.ping")); pings != 1 {
			t.Errorf("a minion that had answered got %d pings", pings)
		}
	})
}

func TestWaitForNamesWhoIsStillMissing(t *testing.T) {
	on(t, "master local remote", func(t *testing.T, _ *ct.Rig, s ct.Subject) {
		ct.Check(t, s.WaitFor(t.Context(), ct.Live()...))
		for _, id := range []string{"absent", "keyless"} {
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			err := s.WaitFor(ctx, "web1", id)
			cancel()
			if !errors.Is(err, context.DeadlineExceeded) || !strings.Contains(err.Error(), `["`+id+`"]`) {
				t.Errorf("%s: got %v", id, err)
			}
		}
	})
}

func TestWaitForStopsAtARefusal(t *testing.T) {
	on(t, "master local", func(t *testing.T, _ *ct.Rig, s ct.Subject) {
		wrong := ct.User("alice")
		wrong.Password = "wrong"
		c := ct.Must(client.New(s.Backend, client.Config{Auth: &wrong}))
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		if err := c.WaitFor(ctx, "web1"); !errors.Is(err, job.ErrUnauthenticated) || ctx.Err() != nil {
			t.Errorf("got %v", err)
		}
	})
}

func TestCloseEndsOnlyTheBackEndThatOpenMade(t *testing.T) {
	on(t, "local", func(t *testing.T, _ *ct.Rig, s ct.Subject) {
		ct.Check(t, s.Close())
		ct.Check(t, s.WaitFor(t.Context(), "web1"))
	})
	c := ct.Must(client.Open(client.LocalConfig{Events: event.ClientConfig{Address: event.MasterAddress(t.TempDir())}, CacheDir: t.TempDir()}))
	ct.Check(t, c.Close())
	if _, err := c.Backend().Subscribe(t.Context()); !errors.Is(err, event.ErrClosed) {
		t.Errorf("got %v", err)
	}
}
