package state

import (
	"context"
	"fmt"
	"strings"

	"github.com/saltwire/saltwire/config"
	"github.com/saltwire/saltwire/internal/private"
	"github.com/saltwire/saltwire/minion"
	"github.com/saltwire/saltwire/minion/internal/builtin"
	"github.com/saltwire/saltwire/minion/state/internal/engine"
	"github.com/saltwire/saltwire/minion/state/internal/library"
	"github.com/saltwire/saltwire/minion/state/internal/source"
)

// Module returns the module for one minion, with states of your own. One of those may replace a built-in one.
func Module(states ...State) minion.Module { return &module{states: states} }

type module struct {
	states []State
	own    map[string]engine.Definition
	parts  *builtin.Parts
	cache  source.Cache
	turns  turns
}

func (m *module) Configure(options *config.Section, cfg *minion.Config) error {
	m.own = map[string]engine.Definition{}
	for _, s := range m.states {
		if _, doubled := m.own[s.name]; doubled || strings.Count(s.name, ".") != 1 {
			return fmt.Errorf("the state %q is given twice, or its name is not like app.deployed", s.name)
		}
		m.own[s.name] = s.definition
	}
	options.Claim("startup_states")
	cfg.Middleware = append(cfg.Middleware, m.takeTurns)
	return nil
}

func (m *module) Attach(to *minion.Minion) error {
	if m.parts != nil {
		return fmt.Errorf("the module serves the minion %s already", m.parts.ID)
	}
	m.parts = private.Open(to)
	m.parts.Functions.Add(functions(), m)
	return nil
}

func (*module) Run(context.Context, *minion.Minion) error { return nil }

func (m *module) find(name string) (engine.Definition, bool) {
	d, ok := m.own[name]
	if !ok {
		d, ok = library.States()[name]
	}
	return d, ok
}
