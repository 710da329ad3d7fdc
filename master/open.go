package master

import (
	"cmp"
	"os"
	"path/filepath"

	"github.com/saltwire/saltwire/auth"
	"github.com/saltwire/saltwire/auth/eauth"
	"github.com/saltwire/saltwire/crypt"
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
	if cfg.CacheDir != "" {
		if err := m.openCache(); err != nil {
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
	m.jobs = newJobCache(s.Jobs, s.NoReturns)
	return nil
}

func (m *Master) openCache() (err error) {
	cfg, s := &m.cfg, &m.cfg.Stores
	// Salt 3008's salt-run needs this folder. Users in publisher_acl need to reach their key files.
	if err := os.MkdirAll(filepath.Join(cfg.CacheDir, "proc"), 0o755); err != nil {
		return err
	}
	if s.Generations == nil {
		if s.Generations, err = auth.OpenDiskGenerations(filepath.Join(cfg.CacheDir, "saltwire", "generation")); err != nil {
			return err
		}
	}
	if s.Jobs == nil {
		if s.Jobs, err = store.NewDiskJobs(cfg.CacheDir, s.HashType); err != nil {
			return err
		}
	}
	if s.Minions == nil {
		s.Minions = store.NewDiskMinions(cfg.CacheDir, s.Layout)
	}
	cfg.Operators.KeyDir = cmp.Or(cfg.Operators.KeyDir, cfg.CacheDir)
	if cfg.Operators.Tokens == nil {
		cfg.Operators.Tokens = eauth.DiskTokens{Dir: filepath.Join(cfg.CacheDir, "tokens"), Layout3006: s.Layout == store.Layout3006}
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
	m.authority, err = auth.NewAuthority(auth.AuthorityConfig{
		Key: key, Suite: cfg.Suite, Policy: cfg.Auth, Keys: cfg.Stores.Keys, Generations: cfg.Stores.Generations,
		Full: m.full, OnSignIn: m.signedIn, OnKeyChange: m.keyChanged, OnRotate: m.rotated,
	})
	if err != nil {
		return err
	}
	cfg.Operators.Logger = cmp.Or(cfg.Operators.Logger, cfg.Logger)
	m.operators, err = eauth.NewAuthority(cfg.Operators)
	return err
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
