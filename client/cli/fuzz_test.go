package cli

import (
	"slices"
	"strings"
	"testing"
)

func FuzzShellWords(f *testing.F) {
	f.Add(`client -G 'os:Red Hat' "te`)
	f.Add(`key  -a \* `)
	f.Add("a\x00b")
	f.Fuzz(func(t *testing.T, line string) {
		words := shellWords(line)
		if len(words) == 0 || !strings.ContainsAny(line, `'"\`) && strings.Join(words, "") != strings.ReplaceAll(string([]rune(line)), " ", "") {
			t.Errorf("%q gives %q", line, words)
		}
	})
}

func TestABackslashKeepsASpaceOrAQuoteInItsWord(t *testing.T) {
	if got := shellWords(`-G os:Red\ Hat it\'s \\ `); !slices.Equal(got, []string{"-G", "os:Red Hat", "it's", `\`, ""}) {
		t.Errorf("got %q", got)
	}
}
