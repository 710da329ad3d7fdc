package job_test

import (
	"fmt"
	"reflect"
	"testing"

	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/payload"
)

func TestParseWordsReadsValues(t *testing.T) {
	values := map[string]any{
		"010": int64(10), "0x1f": int64(31), "12:30": int64(750), "1 #b": int64(1), "1.0e+3": 1000.0,
		"on": true, "None": nil, "~": nil, `"1"`: "1",
		"[1, b]": []any{int64(1), "b"}, "{a: 1}": payload.Map{{Key: "a", Value: int64(1)}},
	}
	for _, word := range []string{
		"1e3", "1_000", "0o17", "n", "2020-01-02", "a: b", "- x", "a #b", "---", "*", "", "c==1", "1x=2", "1\t",
		"a=1\nb", "20270101084914315176", "10000000000000000000",
	} {
		values[word] = word
	}
	for word, want := range values {
		if args, kwargs := job.ParseWords([]string{word}); len(kwargs) > 0 || !reflect.DeepEqual(args, []any{want}) {
			t.Errorf("%q: got %#v and %v", word, args, kwargs)
		}
	}
}

func TestSplitKeyword(t *testing.T) {
	for word, want := range map[string]payload.Pair{
		"k=3": {Key: "k", Value: int64(3)}, "d=": {Key: "d", Value: ""}, "_a.b-ü=x=y": {Key: "_a.b-ü", Value: "x=y"},
	} {
		if name, value, ok := job.SplitKeyword(word); !ok || name != want.Key || value != want.Value {
			t.Errorf("%q: got %q, %#v, %v", word, name, value, ok)
		}
	}
}

func ExampleParseWords() {
	args, kwargs := job.ParseWords([]string{"nginx", "refresh=yes", "retries=1", "retries=3"})
	fmt.Println(args, kwargs)
	// Output: [nginx] [{refresh true} {retries 3}]
}
