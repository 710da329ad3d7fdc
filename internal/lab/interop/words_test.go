//go:build salt

package interop

import (
	"bytes"
	"strings"
	"testing"

	"github.com/saltwire/saltwire/internal/lab/saltlab"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/payload"
)

func TestWordsAreReadAsSaltReadsThem(t *testing.T) {
	t.Parallel()
	words := generate(6000, func(d dice) string {
		name := d.of("", "", "", "a=", "a.b-c=", "_x=", "1x=", "a==", "é=", " a=")
		if d.oneIn(2) {
			return name + d.scalar()
		}
		return name + strings.Join(d.some(4, func() string {
			return d.of("[", "]", "{", "}", ",", ": ", " ", "a", "1", "'", `"`, "#", "|", "- ", "yes", "None", "\n", "\t", "=", "{a: 1}", "[1, b]")
		}), "")
	})
	words = append(words, "-1000000000000000000", "-999999999999999999", "a=-1000000000000000000", "10000000000000000000", "0xFFFFFFFFFFFFFFFF",
		"a=\n", "a=b\n", "a=b\nc", "\u00b2=1", "a\u0301=1", "\u0663=1", "{__kwarg__: true, a: 1}", "__kwarg__=1", "\u00a01", "1\u00a0", "\x1f", "\x1f1_0")
	const script = `
import salt.utils.args
def answer(word):
    args, kwargs = salt.utils.args.parse_input([word], condition=False)
    return salt.utils.args.condition_input(args, None), kwargs
`
	for i, want := range askSalt(t, saltlab.Latest, script, words) {
		args, kwargs := job.ParseWords(words[i : i+1])
		if got := packed(t, []any{append([]any{}, args...), append(payload.Map{}, kwargs...)}); !bytes.Equal(got, want) {
			t.Errorf("%q: got %s, Salt %s", words[i], got, want)
		}
	}
}
