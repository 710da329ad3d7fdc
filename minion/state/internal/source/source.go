// Package source gives one run of states its files and templates. It asks the master for each once, until a state has changed something.
package source

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"sync"

	"github.com/saltwire/saltwire/channel/message"
	"github.com/saltwire/saltwire/internal/py"
	"github.com/saltwire/saltwire/internal/sls"
	"github.com/saltwire/saltwire/job/target"
	"github.com/saltwire/saltwire/minion/internal/builtin"
	"github.com/saltwire/saltwire/minion/internal/masters"
	"github.com/saltwire/saltwire/minion/internal/render"
	"github.com/saltwire/saltwire/payload"
)

const (
	// keptBytes bounds the texts of a [Cache], each of which counts entryBytes more than its size. A full one starts afresh.
	keptBytes, entryBytes = 4 << 20, 200
	// prefetchers is how many hashes are asked for at once.
	prefetchers = 8
)

// Cache keeps between runs the small texts by their hashes, and what has been compiled. The zero value is ready.
type Cache struct {
	mu       sync.Mutex
	texts    map[message.Hash][]byte
	size     int
	options  payload.Raw
	pipeline *sls.Renderer
}

// Pipeline returns the renderer for some options, among them the nodegroups.
func (c *Cache) Pipeline(options payload.Raw, groups target.Nodegroups) *sls.Renderer {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.pipeline == nil || !bytes.Equal(c.options, options) {
		c.options, c.pipeline = options, sls.New(options, groups)
	}
	return c.pipeline
}

// File is one of the master's.
type File struct{ Name, Env string }

// Source is for one goroutine. Its methods panic with a *py.Error if the master fails, unless they return an error.
type Source struct {
	Ctx      context.Context
	Parts    *builtin.Parts
	Cache    *Cache
	Pipeline *sls.Renderer

	known  map[any]any
	wanted []File
	stamp  int
}

// Remember returns what f has returned for a key since the last change.
func Remember[K comparable, V any](s *Source, key K, f func() V) V {
	value, ok := s.known[key]
	if !ok {
		value = f()
		s.note(key, value)
	}
	return value.(V)
}

func (s *Source) note(key, value any) {
	if s.known == nil {
		s.known = map[any]any{}
	}
	s.known[key] = value
}

// Changed says that a state has changed the host, which may be the master's too.
func (s *Source) Changed() { s.known, s.stamp = nil, s.stamp+1 }

// Ran says that a function has been called for a state.
func (s *Source) Ran() { s.stamp++ }

// Stamp stays the same for as long as nothing has happened that a template might see.
func (s *Source) Stamp() int { return s.stamp }

// Ask sends a request to the master.
func Ask[R any](s *Source, q message.Request[R]) R {
	reply, err := masters.Ask(s.Ctx, s.Parts.Masters, q)
	if err != nil {
		panic(py.Interrupt(err))
	}
	return reply
}

// Files lists the names in an environment that start with a prefix.
func (s *Source) Files(env, prefix string) []string {
	q := message.FileList{Listing: message.Listing{SaltEnv: env, Prefix: prefix}}
	return Remember(s, q, func() message.Names { return Ask(s, q) })
}

// Folders is [Source.Files] for folders.
func (s *Source) Folders(env, prefix string) []string {
	q := message.DirList{Listing: message.Listing{SaltEnv: env, Prefix: prefix}}
	return Remember(s, q, func() message.Names { return Ask(s, q) })
}

// Hash returns the zero value for a missing file.
func (s *Source) Hash(f File) message.Hash {
	return Remember(s, f, func() message.Hash {
		sum, err := s.Parts.Files.Hash(s.Ctx, f.Name, f.Env)
		if err != nil {
			panic(py.Interrupt(err))
		}
		return sum
	})
}

// Want says that a file's hash will be needed.
func (s *Source) Want(f File) { s.wanted = append(s.wanted, f) }

// Prefetch asks for the wanted hashes, several at a time. A request that fails is left to [Source.Hash].
func (s *Source) Prefetch() {
	seen := map[File]bool{}
	files := slices.DeleteFunc(s.wanted, func(f File) (known bool) {
		known, seen[f] = seen[f] || s.known[f] != nil, true
		return known
	})
	s.wanted = nil
	sums := make([]*message.Hash, len(files))
	var all sync.WaitGroup
	for first := range min(prefetchers, len(files)) {
		all.Go(func() {
			for i := first; i < len(files); i += prefetchers {
				sum, err := s.Parts.Files.Hash(s.Ctx, files[i].Name, files[i].Env)
				if err != nil {
					return
				}
				sums[i] = &sum
			}
		})
	}
	all.Wait()
	for i, sum := range sums {
		if sum != nil {
			s.note(files[i], *sum)
		}
	}
}

// Fetch writes a file, and fails at the end if that has not had the hash.
func (s *Source) Fetch(f File, sum message.Hash, w io.Writer) error {
	return s.Parts.Files.FetchKnown(s.Ctx, f.Name, f.Env, sum, w)
}

// Text is a buffer that takes no more than a template may have.
type Text struct{ Bytes []byte }

func (t *Text) Write(p []byte) (int, error) {
	if len(t.Bytes)+len(p) > render.MaxTemplate {
		return 0, fmt.Errorf("a template is over %d MiB", render.MaxTemplate>>20)
	}
	t.Bytes = append(t.Bytes, p...)
	return len(p), nil
}

// Read returns the content of an SLS file or a template, which nobody may change. A missing one is [fs.ErrNotExist].
func (s *Source) Read(name, env string) ([]byte, error) {
	f, c := File{name, env}, s.Cache
	sum := s.Hash(f)
	if sum.Sum == "" {
		return nil, fs.ErrNotExist
	}
	c.mu.Lock()
	content, ok := c.texts[sum]
	if c.mu.Unlock(); ok {
		return content, nil
	}
	var text Text
	err := s.Fetch(f, sum, &text)
	if err == nil && len(text.Bytes) <= keptBytes/16 {
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.texts == nil || c.size > keptBytes {
			c.texts, c.size = map[message.Hash][]byte{}, 0
		}
		c.texts[sum], c.size = text.Bytes, c.size+len(text.Bytes)+entryBytes
	}
	return text.Bytes, err
}

// Session starts a rendering, which sees the grains as they are now.
func (s *Source) Session() *render.Session {
	return render.NewSession(s.Ctx, s.Parts, s.Pipeline, s.Read)
}
