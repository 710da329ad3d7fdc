//go:build salt

package interop

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/saltwire/saltwire/internal/lab/saltlab"
	"github.com/saltwire/saltwire/master/pillar"
)

// BenchmarkPillar compiles 20 files, one request at a time. The templates make other text for each minion.
func BenchmarkPillar(b *testing.B) {
	for _, kind := range []struct {
		name, line string
		keys       int
	}{
		{"plain", "  key%d: value\n", 50},
		{"templated", "  key%d: {{ salt['grains.get']('id').split('.')[0] | upper }}\n", 50},
		{"templated-10x", "  key%d: {{ salt['grains.get']('id').split('.')[0] | upper }}\n", 500},
	} {
		b.Run(kind.name, func(b *testing.B) {
			dir, files := b.TempDir(), map[string]string{"top.sls": "base: {'*': ['app*']}\n"}
			for i := range 20 {
				text := fmt.Appendf(nil, "app%d:\n", i)
				for key := range kind.keys {
					text = fmt.Appendf(text, kind.line, key)
				}
				files[fmt.Sprintf("app%d.sls", i)] = string(text)
			}
			saltlab.WriteFiles(b, dir, files)
			benchmarkPillar(b, treeCase{Roots: []string{dir}, Grains: treeGrains("web1.example.org", false)})
		})
	}
}

// BenchmarkPublicPillars takes, of each tree in -trees, the pillar for which Go allocates most often.
func BenchmarkPublicPillars(b *testing.B) {
	entries, _ := os.ReadDir(*treesDir)
	for _, entry := range entries {
		var dearest treeCase
		most := 2000.0
		for _, c := range readCheckout(b, filepath.Join(*treesDir, entry.Name())).pillars() {
			var err error
			if n := testing.AllocsPerRun(1, func() { _, err = c.render(b.Context(), nil) }); err == nil && n > most {
				dearest, most = c, n
			}
		}
		if dearest.Roots != nil {
			b.Run(entry.Name(), func(b *testing.B) { benchmarkPillar(b, dearest) })
		}
	}
}

func cpuTime() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// benchmarkPillar reports our CPU time for a pillar, and that of Salt's compiler in a warm process.
func benchmarkPillar(b *testing.B, c treeCase) {
	const script = harmlessSalt + `
import time
def answer(case):
    times = []
    for _ in range(5):
        start = time.process_time_ns()
        assert "_errors" not in compiler_for(case).compile_pillar()
        times.append(time.process_time_ns() - start)
    return min(times)
`
	salt, _ := askSalt(b, saltlab.Latest, script, []treeCase{c})[0].Float()
	tree, err := pillar.NewTree(pillar.Config{Roots: []pillar.Root{{Env: "base", Dirs: c.Roots}}, Python: "/no/python", Options: withoutKeys})
	if err != nil {
		b.Fatal(err)
	}
	defer tree.Close()
	id, _ := c.Grains.Get("id").Text()
	compile := func() int {
		got, err := tree.Pillar(b.Context(), pillar.Request{Minion: id, Grains: c.Grains})
		if err != nil || strings.Contains(got.Get("_errors").String(), "[") {
			b.Fatal(got, err)
		}
		return len(got)
	}
	size, start := compile(), cpuTime()
	b.ReportAllocs()
	for b.Loop() {
		compile()
	}
	b.ReportMetric(float64(cpuTime()-start)/float64(b.N), "cpu-ns/op")
	b.ReportMetric(salt, "salt-cpu-ns/op")
	b.ReportMetric(float64(size), "bytes")
}
