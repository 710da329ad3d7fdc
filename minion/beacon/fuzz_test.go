package beacon

import (
	"context"
	"testing"

	"github.com/saltwire/saltwire/internal/py"
	"github.com/saltwire/saltwire/internal/saltyaml"
	"github.com/saltwire/saltwire/payload"
)

// FuzzConfiguration starts no inotify, which would watch whatever path it is given.
func FuzzConfiguration(f *testing.F) {
	seed, _ := saltyaml.LoadMap([]byte("a: [{averages: {1m: [1, 2]}}, {percent: 5%}, {services: {a: {delay: 1}}}, {interval: 5}]"))
	raw, _ := py.Encode(seed)
	f.Add([]byte(raw.Get("a")))
	w := Module().(*watcher)
	f.Fuzz(func(t *testing.T, data []byte) {
		config, err := payload.Parse(data)
		if err != nil {
			return
		}
		for name := range w.kinds {
			if s, err := w.parse(name, config); err == nil && s.kind.name != "inotify" {
				if check, err := s.kind.start(context.Background(), nil, s.items); check == nil && err == nil {
					t.Errorf("%s gives no check for %s", name, config)
				}
			}
		}
	})
}
