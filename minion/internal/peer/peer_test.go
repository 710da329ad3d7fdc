package peer

import (
	"testing"
	"unicode/utf8"

	"github.com/saltwire/saltwire/internal/saltyaml"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/payload"
)

// FuzzAsWords checks that a master reads a text back as it was given.
func FuzzAsWords(f *testing.F) {
	for _, seed := range []string{"a\n#b", "--local", "1e3", "12", "{k: yes}", "", "\u0085é"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if _, _, isKeyword := job.SplitKeyword(text); isKeyword || !utf8.ValidString(text) || len(text) > 100 {
			return
		}
		word := AsWords(job.Call{Args: payload.Texts([]string{text})}).Words.Strings()[0]
		if got := saltyaml.Word(word); got != any(text) {
			t.Errorf("%q became %#v by way of %s", text, got, word)
		}
	})
}
