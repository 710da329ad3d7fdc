// Package salthost lets the reactor hand work to the module plugins, without linking it.
package salthost

import (
	"context"

	"github.com/saltwire/saltwire/internal/private"
	"github.com/saltwire/saltwire/master"
	"github.com/saltwire/saltwire/payload"
)

// Call has Salt do one operation of plugins' worker.py.
type Call func(ctx context.Context, op string, request *payload.Builder) (payload.Raw, error)

// Door is embedded by the module that has Salt.
type Door = private.Door[Call]

// Of returns nil if the master has no such module.
func Of(m *master.Master) Call {
	for _, module := range m.Config().Modules {
		if call, ok := private.Find[Call](module); ok {
			return call
		}
	}
	return nil
}
