package minion

import (
	"context"
	"io"
	"io/fs"

	"github.com/saltwire/saltwire/event"
	"github.com/saltwire/saltwire/minion/internal/grains"
	"github.com/saltwire/saltwire/payload"
)

// Grains returns the minion's grains, a map.
func (m *Minion) Grains() payload.Raw { return m.parts.Grains.All() }

// CoreGrains returns facts about the host under Salt's names: its system, kernel,
// names, addresses, processors and memory. What cannot be found out is left out.
// Many minions in one process can share one result through [Config.Grains].
func CoreGrains(ctx context.Context) map[string]any { return grains.Core(ctx) }

// Pillar returns the pillar as it was last loaded, or nil before that. One with errors, which
// has the key _errors, never replaces a whole one. Each master has its own: in a function
// it is that of the job's master, elsewhere of the last to connect.
func (m *Minion) Pillar(ctx context.Context) payload.Raw { return m.parts.Pillars.Get(ctx) }

// PillarChanged returns a channel that is closed when [Minion.Pillar] may next give another result. Take it before you read the pillar.
func (m *Minion) PillarChanged() <-chan struct{} { return m.parts.Pillars.Changed() }

// Bus returns the minion's own event bus, on which its modules and the programs of its host talk. Nothing on it
// goes to a master by itself. Package minion/bus puts it on Salt's sockets.
func (m *Minion) Bus() *event.Bus {
	if m.bus.Load() == nil {
		m.bus.CompareAndSwap(nil, event.NewBus(event.BusConfig{}))
	}
	return m.bus.Load()
}

// Refresh reads the grains again, reports them to each connected master, and loads its pillar.
// After an error the last pillar stays in use. If a master did not answer, the minion goes on asking it.
func (m *Minion) Refresh(ctx context.Context) error {
	if err := m.parts.Grains.Read(ctx); err != nil {
		return err
	}
	return m.parts.Pillars.Refresh(ctx, true)
}

// Fetch writes a file of the master to w. The URL is like "salt://app/a.conf", and
// may end in "?saltenv=dev". A missing file is [fs.ErrNotExist].
//
// The content is checked against the master's hash at the end, so after an error
// discard what was written. [Minion.Download] does that for a file on disk.
func (m *Minion) Fetch(ctx context.Context, url string, w io.Writer) error {
	return m.parts.Files.Fetch(ctx, url, w)
}

// Download is [Minion.Fetch] into a file, which it replaces only by a whole and
// verified copy. The file keeps its mode and owner, but not its other names; a new one is private.
func (m *Minion) Download(ctx context.Context, url, dest string) error {
	return m.parts.Files.Download(ctx, url, dest)
}

// FS returns the master's files in one environment, by default [Config].SaltEnv: "app/a.conf"
// is salt://app/a.conf. Nothing is cached, and each operation asks the master under ctx.
// A file whose content does not match the master's hash ends in [ErrHashMismatch], not in io.EOF.
func (m *Minion) FS(ctx context.Context, saltenv string) fs.FS { return m.parts.Files.FS(ctx, saltenv) }
