//go:build salt

package interop

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/saltwire/saltwire/internal/lab/saltlab"
	"github.com/saltwire/saltwire/master/pillar"
	"github.com/saltwire/saltwire/payload"
	"github.com/saltwire/saltwire/retry"
)

// leaky remembers its first minion in every place that outlives a request in one Python process.
const leaky = `#!py
import builtins, os, signal, time
def run():
    me = __grains__["id"]
    if me == "crash":
        os.kill(os.getpid(), signal.SIGKILL)
    if me == "broken":
        raise ValueError("another minion's secret")
    if me == "slow":
        open(__opts__["root_dir"] + "/started", "w").close()
        time.sleep(600)
    places = [vars(builtins), os.environ, __opts__, vars(os)]
    return {"first": [place.setdefault("FIRST", me) for place in places], "worker": os.getppid()}
`

// hang starts a request that never ends, and returns once it holds a worker.
func hang(ctx context.Context, t *testing.T, tree *pillar.Tree, dir string) <-chan error {
	done := make(chan error, 1)
	go func() {
		_, err := tree.Pillar(ctx, pillar.Request{Minion: "slow"})
		done <- err
	}()
	saltlab.Await(t, "the template", func() bool { return os.Remove(dir+"/started") == nil })
	return done
}

func TestAHangingTemplateCostsOnlyItsMinion(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	saltlab.WriteFiles(t, dir, map[string]string{
		"master":       fmt.Sprintf("id: m\nroot_dir: %[1]s\npillar_roots: {base: [%[1]s/base]}\nsaltwire: {pillar_workers: 2, salt_python: %[2]s/python}\n", dir, saltlab.Bin(t, saltlab.Latest)),
		"base/top.sls": "base: {'*': [leaky]}\n", "base/leaky.sls": leaky,
	})
	tree := openPillar(t, dir)
	hang(t.Context(), t, tree, dir)
	for range 3 {
		ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
		_, err := tree.Pillar(ctx, pillar.Request{Minion: "slow"})
		if cancel(); err == nil || retry.Classify(err) != retry.Transient {
			t.Errorf("a retry gave %v", err)
		}
		go tree.Pillar(t.Context(), pillar.Request{Minion: "slow"}) //nolint:errcheck // It ends with the test.
	}
	ctx, cancel := context.WithTimeout(t.Context(), saltlab.Patience)
	defer cancel()
	if got, err := tree.Pillar(ctx, pillar.Request{Minion: "a"}); got.Get("first") == nil {
		t.Errorf("got %s, %v", got, err)
	}
}

func TestPillarWorkers(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	saltlab.WriteFiles(t, dir, map[string]string{
		"master": fmt.Sprintf("id: m\nroot_dir: %[1]s\npillar_roots: {base: [%[1]s/base]}\next_pillar: [{extra: 7}]\non_demand_ext_pillar: [extra]\n"+
			"extension_modules: %[1]s/ext\nsaltwire: {pillar_workers: 1, salt_python: %[2]s/python}\n", dir, saltlab.Bin(t, saltlab.Latest)),
		"ext/pillar/extra.py": "def ext_pillar(id, pillar, n, extra_minion_data=None):\n    return {'ext': [id, n, extra_minion_data]}\n",
		"base/top.sls":        "base: {'*': [leaky, random]}\n", "base/random.sls": "password: x{{ 999999999 | rand_str }}\n",
		"base/leaky.sls": leaky,
	})
	tree := openPillar(t, dir)
	load, _ := payload.FromJSON([]byte(`{"grains": {"id": "forged"}, "ext": {"extra": 8}, "extra_minion_data": {"k": 1}}`))
	ask := func(t *testing.T, id string) payload.Raw {
		t.Helper()
		got, err := tree.Pillar(t.Context(), pillar.ParseRequest(id, load))
		if err != nil {
			t.Fatal(err)
		}
		return got
	}
	t.Run("nothing of one minion reaches the next", func(t *testing.T) {
		a, b := ask(t, "a"), ask(t, "b")
		if b.Get("first").String() != `["b","b","b","b"]` || a.Get("worker").String() != b.Get("worker").String() {
			t.Errorf("one worker should have made both, each afresh: %s, %s", a, b)
		}
	})
	t.Run("a random value is made for each request", func(t *testing.T) {
		if a, b := ask(t, "a").Get("password"), ask(t, "b").Get("password"); a == nil || a.String() == b.String() {
			t.Errorf("got %s and %s", a, b)
		}
	})
	t.Run("a changed template takes effect", func(t *testing.T) {
		for _, n := range []string{"1", "2"} {
			saltlab.WriteFiles(t, dir, map[string]string{"base/random.sls": "version: {{ grains.id }}" + n})
			if got := ask(t, "a").Get("version").String(); got != `"a`+n+`"` {
				t.Errorf("got %s", got)
			}
		}
	})
	t.Run("a minion cannot choose an external pillar", func(t *testing.T) {
		if got := ask(t, "a").Get("ext").String(); got != `["a",7,{"k":1}]` {
			t.Errorf("got %s", got)
		}
	})
	t.Run("a broken file is flagged without its cause", func(t *testing.T) {
		if got := ask(t, "broken"); got.Get("_errors") == nil || strings.Contains(got.String(), "secret") {
			t.Errorf("got %s", got)
		}
	})
	t.Run("a crash costs one request", func(t *testing.T) {
		if got, err := tree.Pillar(t.Context(), pillar.Request{Minion: "crash"}); err == nil {
			t.Errorf("got %s", got)
		}
		if got := ask(t, "a"); got.Get("first") == nil {
			t.Errorf("got %s", got)
		}
	})
	t.Run("a target that Salt cannot judge fails the pillar", func(t *testing.T) {
		saltlab.WriteFiles(t, dir, map[string]string{"base/top.sls": "base: {'*': [random], 'a and': [leaky]}\n"})
		defer saltlab.WriteFiles(t, dir, map[string]string{"base/top.sls": "base: {'*': [leaky, random]}\n"})
		if got := ask(t, "a"); got.Get("_errors") == nil {
			t.Errorf("got %s", got)
		}
	})
	t.Run("a worker is freed when its caller has gone", func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		done := hang(ctx, t, tree, dir)
		if cancel(); !errors.Is(<-done, context.Canceled) {
			t.Error("the request did not end with its context")
		}
		ctx, cancel = context.WithTimeout(t.Context(), saltlab.Patience)
		defer cancel()
		if _, err := tree.Pillar(ctx, pillar.Request{Minion: "a"}); err != nil {
			t.Error(err)
		}
	})
	t.Run("closing ends a running request", func(t *testing.T) {
		done := hang(t.Context(), t, tree, dir)
		if err := errors.Join(tree.Close(), <-done); err == nil || errors.Is(err, context.Canceled) || !strings.Contains(err.Error(), "closed") {
			t.Errorf("got %v", err)
		}
	})
}
