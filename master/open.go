package master

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"slices"

	"github.com/saltwire/saltwire/auth"
	"github.com/saltwire/saltwire/auth/eauth"
	"github.com/saltwire/saltwire/crypt"
	"github.com/saltwire/saltwire/internal/guest"
	"github.com/saltwire/saltwire/master/internal/fleet"
	"github.com/saltwire/saltwire/master/internal/guard"
	"github.com/saltwire/saltwire/master/internal/jobcache"
	"github.com/saltwire/saltwire/master/internal/presence"
	"github.com/saltwire/saltwire/master/store"
)

// openStores gives each store that the caller left out its default.
func (m *Master) openStores() error {
	cfg, s := &m.cfg, &m.cfg.Stores
	if s.Layout == 0 && cfg.CacheDir != "" {
		s.Layout, _ = store.DetectLayout(cfg.PKIDir, cfg.CacheDir)
	}
	if s.Keys == nil && cfg.PKIDir != "" {
		keys, err := auth.OpenDiskKeys(cfg.PKIDir)
		if err != nil {
			return err
		}
		s.Keys, m.closers = keys, append(m.closers, keys)
	}
	g := guard.Guards{Host: m.host, Limit: cfg.Timeouts.Call}
	if _, onDisk := s.Jobs.(*store.DiskJobs); s.Jobs != nil && !onDisk && cfg.CacheDir != "" && cfg.Peers == nil && !s.NoReturns {
		local, err := store.NewDiskJobs(cfg.CacheDir, s.HashType)
		if err != nil {
			return err
		}
		m.local = g.Jobs(local)
	}
	if cfg.CacheDir != "" {
		if err := cfg.openCache(); err != nil {
			return err
		}
	}
	if s.Keys == nil {
		s.Keys = new(auth.MemoryKeys)
	}
	if s.Jobs == nil {
		s.Jobs = store.NewMemoryJobs(0)
	}
	if s.Minions == nil {
		s.Minions = new(store.MemoryMinions)
	}
	if s.Generations == nil {
		s.Generations = new(auth.MemoryGenerations)
	}
	if cfg.Operators.Tokens == nil {
		cfg.Operators.Tokens = new(eauth.MemoryTokens)
	}
	if disk, ok := s.Jobs.(*store.DiskJobs); ok && s.EndTimes {
		disk.EndTimes = true
	}
	if timed, ok := s.Jobs.(interface{ EndTime(jid string) string }); ok && s.EndTimes {
		m.endTime = timed.EndTime
	}
	wrapsReturns := func(w Middleware) bool { return w.Request != nil || w.Return != nil }
	if cfg.Hooks.OnReturn == nil && !slices.ContainsFunc(cfg.Middleware, wrapsReturns) && cfg.Peers == nil { // so a return waits for nothing but its store
		m.intake = guard.ReturnsAtOnce(s.Jobs)
	}
	s.Keys, s.Generations, s.Jobs, s.Minions = g.Keys(s.Keys), g.Generations(s.Generations), g.Jobs(s.Jobs), g.Minions(s.Minions)
	cfg.Operators.Tokens = g.Tokens(cfg.Operators.Tokens)
	m.jobs, m.fleet = jobcache.New(s.Jobs, s.NoReturns), &fleet.Source{Keys: s.Keys, Log: m.log}
	if !s.NoMinionData {
		m.fleet.Data = s.Minions
	}
	return nil
}

func (c *Config) openCache() (err error) {
	s := &c.Stores
	// Salt 3008's salt-run needs this folder. Users in publisher_acl need to reach their key files.
	if err := os.MkdirAll(filepath.Join(c.CacheDir, "proc"), 0o755); err != nil {
		return err
	}
	if s.Generations == nil {
		if s.Generations, err = auth.OpenDiskGenerations(filepath.Join(c.CacheDir, "saltwire", "generation")); err != nil {
			return err
		}
	}
	if s.Jobs == nil {
		if s.Jobs, err = store.NewDiskJobs(c.CacheDir, s.HashType); err != nil {
			return err
		}
	}
	if s.Minions == nil {
		s.Minions = store.NewDiskMinions(c.CacheDir, s.Layout)
	}
	c.Operators.KeyDir = cmp.Or(c.Operators.KeyDir, c.CacheDir)
	if c.Operators.Tokens == nil {
		c.Operators.Tokens = eauth.DiskTokens{Dir: filepath.Join(c.CacheDir, "tokens"), Layout3006: s.Layout == store.Layout3006}
	}
	return nil
}

func (m *Master) openAuthorities() (err error) {
	cfg := &m.cfg
	key, err := cfg.loadKey()
	if err != nil {
		return err
	}
	if cfg.Signing.KeyFile != "" {
		if cfg.Auth.SigningKey, err = auth.LoadKeyPair(cfg.Signing.KeyFile, cfg.Suite, cfg.Signing.KeyPassphrase); err != nil {
			return err
		}
	}
	if decide := cfg.Auth.Decide; decide != nil {
		lane := m.host.Lane("Auth.Decide", 256, cfg.Timeouts.Call)
		cfg.Auth.Decide = func(ctx context.Context, who auth.Applicant) auth.KeyState {
			verdict, err := guest.Call(ctx, lane, func(ctx context.Context) (auth.KeyState, error) { return decide(ctx, who), nil })
			if err != nil && ctx.Err() == nil {
				m.log.ErrorContext(ctx, "a key stays pending", "minion", who.ID, "error", err)
			}
			return verdict
		}
	}
	m.authority, err = auth.NewAuthority(auth.AuthorityConfig{
		Key: key, Suite: cfg.Suite, Policy: cfg.Auth, Keys: cfg.Stores.Keys, Generations: cfg.Stores.Generations,
		Full: func(id string) bool { return m.presence.Full(id) }, OnSignIn: m.signedIn, OnKeyChange: m.keyChanged, OnRotate: m.rotated,
	})
	if err != nil {
		return err
	}
	cfg.Operators.Logger = cmp.Or(cfg.Operators.Logger, cfg.Logger)
	cfg.Operators.CheckTimeout = cmp.Or(cfg.Operators.CheckTimeout, cfg.Timeouts.Call)
	first, err := newRules(cfg.Operators, cfg.Minions, cfg.Nodegroups, eauth.NewAuthority)
	m.rules.Store(first)
	return err
}

func (m *Master) openPresence() error {
	cfg := &m.cfg
	m.presence = presence.New(presence.Config{
		Anonymous: slices.ContainsFunc(cfg.Endpoints, func(e Endpoint) bool { return !e.Protocol.Traits().Hello }), Shared: cfg.Peers != nil,
		Events: cfg.Presence.Events, Interval: cfg.Presence.Interval, Max: cfg.Minions.Max,
		Master: m, Send: m.publisher.Publish, NewJID: m.newJID, User: m.rules.Load().operators.Owner().User, Fleet: m.fleet, Jobs: m.jobs, Log: m.log,
	})
	return nil
}

func (c *Config) loadKey() (*crypt.PrivateKey, error) {
	switch {
	case c.Key != nil:
		return c.Key, nil
	case c.PKIDir == "":
		return crypt.GenerateKey(c.Suite)
	}
	return auth.LoadKeyPair(filepath.Join(c.PKIDir, "master.pem"), c.Suite, c.Passphrase)
}
