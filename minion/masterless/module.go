package masterless

import (
	"cmp"
	"context"
	"errors"
	"io"
	"slices"

	"github.com/saltwire/saltwire/config"
	"github.com/saltwire/saltwire/crypt"
	"github.com/saltwire/saltwire/internal/private"
	"github.com/saltwire/saltwire/internal/saltconfig/services"
	"github.com/saltwire/saltwire/master/fileserver"
	"github.com/saltwire/saltwire/master/pillar"
	"github.com/saltwire/saltwire/minion"
)

// Module returns the module for one minion whose configuration may say "file_client: local". It then serves
// the folders of file_roots and pillar_roots. Under any other configuration it does nothing.
func Module() minion.Module { return new(module) }

// From returns the module for one minion that has these files and this pillar, whatever its configuration says.
// The pillar may be nil. The minion's Config needs no more than an ID.
func From(files fileserver.Source, data pillar.Source) minion.Module {
	return &module{files: files, pillar: data, given: true}
}

// Is reports whether a minion does without a master.
func Is(m *minion.Minion) bool { return private.Open(m).Masters.Local != nil }

type module struct {
	id     string
	files  fileserver.Source
	pillar pillar.Source
	// given says that the two are the caller's.
	given bool
	// envs are those of file_roots, in their order.
	envs []string
}

func (m *module) Configure(options *config.Section, cfg *minion.Config) error {
	if m.given && m.files == nil {
		return errors.New("masterless.From needs files")
	} else if m.given {
		options.Claim("file_client")
		// A minion has a key and a link, even if it never uses them.
		if cfg.Masters == nil {
			cfg.Masters = []string{"localhost"}
		}
		if cfg.Key == nil && cfg.Dir+cfg.PKIDir == "" {
			cfg.Ephemeral, cfg.Suite = true, crypt.Suite{Key: crypt.Ed25519}
		}
		return nil
	} else if options.String("file_client", "") != "local" || options.Ignored("file_client") {
		return nil
	}
	options.Claim("file_client")
	for _, name := range []string{"use_master_when_local", "ext_pillar", "master_tops"} {
		if options.Raw(name).Truthy() {
			options.Refuse(name, "a minion without a master has only file_roots and pillar_roots")
		}
	}
	if slices.ContainsFunc(options.Strings("fileserver_backend"), func(name string) bool { return name != "roots" }) {
		options.Refuse("fileserver_backend", "a minion without a master has only file_roots")
	}
	c := private.Open(options)
	roots, pillars := services.Files(c), services.Pillar(c)
	roots.Logger, pillars.Logger, m.envs = cfg.Logger, cfg.Logger, options.Sub("file_roots").Names()
	files, filesErr := fileserver.NewTree(roots)
	data, err := pillar.NewTree(pillars)
	if err = cmp.Or(err, filesErr); err == nil {
		m.files, m.pillar = files, data
	}
	return err
}

// Attach loads the pillar, so that functions have it without Run. One with errors fails only what needs it.
func (m *module) Attach(to *minion.Minion) error {
	if m.files == nil {
		return nil
	}
	parts := private.Open(to)
	m.id, parts.Masters.Local = parts.ID, m.answer
	if err := parts.Pillars.Refresh(context.Background(), false); !errors.Is(err, minion.ErrPillar) {
		return err
	}
	return nil
}

func (*module) Run(context.Context, *minion.Minion) error { return nil }

func (m *module) Close() error {
	if closer, ok := m.pillar.(io.Closer); ok && !m.given {
		return closer.Close()
	}
	return nil
}
