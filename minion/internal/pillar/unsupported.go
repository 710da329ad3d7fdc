package pillar

import (
	"context"
	"maps"
	"slices"

	"github.com/saltwire/saltwire/channel/message"
	"github.com/saltwire/saltwire/internal/saltconfig"
	"github.com/saltwire/saltwire/internal/uplink"
	"github.com/saltwire/saltwire/minion/internal/values"
	"github.com/saltwire/saltwire/payload"
)

// unsupportedGrain lists what the pillars and the grains ask for in vain.
const unsupportedGrain = "saltwire_unsupported"

// unsupportedIn returns the reason for each option in a pillar or the grains that Salt obeys and we cannot.
func (s *Store) unsupportedIn(pillar, grains payload.Raw) payload.Raw {
	var found payload.Builder
	for _, name := range []string{"schedule", "beacons", "resources"} {
		value := pillar.Get(name)
		if name == "beacons" {
			value = values.Overlay(value, pillar.Get("master").Get(name))
		}
		if value.Kind() != payload.KindMap || !value.Truthy() || slices.Contains(s.Excused, name) {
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
		if !areGlobs(values.Overlay(pillar.Get("master"), pillar).Get(name)) {
			found.Text("pillar:"+name, why)
		}
	}
	for _, module := range slices.Sorted(maps.Keys(s.objections)) {
		found.Copy(s.objections[module])
	}
	return found.Build()
}

// Object replaces a module's map of the entries that it cannot obey, each with the reason. They are reported like unsupported options.
func (s *Store) Object(ctx context.Context, module string, reasons payload.Raw) {
	s.mu.Lock()
	same := sameValue(values.Overlay(s.objections[module]), reasons)
	if s.objections == nil {
		s.objections = map[string]payload.Raw{}
	}
	s.objections[module] = reasons
	if s.mu.Unlock(); !same {
		for _, l := range s.Masters.All() {
			s.reportUnsupported(ctx, l)
		}
	}
}

// reportUnsupported tells the log and a master of such options when they appear, and keeps their grain.
func (s *Store) reportUnsupported(ctx context.Context, l *uplink.Link) {
	s.mu.Lock()
	p := s.pillars[l]
	found := s.unsupportedIn(p.data, s.Grains.All())
	known, state := s.noted, s.links[l]
	p.unsupported = found
	var all []payload.Raw
	for _, l := range s.Masters.Links {
		all = append(all, s.pillars[l].unsupported)
	}
	if names := values.Keys(values.Overlay(all...)); !slices.Equal(names.Strings(), known) {
		var note payload.Builder
		if s.noted = names.Strings(); names.Truthy() {
			note.Raw(unsupportedGrain, names)
		}
		s.Grains.Note(note.Build())
	}
	session := s.Masters.Session(l)
	news := session != nil && found.Truthy() && !sameValue(found, state.reported)
	if session != nil { // else it is told with its first pillar
		state.reported = found
	}
	s.mu.Unlock()
	for key, value := range found.Fields() {
		if name, _ := key.Text(); !slices.Contains(known, name) {
			why, _ := value.Text()
			s.Host.Log.WarnContext(ctx, "an option is not obeyed", "option", name, "reason", why)
		}
	}
	if !news {
		return
	}
	s.Host.Crew.Go(func() {
		if _, err := uplink.Ask(session, l, message.Event{Tag: "salt/minion/" + s.ID + "/unsupported", Data: found}); err != nil {
			s.mu.Lock()
			defer s.mu.Unlock()
			state.reported = nil // so that the next pillar brings another attempt
		}
	})
}
