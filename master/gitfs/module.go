package gitfs

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/saltwire/saltwire/config"
	"github.com/saltwire/saltwire/internal/logs"
	"github.com/saltwire/saltwire/internal/periodic"
	"github.com/saltwire/saltwire/master"
	"github.com/saltwire/saltwire/master/fileserver"
	"github.com/saltwire/saltwire/master/pillar"
	"github.com/saltwire/saltwire/retry"
)

// Config has the module's settings. The remotes of Salt's options come before these.
type Config struct {
	// Files are served under salt://. The first that has a file wins, after the master's own Files or, with FilesFirst, before them.
	Files      []Remote
	FilesFirst bool
	// Pillar are merged in this order over the master's own Pillar, which must be nil or a [*pillar.Tree].
	Pillar []Remote
	// KnownHosts are the files with the keys of SSH servers. The default is those that ssh reads.
	KnownHosts []string
	// Retry paces the fetches of a remote until the first has succeeded.
	Retry retry.Policy
}

// LogValue hides the remotes' secrets from log/slog.
func (c Config) LogValue() slog.Value {
	return slog.StringValue(fmt.Sprint("files ", c.Files, ", pillar ", c.Pillar))
}

// Module returns the module for [master.LoadConfig].
func Module() master.Module { return Config{}.Module() }

// Module returns a module with these settings.
func (c Config) Module() master.Module { return &module{cfg: c, repos: map[string]*repo{}} }

type module struct {
	cfg           Config
	log           *slog.Logger
	files, pillar []*remote
	repos         map[string]*repo // by the name of their folder
	checkouts     *checkouts
	temporary     string
}

func (g *module) Configure(options *config.Section, cfg *master.Config) error {
	g.log = logs.Limited(cfg.Logger)
	g.checkouts = newCheckouts(g.log)
	g.cfg.KnownHosts = options.Sub("saltwire").Strings("git_known_hosts", g.cfg.KnownHosts...)
	return errors.Join(g.configureFiles(options, cfg), g.configurePillar(options, cfg))
}

func (g *module) configureFiles(options *config.Section, cfg *master.Config) (err error) {
	var listed []Remote
	order, first := backends(options.Strings("fileserver_backend")), g.cfg.FilesFirst
	if slices.Contains(order, "gitfs") && !options.Ignored("fileserver_backend") {
		if !slices.ContainsFunc(order, func(name string) bool { return name != "gitfs" && name != "roots" }) {
			options.Claim("fileserver_backend")
		}
		if !slices.Contains(order, "roots") {
			cfg.Files = nil
		}
		listed, first = loadRemotes(options, "gitfs_remotes", "gitfs", options.Raw("gitfs_remotes")), order[0] == "gitfs"
	}
	if g.files, err = g.add("files", slices.Concat(listed, g.cfg.Files)); err != nil || len(g.files) == 0 {
		return err
	}
	switch source := newFiles(g.files, cmp.Or(cfg.Stores.HashType, "sha256"), g.log); {
	case cfg.Files == nil:
		cfg.Files = source
	case first:
		cfg.Files = fileserver.Layer(source, cfg.Files)
	default:
		cfg.Files = fileserver.Layer(cfg.Files, source)
	}
	return nil
}

func (g *module) configurePillar(options *config.Section, cfg *master.Config) (err error) {
	var entries [][]Remote
	if options.Claim("ext_pillar"); !options.Ignored("ext_pillar") && !slices.Contains(options.Strings("exclude_ext_pillar"), "git") {
		for source := range options.Raw("ext_pillar").Items() {
			if list := source.Get("git"); list != nil {
				entries = append(entries, loadRemotes(options, "ext_pillar", "git_pillar", list))
			}
		}
	}
	if len(g.cfg.Pillar) > 0 {
		entries = append(entries, g.cfg.Pillar)
	}
	if len(entries) > 0 && cfg.Pillar == nil {
		if cfg.Pillar, err = pillar.NewTree(pillar.Config{Nodegroups: cfg.Nodegroups, Logger: cfg.Logger}); err != nil {
			return err
		}
	}
	for _, entry := range entries {
		tree, isTree := cfg.Pillar.(*pillar.Tree)
		if !isTree {
			return errors.New("a pillar from git needs the master's Pillar to be nil or a *pillar.Tree; name this module before one that wraps it")
		}
		remotes, bad := g.add("pillar", entry)
		g.pillar, err = append(g.pillar, remotes...), errors.Join(err, bad)
		tree.AddGit(g.checkouts.of(remotes))
	}
	return err
}

// add gives remotes that fetch the same things one repository.
func (g *module) add(role string, list []Remote) (remotes []*remote, err error) {
	for _, c := range list {
		r, bad := newRemote(c)
		if err = errors.Join(err, bad); bad != nil {
			continue
		}
		name := fmt.Sprintf("%s-%.12x", role, sha256.Sum256(fmt.Append(nil, redact(r.URL), r.RefSpecs)))
		if g.repos[name] == nil {
			g.repos[name] = newRepo(r, g.cfg.KnownHosts, g.log)
		}
		if r.repo = g.repos[name]; r.repo.interval < 0 || r.Interval > 0 && r.Interval < r.repo.interval {
			r.repo.interval = r.Interval
		}
		remotes = append(remotes, r)
	}
	return remotes, err
}

func (g *module) Attach(m *master.Master) (err error) {
	master.HandleRunner(m, "fileserver.update", g.updateFiles)
	master.HandleRunner(m, "git_pillar.update", g.updatePillar)
	if len(g.repos) == 0 {
		return nil
	}
	cfg := m.Config()
	if cfg.CacheDir == "" {
		if g.temporary, err = os.MkdirTemp("", "saltwire-git-"); err != nil {
			return err
		}
	}
	dir, err := filepath.Abs(filepath.Join(cmp.Or(cfg.CacheDir, g.temporary), "saltwire", "git"))
	if err = cmp.Or(err, os.MkdirAll(dir, 0o700)); err != nil {
		return err
	}
	for name, r := range g.repos {
		r.open(filepath.Join(dir, name), cfg.Stores.HashType)
	}
	g.checkouts.dir = filepath.Join(dir, "checkouts") // which are made afresh, as a power cut may have damaged them
	return keepOnly(dir, slices.Collect(maps.Keys(g.repos))...)
}

func keepOnly(dir string, names ...string) error {
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		if !slices.Contains(names, entry.Name()) {
			err = errors.Join(err, os.RemoveAll(filepath.Join(dir, entry.Name())))
		}
	}
	return err
}

func (g *module) Run(ctx context.Context, _ *master.Master) error {
	if len(g.repos) == 0 {
		return nil
	}
	var group sync.WaitGroup
	defer group.Wait()
	for _, r := range g.repos {
		group.Go(func() { r.follow(ctx, g.cfg.Retry) })
	}
	periodic.Every(ctx, time.Minute, func() {
		g.checkouts.sweep(ctx)
		for _, r := range g.repos {
			r.objects.rest()
		}
	})
	return nil
}

func (g *module) Close() error {
	for _, r := range g.repos {
		r.objects.rest()
	}
	return os.RemoveAll(g.temporary)
}
