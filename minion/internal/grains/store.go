// Package grains finds, keeps and changes a minion's grains, and has the functions of the module grains.
package grains

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"maps"
	"net"
	"slices"
	"sync"

	"github.com/saltwire/saltwire/internal/gate"
	"github.com/saltwire/saltwire/internal/guest"
	"github.com/saltwire/saltwire/minion/internal/system"
	"github.com/saltwire/saltwire/minion/internal/values"
	"github.com/saltwire/saltwire/payload"
)

// The release of Salt that the minion behaves like, and reports.
const (
	SaltVersion          = "3008.7"
	saltMajor, saltMinor = 3008, 7
)

// Store has a minion's grains. Its methods are safe for concurrent use.
type Store struct {
	ID      string
	Masters []string
	// NoCore, File, Supply, More and Fixed are from the minion's Config.
	NoCore bool
	File   string
	Supply func(context.Context) (map[string]any, error)
	More   []func(context.Context) (map[string]any, error)
	Fixed  map[string]any
	// Lane is for Supply and More.
	Lane *guest.Lane
	// Report tells the masters of a change.
	Report func(context.Context) error

	changing gate.Keyed[struct{}] // the turn to change the static grains
	mu       sync.Mutex
	// Each of these replaces the grains of those before it.
	host, static, supplied, fixed, notes payload.Raw
	all                                  payload.Raw
	lacking                              []string
	// begun counts the readings, and kept numbers the one whose grains these are, so that a slow one cannot replace a newer one.
	begun, kept uint64
}

// All returns the grains, a map.
func (s *Store) All() payload.Raw {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.all
}

// update changes some layers, and joins them.
func (s *Store) update(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
	s.all = values.Overlay(s.host, s.static, s.supplied, s.fixed, s.notes)
}

// Note sets the grains in which the minion speaks of its own state.
func (s *Store) Note(notes payload.Raw) { s.update(func() { s.notes = notes }) }

// Lacking returns the names whose absence from the grains says nothing about the host.
func (s *Store) Lacking() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.lacking
}

// ownGrains describes the minion rather than its host.
func (s *Store) ownGrains() map[string]any {
	sum := sha256.Sum256([]byte(s.ID))
	var hosts []string
	for _, master := range s.Masters {
		host, _, _ := net.SplitHostPort(master)
		hosts = append(hosts, cmp.Or(host, master))
	}
	grains := map[string]any{
		"id": s.ID, "server_id": binary.BigEndian.Uint32(sum[len(sum)-4:]) % (1 << 31), "master": hosts,
		"saltversion": SaltVersion, "saltversioninfo": []int{saltMajor, saltMinor}, "saltwire": true,
	}
	if len(hosts) == 1 {
		grains["master"] = hosts[0]
	}
	return grains
}

// Read asks all sources. If one fails, the grains stay as they are.
func (s *Store) Read(ctx context.Context) error {
	s.mu.Lock()
	s.begun++
	reading := s.begun
	s.mu.Unlock()
	host, lacking, hostErr := s.readHost(ctx)
	fixed, fixedErr := payload.Marshal(s.Fixed)
	supplied, err := s.ask(ctx, s.Supply)
	if err = cmp.Or(err, hostErr, fixedErr); err != nil {
		return fmt.Errorf("grains: %w", err)
	}
	if err := s.change(ctx, nil); err != nil {
		return err
	}
	s.update(func() {
		if s.kept < reading {
			s.kept, s.host, s.lacking, s.supplied, s.fixed = reading, host, lacking, supplied, fixed
		}
	})
	return nil
}

// readHost also returns Salt's grains that no source has looked for.
func (s *Store) readHost(ctx context.Context) (host payload.Raw, lacking []string, err error) {
	own := s.ownGrains()
	if s.NoCore {
		host, err = payload.Marshal(own)
		return host, nil, err
	}
	maps.Copy(own, Core(ctx))
	lacking = slices.Clone(otherCoreGrains)
	for _, source := range s.More {
		found, err := s.ask(ctx, source)
		if err != nil {
			return nil, nil, err
		}
		for key, value := range found.Fields() {
			name, _ := key.Text()
			if lacking = slices.DeleteFunc(lacking, func(other string) bool { return other == name }); !value.IsNil() {
				own[name] = value
			}
		}
	}
	host, err = payload.Marshal(own)
	return host, lacking, err
}

func (s *Store) ask(ctx context.Context, source func(context.Context) (map[string]any, error)) (payload.Raw, error) {
	if source == nil {
		return nil, nil
	}
	return guest.Call(ctx, s.Lane, func(ctx context.Context) (payload.Raw, error) {
		grains, err := source(ctx)
		if err != nil {
			return nil, err
		}
		return payload.Marshal(grains)
	})
}

// load returns the static grains, which are those that grains.setval changes.
func (s *Store) load() (payload.Raw, error) {
	if s.File == "" {
		s.mu.Lock()
		defer s.mu.Unlock()
		return s.static, nil
	}
	return system.ReadYAML(s.File)
}

// change reads the static grains again, and applies edit to them if it is set.
func (s *Store) change(ctx context.Context, edit func(static payload.Raw) (payload.Raw, error)) error {
	if s.changing.Enter(ctx, struct{}{}) != nil {
		return context.Cause(ctx)
	}
	defer s.changing.Leave(struct{}{})
	static, err := s.load()
	if err == nil && edit != nil {
		if static, err = edit(static); err != nil {
			return err
		} else if s.File != "" {
			err = system.WriteYAML(s.File, static)
		}
	}
	if err != nil {
		return fmt.Errorf("grains: %w", err)
	}
	s.update(func() { s.static = static })
	return nil
}
