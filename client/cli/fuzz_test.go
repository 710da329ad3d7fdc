package cli

import (
	"strings"
	"testing"
)

func FuzzShellWords(f *testing.F) {
	f.Add(`client -G 'os:Red Hat' "te`)
	f.Add(`key  -a \* `)
	f.Fuzz(func(t *testing.T, line string) {
		words := shellWords(line)
		if len(words) == 0 || !strings.ContainsAny(line, `'"\`) && strings.Join(words, "") != strings.ReplaceAll(string([]rune(line)), " ", "") {
			t.Errorf("%q gives %q", line, words)
		}
	})
}
