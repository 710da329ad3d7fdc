package pillar_test

import (
	"context"
	"errors"
	"os"
	"strings"
	"testing"

	"github.com/saltwire/saltwire/master/pillar"
	"github.com/saltwire/saltwire/payload"
	"github.com/saltwire/saltwire/retry"
)

func TestATargetThatCannotBeJudgedFailsThePillar(t *testing.T) {
	grains := new(payload.Builder).Text("os", "Debian").Text("long", strings.Repeat("a", 100)).Build()
	for _, target := range []string{`P@long:(a|aa)+(?<!a)b`, "not S@10.0.0.1/8", "not P@os:(", "not G@os", "N@gone not db*", "web* and"} {
		tree, _ := files{"top.sls": "base: {'" + target + "': [a]}", "a.sls": "secret: 1"}.tree(t, pillar.Config{})
		got := compile(t, tree, pillar.Request{Grains: grains})
		if strings.Contains(got, "secret") || !strings.Contains(got, "_errors") && !strings.Contains(got, target) {
			t.Errorf("%s gave %s", target, got)
		}
	}
}

func TestErrorsSayWhetherTheyMayPass(t *testing.T) {
	down := errors.New("the database is down")
	failing := pillar.Func(func(context.Context, pillar.Request) (any, error) { return nil, down })
	if _, err := failing.Pillar(t.Context(), pillar.Request{}); !errors.Is(err, down) || retry.Classify(err) != retry.Transient {
		t.Errorf("a function's own error became %v", err)
	}
	noSalt, _ := files{"a.sls": "#!py"}.tree(t, pillar.Config{})
	notAMap := pillar.Func(func(context.Context, pillar.Request) (int, error) { return 1, nil })
	for name, test := range map[string]struct {
		pillar.Source
		pillar.Request
	}{"no Salt": {Source: noSalt}, "a bad name": {noSalt, pillar.Request{SaltEnv: ".."}}, "not a map": {Source: notAMap}} {
		if _, err := test.Pillar(t.Context(), test.Request); retry.Classify(err) != retry.Permanent {
			t.Errorf("%s: %v is not permanent", name, err)
		}
	}
}

func TestAFileThatFailsToReadIsAnErrorThatMayPass(t *testing.T) {
	const unreadable = "/proc/self/mem" // a regular file, whose first page gives EIO
	if _, err := os.Stat(unreadable); err != nil {
		t.Skip("needs Linux")
	}
	tree, dir := files{}.tree(t, pillar.Config{})
	if err := os.Symlink(unreadable, dir+"/a.sls"); err != nil {
		t.Fatal(err)
	}
	if got, err := tree.Pillar(t.Context(), pillar.Request{Minion: "web1"}); err == nil || retry.Classify(err) != retry.Transient {
		t.Errorf("got %s, %v", got, err)
	}
}
