package master

import (
	"context"
	"errors"

	"github.com/saltwire/saltwire/auth"
	"github.com/saltwire/saltwire/channel"
	"github.com/saltwire/saltwire/master/pillar"
	"github.com/saltwire/saltwire/payload"
)

// minionRoutes are all the commands of Salt's minions and syndics.
func (m *Master) minionRoutes() map[string]channel.Route {
	always := func(*channel.Request) bool { return true }
	// Minions of protocol 2 prove nothing when they read files.
	read := func(h channel.Handler) channel.Route {
		return channel.Route{Handler: h, Harmless: always, Tokenless: true}
	}
	constant := func(reply payload.Raw) channel.Route {
		return read(func(context.Context, *channel.Request) (payload.Raw, error) { return reply, nil })
	}
	return map[string]channel.Route{
		"_return":             {Handler: m.serveReturn, Harmless: isStoredOnce, Signed: true, Paced: true, Tokenless: true},
		"_syndic_return":      {Handler: m.serveSyndicReturn, Tokenless: true},
		"_minion_event":       {Handler: m.serveEvent},
		"_pillar":             {Handler: m.servePillar, Harmless: always, Private: true, Tokenless: true},
		"_master_opts":        read(m.serveStateOptions),
		"_master_tops":        constant(emptyMap()),
		"_register_resources": constant(payload.Bool(true)),

		"_file_envs":           read(m.serveEnvs),
		"_file_hash":           read(m.serveHash),
		"_file_find":           read(m.serveFind),
		"_file_hash_and_stat":  read(m.serveHashAndStat),
		"_serve_file":          read(m.serveChunk),
		"_file_list":           read(m.serveList),
		"_dir_list":            read(m.serveList),
		"_file_list_emptydirs": read(m.serveList),
		"_symlink_list":        read(m.serveList),
		"_file_recv":           {Handler: m.serveUpload},

		"_mine":        {Handler: m.serveMineChange},
		"_mine_delete": {Handler: m.serveMineChange},
		"_mine_flush":  {Handler: m.serveMineChange},
		"_mine_get":    {Handler: m.serveMineGet, Harmless: always},

		"minion_pub":    {Handler: m.servePeerPublish},
		"pub_ret":       {Handler: m.servePeerReturns, Harmless: always},
		"minion_runner": {Handler: m.servePeerRunner},
		"revoke_auth":   {Handler: m.serveRevoke},
	}
}

func (m *Master) servePillar(ctx context.Context, r *channel.Request) (payload.Raw, error) {
	if r.Load.Get("ext").Truthy() {
		m.log.WarnContext(ctx, "a minion may not choose an external pillar", "minion", r.Minion)
		return pillar.Failed(), nil
	}
	if err := m.compiling.Enter(ctx); err != nil {
		return nil, err
	}
	defer m.compiling.Leave()
	request, data := pillar.ParseRequest(r.Minion, r.Load), emptyMap()
	if m.cfg.Pillar != nil {
		var err error
		if data, err = m.cfg.Pillar.Pillar(ctx, request); ctx.Err() != nil {
			return nil, ctx.Err()
		} else if err != nil {
			m.log.ErrorContext(ctx, "cannot make a pillar", "minion", r.Minion, "error", err)
			data = pillar.Failed()
		}
	} else if request.Override.Kind() == payload.KindMap {
		data = request.Override
	}
	if m.cfg.Stores.NoMinionData {
		return data, nil
	}
	// Targets are matched against the pillar that the minion goes on to hold, not one made for a single call.
	kept := data
	if snapshot := r.Load.Get("snapshot"); request.Override.Truthy() || snapshot != nil && !snapshot.Truthy() {
		kept = nil
	}
	if err := m.cfg.Stores.Minions.SaveData(ctx, r.Minion, request.Grains, kept); err != nil {
		return nil, err
	}
	if !m.cfg.Events.NoRefresh {
		m.fire(ctx, "minion/refresh/"+r.Minion, new(payload.Builder).Text("Minion data cache refresh", r.Minion).Build())
	}
	return data, nil
}

func (m *Master) serveRevoke(ctx context.Context, r *channel.Request) (payload.Raw, error) {
	if m.cfg.Minions.NoRevoke {
		m.log.WarnContext(ctx, "a minion may not delete its key (see allow_minion_key_revoke)", "minion", r.Minion)
		return payload.Bool(false), nil
	}
	if r.Load.Get("preserve_minion_cache").Truthy() {
		ctx = context.WithValue(ctx, preserveData{}, true)
	}
	if err := m.Keys().Delete(ctx, r.Minion); err != nil && !errors.Is(err, auth.ErrNoKey) {
		return nil, err
	}
	return payload.Bool(true), nil
}
