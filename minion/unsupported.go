package minion

import (
	"context"
	"slices"

	"github.com/saltwire/saltwire/internal/saltconfig"
	"github.com/saltwire/saltwire/internal/uplink"
	"github.com/saltwire/saltwire/payload"
)

// unsupportedGrain lists what the pillars and the grains ask for in vain.
const unsupportedGrain = "saltwire_unsupported"

// unsupportedIn returns the reason for each option in a pillar or the grains that Salt obeys and we cannot.
func (m *Minion) unsupportedIn(pillar, grains payload.Raw) payload.Raw {
	var found payload.Builder
	for _, name := range []string{"schedule", "beacons", "resources"} {
		value := pillar.Get(name)
		if name == "beacons" {
			value = overlay(value, pillar.Get("master").Get(name))
		}
		if value.Kind() != payload.KindMap || !value.Truthy() || slices.Contains(m.cfg.file.ignored, name) {
			continue
		}
		if option, _ := saltconfig.Find(saltconfig.Options(saltconfig.Minion), name); option.InUse(value) {
			found.Text("pillar:"+name, option.Why)
		}
	}
	for _, name := range []string{blacklist, whitelist} {
		const why = "it is not a list of texts, so no command is permitted"
		if !areGlobs(grains.Get(name)) {
			found.Text("grains:"+name, why)
		}
		if !areGlobs(overlay(pillar.Get("master"), pillar).Get(name)) {
			found.Text("pillar:"+name, why)
		}
	}
	return found.Build()
}

// reportUnsupported tells the log and a master of such options when they appear, and keeps their grain.
func (m *Minion) reportUnsupported(ctx context.Context, l *uplink.Link) {
	m.mu.Lock()
	p := m.pillars[l]
	found := m.unsupportedIn(p.data, m.grains)
	known, s := m.layers.unsupported.Get(unsupportedGrain).Strings(), m.sessions[l]
	p.unsupported = found
	var all []payload.Raw
	for _, l := range m.links {
		all = append(all, m.pillars[l].unsupported)
	}
	if names := keys(overlay(all...)); !slices.Equal(names.Strings(), known) {
		if m.layers.unsupported = nil; names.Truthy() {
			m.layers.unsupported = new(payload.Builder).Raw(unsupportedGrain, names).Build()
		}
		m.grains = m.layers.joined()
	}
	news := found.Truthy() && !sameValue(found, m.reported[l])
	m.reported[l] = found
	m.mu.Unlock()
	for key, value := range found.Fields() {
		if name, _ := key.Text(); !slices.Contains(known, name) {
			why, _ := value.Text()
			m.log.WarnContext(ctx, "an option is not obeyed", "option", name, "reason", why)
		}
	}
	if !news {
		return
	}
	m.work.run(func() {
		if _, err := l.Ask(s.ctx, "_minion_event", uplink.Event("salt/minion/"+m.cfg.ID+"/unsupported", found)); err != nil {
			m.mu.Lock()
			defer m.mu.Unlock()
			delete(m.reported, l) // so that the next pillar brings another attempt
		}
	})
}
