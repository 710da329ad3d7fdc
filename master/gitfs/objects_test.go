package gitfs

import (
	"path"
	"strings"
	"testing"
)

func FuzzNoNameOfATreeLeadsElsewhere(f *testing.F) {
	hash := "\x00" + strings.Repeat("h", 20)
	f.Add([]byte("100644 a" + hash + "40000 .." + hash + "120000 b/c" + hash + "40000 a" + hash + "160000 d" + hash))
	f.Add([]byte("100644 a\x00short"))
	f.Fuzz(func(t *testing.T, data []byte) {
		entries, _ := parseTree(data)
		for i, e := range entries {
			if path.Dir(path.Join("top", e.name)) != "top" || i > 0 && entries[i-1].name >= e.name {
				t.Errorf("%q gives the name %q", data, e.name)
			}
		}
	})
}
