//go:build salt

package interop

import (
	"fmt"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/saltwire/saltwire/internal/saltlab"
	"github.com/saltwire/saltwire/master/pillar"
)

// BenchmarkPillar compiles 20 files of 50 keys, one request at a time. It
// reports the time of Salt's own compiler, in a warm process, as salt-ns/op.
func BenchmarkPillar(b *testing.B) {
	const script = `
import sys, time, salt.config, salt.pillar
opts = salt.config.master_config(sys.argv[1] + "/master")
times = []
for _ in range(12):
    start = time.perf_counter_ns()
    assert len(salt.pillar.Pillar(opts, {"id": "web1"}, "web1", None).compile_pillar()) == 20
    times.append(time.perf_counter_ns() - start)
print(sum(times[2:]) // 10)
`
	for _, kind := range []struct{ name, first string }{{"plain", "web1"}, {"templated", "{{ salt['grains.get']('id') }}"}} {
		b.Run(kind.name, func(b *testing.B) {
			dir := b.TempDir()
			files := map[string]string{
				"master": fmt.Sprintf("id: m\nroot_dir: %[1]s\npillar_roots: {base: [%[1]s/base]}\nsaltwire: {salt_python: %[2]s}\n",
					dir, filepath.Join(saltlab.Bin(b, saltlab.Latest), "python")),
				"base/top.sls": "base: {'*': ['app*']}\n",
			}
			for i := range 20 {
				var text strings.Builder
				fmt.Fprintf(&text, "app%d:\n  owner: %s\n", i, kind.first)
				for key := range 49 {
					fmt.Fprintf(&text, "  key%d: value %d\n", key, key)
				}
				files[fmt.Sprintf("base/app%d.sls", i)] = text.String()
			}
			saltlab.WriteFiles(b, dir, files)
			salt, err := strconv.ParseFloat(strings.TrimSpace(saltlab.Python(b, saltlab.Latest, script, "", dir)), 64)
			if err != nil {
				b.Fatal(err)
			}
			tree := openPillar(b, dir)
			compile := func() {
				if got, err := tree.Pillar(b.Context(), pillar.Request{Minion: "web1"}); got.Len() != 20 {
					b.Fatal(got, err)
				}
			}
			compile()
			compile()
			b.ReportAllocs()
			for b.Loop() {
				compile()
			}
			b.ReportMetric(salt, "salt-ns/op")
		})
	}
}
