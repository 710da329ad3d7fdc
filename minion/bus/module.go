package bus

import (
	"cmp"
	"context"
	"errors"
	"path/filepath"
	"strings"
	"sync"

	"github.com/saltwire/saltwire/channel/message"
	"github.com/saltwire/saltwire/config"
	"github.com/saltwire/saltwire/event"
	"github.com/saltwire/saltwire/internal/private"
	"github.com/saltwire/saltwire/internal/saltconfig/links"
	"github.com/saltwire/saltwire/minion"
	"github.com/saltwire/saltwire/minion/internal/builtin"
	"github.com/saltwire/saltwire/minion/internal/function"
	"github.com/saltwire/saltwire/minion/internal/manage"
	"github.com/saltwire/saltwire/minion/internal/values"
	"github.com/saltwire/saltwire/payload"
)

// Module returns the module for one minion. The sockets are in Salt's sock_dir, or else in the folder sock of minion.Config.Dir.
// If they cannot be opened, that is logged and the minion works without them.
func Module() minion.Module { return new(module) }

type module struct {
	dir, id, hashType string
	framing           event.Framing
	// tcp says that Salt's programs look for the bus on ports, where it is not.
	tcp bool

	parts *builtin.Parts
}

func (b *module) Configure(options *config.Section, cfg *minion.Config) error {
	c := private.Open(options)
	if b.dir = c.SockDir(); !filepath.IsAbs(c.File()) {
		if b.dir = filepath.Join(cfg.Dir, "sock"); cfg.Dir == "" {
			return errors.New("the sockets need a folder: set Config.Dir")
		}
	}
	b.id, b.hashType, b.framing = options.String("hash_id", ""), c.HashType(), links.Framing(c)
	b.tcp = strings.EqualFold(options.String("ipc_mode", ""), "tcp")
	return nil
}

func (b *module) Attach(m *minion.Minion) error {
	if b.parts != nil {
		return errors.New("it serves another minion already")
	}
	type fireArgs struct {
		Data payload.Raw `salt:"required"`
		Tag  string      `salt:"required"`
	}
	b.parts = private.Open(m)
	b.parts.Functions.Add(function.Ours(function.Table{
		"event.fire": function.Define("Fires an event on the minion's own bus.", func(_ any, ctx context.Context, a fireArgs) (bool, error) {
			if a.Data.Kind() != payload.KindMap {
				return false, function.Decline("data", "want a map")
			}
			return true, m.Bus().Fire(ctx, event.Event{Tag: a.Tag, Data: a.Data})
		}),
	}), nil)
	return nil
}

func (b *module) Run(ctx context.Context, m *minion.Minion) error {
	var all sync.WaitGroup
	defer all.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	// Each kind of request has a queue of its own, as some wait for a master.
	for _, service := range []struct {
		tags   []string
		answer func(context.Context, event.Event) (string, error)
	}{
		{[]string{"fire_master*", "_salt_error*"}, b.forward},
		{[]string{"_minion_mine*"}, b.changeMine},
		{[]string{"pillar_refresh*", "grains_refresh*", "module_refresh*"}, b.refresh},
	} {
		requests, err := m.Bus().Subscribe(ctx, service.tags...)
		if err != nil {
			return err
		}
		all.Go(func() {
			defer requests.Close()
			manage.Serve(ctx, requests, m.Bus(), b.parts.Host.Log, func(e event.Event) (string, payload.Raw, error) {
				tag, err := service.answer(ctx, e)
				return tag, nil, err
			})
		})
	}
	if err := b.serve(ctx, m); err != nil {
		b.parts.Host.Log.ErrorContext(ctx, "programs on this host cannot reach the minion's event bus", "error", err)
	}
	<-ctx.Done()
	return nil
}

func (b *module) serve(ctx context.Context, m *minion.Minion) error {
	if b.tcp {
		return errors.New("ipc_mode: tcp would open it to every user; remove that option")
	}
	address, err := event.MinionAddress(b.dir, cmp.Or(b.id, m.ID()), b.hashType)
	if err != nil {
		return err
	}
	sockets, err := event.Listen(address, 0)
	if err != nil {
		return err
	}
	server, err := event.NewServer(m.Bus(), event.ServerConfig{Framing: b.framing, Logger: b.parts.Host.Log})
	if err != nil {
		return errors.Join(err, sockets.Close())
	}
	return server.Serve(ctx, sockets)
}

// forward queues an event for the masters.
func (b *module) forward(ctx context.Context, e event.Event) (string, error) {
	q := message.Event{Tag: e.Tag, Data: e.Data}
	if strings.HasPrefix(e.Tag, "fire_master") {
		q = message.Event{}
		if err := message.Decode(e.Data, &q); err != nil || q.Tag == "" && len(q.Batch) == 0 {
			return "", cmp.Or(err, errors.New("it has no tag"))
		}
	}
	if len(q.Batch) > 0 {
		q.Tag, q.Data = "", nil
	} else if q.Batch = nil; !q.Data.Truthy() {
		q.Data = values.Overlay()
	}
	return "", b.parts.Outbox.Post(ctx, q)
}

func (b *module) changeMine(ctx context.Context, e event.Event) (string, error) {
	var send message.MineSend
	var remove message.MineDelete
	switch cmd, _ := e.Data.Get("cmd").Text(); {
	case cmd == send.Command() && message.Decode(e.Data, &send) == nil:
		return "", b.parts.Mine.Change(ctx, send)
	case cmd == remove.Command() && message.Decode(e.Data, &remove) == nil:
		return "", b.parts.Mine.Change(ctx, remove)
	case cmd == message.MineFlush{}.Command():
		return "", b.parts.Mine.Change(ctx, message.MineFlush{})
	}
	return "", errors.New("it is no change of the mine")
}

// refresh reads the grains again for each of its tags, as Salt does, and tells the masters unless only modules are meant.
func (b *module) refresh(ctx context.Context, e event.Event) (reply string, _ error) {
	err := b.parts.Grains.Read(ctx)
	if strings.HasPrefix(e.Tag, "module_refresh") {
		return "mod_refresh_complete", err
	}
	return "pillar_refresh_complete", errors.Join(err, b.parts.Pillars.Refresh(ctx, e.Data.Get("clean_cache").Truthy()))
}
