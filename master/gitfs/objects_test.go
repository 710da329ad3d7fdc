package gitfs

import (
	"path"
	"slices"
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

func FuzzAMessageAddsNoHeaders(f *testing.F) {
	f.Add("tree 1a\nparent 2b\nparent 3c", "parent 4d\n")
	f.Fuzz(func(t *testing.T, head, message string) {
		if got, want := headers([]byte(head+"\n\n"+message), "parent"), headers([]byte(head), "parent"); !slices.Equal(got, want) {
			t.Errorf("%q has the parents %v, and with the message %q %v", head, want, message, got)
		}
	})
}
