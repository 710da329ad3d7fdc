package minion

import (
	"context"
	"fmt"

	"github.com/saltwire/saltwire/channel"
	"github.com/saltwire/saltwire/payload"
)

// Call sends a command that the master serves with master.Handle. It tries again
// only while the command cannot have run.
func Call[Out any](ctx context.Context, m *Minion, cmd string, in any) (out Out, err error) {
	l, err := m.master(ctx)
	if err != nil {
		return out, err
	}
	return channel.Call[Out](ctx, l.Client, cmd, in)
}

// ask sends a command that is harmless to repeat.
func (m *Minion) ask(ctx context.Context, cmd string, fields *payload.Builder) (payload.Raw, error) {
	l, err := m.master(ctx)
	if err != nil {
		return nil, err
	}
	return l.Ask(ctx, cmd, fields)
}

// askFor is ask for a command whose reply is a list or a map.
func (m *Minion) askFor(ctx context.Context, kind payload.Kind, cmd string, fields *payload.Builder) (payload.Raw, error) {
	reply, err := m.ask(ctx, cmd, fields)
	if err == nil && reply.Kind() != kind {
		return nil, failedOnMaster(cmd, reply)
	}
	return reply, err
}

// failedOnMaster is for a reply of the wrong kind. Salt's master answers with an empty text where its handler raises.
func failedOnMaster(cmd string, reply payload.Raw) error {
	return fmt.Errorf("the master answered %s with %.200s (see its log)", cmd, reply)
}

// tell sends a command that must not take effect twice.
func (m *Minion) tell(ctx context.Context, cmd string, fields *payload.Builder) (payload.Raw, error) {
	l, err := m.master(ctx)
	if err != nil {
		return nil, err
	}
	return l.Tell(ctx, cmd, fields)
}
