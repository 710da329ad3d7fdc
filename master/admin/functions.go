package admin

import (
	"context"
	"errors"
	"slices"

	"github.com/saltwire/saltwire/master"
	"github.com/saltwire/saltwire/master/fileserver"
	"github.com/saltwire/saltwire/payload"
)

// Salt's functions can be asked about one file server. Ours are one whole.
type (
	envsArgs struct{ Backend payload.Raw }
	listArgs struct {
		SaltEnv string `json:"saltenv" default:"base"`
		Backend payload.Raw
	}
)

var errBackend = errors.New("backend: the file servers cannot be asked one by one")

func addFunctions(m *master.Master, options payload.Raw) {
	cfg := m.Config()
	addFleet(m)
	master.HandleRunner(m, "fileserver.envs", func(ctx context.Context, a envsArgs) ([]string, error) {
		if a.Backend.Truthy() {
			return nil, errBackend
		}
		envs, err := cfg.Files.Envs(ctx)
		return slices.Sorted(slices.Values(envs)), err
	})
	for name, pick := range map[string]func(*fileserver.Listing) payload.Raw{
		"file_list":      func(l *fileserver.Listing) payload.Raw { return payload.Texts(l.Files) },
		"dir_list":       func(l *fileserver.Listing) payload.Raw { return payload.Texts(l.Dirs) },
		"empty_dir_list": func(l *fileserver.Listing) payload.Raw { return payload.Texts(l.EmptyDirs) },
		"symlink_list": func(l *fileserver.Listing) payload.Raw {
			var links payload.Builder
			for _, link := range l.Links {
				links.Text(link.Name, link.Target)
			}
			return links.Build()
		},
	} {
		master.HandleRunner(m, "fileserver."+name, func(ctx context.Context, a listArgs) (payload.Raw, error) {
			if a.Backend.Truthy() {
				return nil, errBackend
			}
			listing, err := cfg.Files.List(ctx, a.SaltEnv)
			if err != nil {
				return nil, err
			}
			return pick(listing), nil
		})
	}

	master.HandleRunner(m, "doc.runner", func(context.Context, struct{}) (payload.Raw, error) {
		runners, _ := m.Functions()
		return undescribed(runners), nil
	})
	master.HandleRunner(m, "doc.wheel", func(context.Context, struct{}) (payload.Raw, error) {
		_, wheel := m.Functions()
		return undescribed(wheel), nil
	})
	master.HandleWheel(m, "minions.connected", func(ctx context.Context, _ struct{}) ([]string, error) { return m.Present(ctx) })
	master.HandleWheel(m, "config.values", func(context.Context, struct{}) (payload.Raw, error) {
		return new(payload.Builder).Copy(options, "saltwire", "id", "cachedir", "pki_dir", "sock_dir").Text("id", cfg.ID).
			Text("cachedir", cfg.CacheDir).Text("pki_dir", cfg.PKIDir).Text("sock_dir", cfg.SockDir).Build(), nil
	})
}

// undescribed is a list of functions in the form of Salt's, which has a text for each.
func undescribed(names []string) payload.Raw {
	var all payload.Builder
	for _, name := range names {
		all.Text(name, "")
	}
	return all.Build()
}
