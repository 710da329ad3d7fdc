package storetest_test

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/saltwire/saltwire/auth"
	"github.com/saltwire/saltwire/auth/eauth"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/master/store"
	"github.com/saltwire/saltwire/master/store/storetest"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func TestMemoryStores(t *testing.T) {
	var suite storetest.Suite
	suite.Jobs(t, func(*testing.T) store.Jobs { return store.NewMemoryJobs(0) })
	suite.Minions(t, func(*testing.T) store.Minions { return new(store.MemoryMinions) })
	suite.Keys(t, func(*testing.T) auth.KeyStore { return new(auth.MemoryKeys) })
	suite.Generations(t, func(*testing.T) auth.GenerationStore { return new(auth.MemoryGenerations) })
	suite.Tokens(t, func(*testing.T) eauth.TokenStore { return new(eauth.MemoryTokens) })
}

func TestDiskStores(t *testing.T) {
	var suite storetest.Suite
	suite.Jobs(t, func(t *testing.T) store.Jobs { return must(store.NewDiskJobs(t.TempDir(), "")) })
	suite.Keys(t, func(t *testing.T) auth.KeyStore {
		keys := must(auth.OpenDiskKeys(t.TempDir()))
		t.Cleanup(func() { _ = keys.Close() })
		return keys
	})
	suite.Generations(t, func(t *testing.T) auth.GenerationStore {
		return must(auth.OpenDiskGenerations(filepath.Join(t.TempDir(), "generation")))
	})
	for _, layout := range []store.Layout{store.Layout3006, store.Layout3008} {
		suite.Minions(t, func(t *testing.T) store.Minions { return store.NewDiskMinions(t.TempDir(), layout) })
		suite.Tokens(t, func(t *testing.T) eauth.TokenStore {
			return eauth.DiskTokens{Dir: t.TempDir(), Layout3006: layout == store.Layout3006}
		})
	}
}

// careless has one mistake that stores are prone to.
type careless struct {
	store.Jobs
	mistake string
	away    *bool
}

func (s careless) SaveReturn(ctx context.Context, r job.Return) (bool, error) {
	fresh, err := s.Jobs.SaveReturn(ctx, r)
	return fresh || s.mistake == "always fresh", err
}

func (s careless) Job(ctx context.Context, jid string) (job.Job, error) {
	if *s.away && s.mistake == "not found while away" {
		return job.Job{}, job.ErrNotFound
	}
	return s.Jobs.Job(ctx, jid)
}

// The suite runs in a process of its own, where it is to fail.
func TestTheSuiteFindsMistakes(t *testing.T) {
	if mistake, away := os.Getenv("STORE_MISTAKE"), false; mistake != "" {
		stall := func(*testing.T) func() { away = true; return func() { away = false } }
		storetest.Suite{Stall: stall}.Jobs(t, func(*testing.T) store.Jobs { return careless{store.NewMemoryJobs(0), mistake, &away} })
		return
	}
	for mistake, want := range map[string]string{"none": "PASS", "always fresh": "8 calls were fresh", "not found while away": "reads as an answer"} {
		suite := exec.CommandContext(t.Context(), os.Args[0], "-test.run=FindsMistakes")
		suite.Env = append(os.Environ(), "STORE_MISTAKE="+mistake)
		if out, _ := suite.CombinedOutput(); !strings.Contains(string(out), want) {
			t.Errorf("%s: the suite printed\n%s", mistake, out)
		}
	}
}
