package minion

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"net"
	"os"

	"github.com/saltwire/saltwire/internal/py"
	"github.com/saltwire/saltwire/internal/saltyaml"
	"github.com/saltwire/saltwire/payload"
)

// The release of Salt that the minion behaves like, and reports.
const (
	saltVersion          = "3008.7"
	saltMajor, saltMinor = 3008, 7
)

// Grains returns the minion's grains, a map.
func (m *Minion) Grains() payload.Raw {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.grains
}

// ownGrains describes the minion rather than its host.
func (m *Minion) ownGrains() map[string]any {
	sum := sha256.Sum256([]byte(m.cfg.ID))
	var hosts []string
	for _, master := range m.cfg.Masters {
		host, _, _ := net.SplitHostPort(master)
		hosts = append(hosts, cmp.Or(host, master))
	}
	grains := map[string]any{
		"id": m.cfg.ID, "server_id": binary.BigEndian.Uint32(sum[len(sum)-4:]) % (1 << 31), "master": hosts,
		"saltversion": saltVersion, "saltversioninfo": []int{saltMajor, saltMinor}, "saltwire": true,
	}
	if len(hosts) == 1 {
		grains["master"] = hosts[0]
	}
	return grains
}

// grainLayers are the grains of each source. A later one replaces the grains of those before it.
type grainLayers struct {
	host, static, supplied, configured, unsupported payload.Raw
	// begun counts the readings, and kept numbers the one whose grains these are, so that a slow one cannot replace a newer one.
	begun, kept uint64
}

func (g *grainLayers) joined() payload.Raw {
	return overlay(g.host, g.static, g.supplied, g.configured, g.unsupported)
}

// readGrains asks all sources. If one fails, the grains stay as they are.
func (m *Minion) readGrains(ctx context.Context) error {
	m.mu.Lock()
	m.layers.begun++
	reading := m.layers.begun
	m.mu.Unlock()
	own := m.ownGrains()
	if !m.cfg.GrainSources.NoCore {
		maps.Insert(own, maps.All(CoreGrains(ctx)))
	}
	host, hostErr := payload.Marshal(own)
	configured, configErr := payload.Marshal(m.cfg.Grains)
	supplied, err := m.suppliedGrains(ctx)
	if err = cmp.Or(err, hostErr, configErr); err != nil {
		return fmt.Errorf("grains: %w", err)
	}
	if err := m.changeGrains(ctx, nil); err != nil {
		return err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if g := &m.layers; g.kept < reading {
		g.kept, g.host, g.supplied, g.configured = reading, host, supplied, configured
		m.grains = g.joined()
	}
	return nil
}

func (m *Minion) suppliedGrains(ctx context.Context) (payload.Raw, error) {
	supply := m.cfg.GrainSources.Func
	if supply == nil {
		return nil, nil
	}
	ctx, cancel := context.WithTimeout(ctx, guestTime)
	defer cancel()
	m.mu.Lock()
	running := m.running
	m.mu.Unlock()
	if running != nil {
		defer context.AfterFunc(running, cancel)()
	}
	return visit(ctx, m.grainSource, func(ctx context.Context) (payload.Raw, error) {
		grains, err := supply(ctx)
		if err != nil {
			return nil, err
		}
		return payload.Marshal(grains)
	}, nil)
}

// staticGrains returns those that grains.setval changes.
func (m *Minion) staticGrains() (payload.Raw, error) {
	file := m.cfg.GrainSources.File
	if file == "" {
		m.mu.Lock()
		defer m.mu.Unlock()
		return m.layers.static, nil
	}
	text, err := os.ReadFile(file)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	grains, err := saltyaml.LoadMap(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", file, err)
	}
	return py.Encode(grains)
}

func (m *Minion) saveGrains(static payload.Raw) error {
	file := m.cfg.GrainSources.File
	if file == "" {
		return nil
	}
	var text []byte
	for key, value := range static.Fields() {
		text = fmt.Appendf(text, "%s: %s\n", flowYAML(key), flowYAML(value))
	}
	if _, err := saltyaml.LoadMap(text); err != nil {
		return fmt.Errorf("the grains cannot be written as YAML: %w", err)
	}
	return replaceFile(file, 0o600, func(w io.Writer) error {
		_, err := w.Write(text)
		return err
	})
}

// changeGrains reads the static grains again, and applies change to them if it is set.
func (m *Minion) changeGrains(ctx context.Context, change func(static payload.Raw) payload.Raw) error {
	if m.changing.Enter(ctx) != nil {
		return context.Cause(ctx)
	}
	defer m.changing.Leave()
	static, err := m.staticGrains()
	if err == nil && change != nil {
		static = change(static)
		err = m.saveGrains(static)
	}
	if err != nil {
		return fmt.Errorf("grains: %w", err)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.layers.static = static
	m.grains = m.layers.joined()
	return nil
}
