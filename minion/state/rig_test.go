package state_test

import (
	"context"
	"os"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/master/fileserver"
	"github.com/saltwire/saltwire/minion"
	"github.com/saltwire/saltwire/minion/masterless"
	"github.com/saltwire/saltwire/minion/state"
	"github.com/saltwire/saltwire/payload"
)

type (
	files    = map[string]string
	keywords = map[string]any
)

// rig is a minion with HostAccess and without a master. $DIR in its files is the folder in which its states work.
type rig struct {
	*minion.Minion
	t   testing.TB
	dir string
}

func newRig(t testing.TB, all files, adjust func(*minion.Config), states ...state.State) rig {
	r, served := rig{t: t, dir: t.TempDir()}, fstest.MapFS{}
	for name, text := range all {
		served[name] = &fstest.MapFile{Data: []byte(strings.ReplaceAll(text, "$DIR", r.dir))}
	}
	cfg := minion.Config{
		ID: "m", HostAccess: true, GrainSources: minion.GrainSources{NoCore: true},
		Modules: []minion.Module{state.Module(states...), masterless.From(fileserver.FS(served), nil)},
	}
	if adjust != nil {
		adjust(&cfg)
	}
	var err error
	r.Minion, err = minion.New(cfg)
	check(t, err)
	return r
}

func check(t testing.TB, err error) {
	if t.Helper(); err != nil {
		t.Fatal(err)
	}
}

func (r rig) try(ctx context.Context, fun string, kwargs keywords, args ...any) (value payload.Raw, code int, _ error) {
	call, err := job.NewCall(fun, args, kwargs)
	if err != nil {
		return nil, 0, err
	}
	result, err := r.Invoke(ctx, call)
	value, _ = result.Value.(payload.Raw)
	return value, result.Retcode, err
}

func (r rig) apply(name string, kwargs keywords) (value payload.Raw, code int) {
	r.t.Helper()
	value, code, err := r.try(r.t.Context(), "state.apply", kwargs, name)
	check(r.t, err)
	return value, code
}

// names lists what is in the folder.
func (r rig) names() (names []string) {
	entries, err := os.ReadDir(r.dir)
	check(r.t, err)
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names
}

// resultOf returns that of an id.
func resultOf(all payload.Raw, id string) payload.Raw {
	for _, result := range all.Fields() {
		if own, _ := result.Get("__id__").Text(); own == id {
			return result
		}
	}
	return nil
}
