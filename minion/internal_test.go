package minion

import (
	"bytes"
	"context"
	"testing"

	"github.com/saltwire/saltwire/crypt"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/payload"
)

// FuzzBuiltIns gives any arguments to the functions that need no master.
func FuzzBuiltIns(f *testing.F) {
	m, err := New(Config{ID: "m", Masters: []string{"127.0.0.1"}, Ephemeral: true, Suite: crypt.Suite{Key: crypt.Ed25519}, GrainSources: GrainSources{NoCore: true}})
	if err != nil {
		f.Fatal(err)
	}
	f.Add(`["saltversioninfo:-1", {"a": [1]}, "delimiter=", "merge=true"]`)
	stopped, cancel := context.WithCancel(context.Background())
	cancel()
	f.Fuzz(func(t *testing.T, text string) {
		args, err := payload.FromJSON([]byte(text))
		if err != nil {
			return
		}
		for _, fun := range m.parts.Functions.Names(nil, nil) {
			o := m.parts.Functions.Call(stopped, job.Call{Fun: fun, Args: args})
			if _, err := payload.Parse(o.Value); err != nil || bytes.Contains(o.Value, []byte("\ngoroutine ")) {
				t.Errorf("%s: %s, %v", fun, o.Value, err)
			}
		}
	})
}
