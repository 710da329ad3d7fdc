package job_test

import (
	"testing"

	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/payload"
)

func FuzzWords(f *testing.F) {
	for _, word := range []string{"k=v", "k={a: [1, 2]}", "20270102030405060708", "a==b", "'x' # y"} {
		f.Add(word)
	}
	f.Fuzz(func(t *testing.T, word string) {
		args, kwargs := job.ParseWords([]string{word})
		if _, err := payload.Marshal([]any{args, kwargs}); err != nil || len(args)+len(kwargs) == 0 {
			t.Errorf("%q gives %v and %v: %v", word, args, kwargs, err)
		}
	})
}
