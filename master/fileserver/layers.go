package fileserver

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"slices"
	"sync"

	"github.com/saltwire/saltwire/internal/recent"
)

// Layer returns a source with the files of two others, as Salt's fileserver_backend does. Where both have
// a name, over wins. An error of over is returned, since the file that under has may be the wrong one.
func Layer(over, under Source) Source {
	return &layered{over: over, under: under, lists: recent.Map[[2]*Listing, *Listing]{Size: 8}}
}

type layered struct {
	over, under Source

	mu    sync.Mutex
	lists recent.Map[[2]*Listing, *Listing]
}

func union(a, b []string) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(a, b))))
}

func (l *layered) Envs(ctx context.Context) ([]string, error) {
	over, overErr := l.over.Envs(ctx)
	under, underErr := l.under.Envs(ctx)
	return union(over, under), cmp.Or(overErr, underErr)
}

func (l *layered) Stat(ctx context.Context, env, name string) (File, error) {
	if file, err := l.over.Stat(ctx, env, name); !errors.Is(err, fs.ErrNotExist) {
		return file, err
	}
	return l.under.Stat(ctx, env, name)
}

func (l *layered) Hash(ctx context.Context, env, name string) (Hash, error) {
	if hash, err := l.over.Hash(ctx, env, name); !errors.Is(err, fs.ErrNotExist) {
		return hash, err
	}
	return l.under.Hash(ctx, env, name)
}

func (l *layered) AppendChunk(ctx context.Context, dst []byte, env, name string, offset int64, limit int) ([]byte, string, error) {
	if longer, clean, err := l.over.AppendChunk(ctx, dst, env, name, offset, limit); !errors.Is(err, fs.ErrNotExist) {
		return longer, clean, err
	}
	return l.under.AppendChunk(ctx, dst, env, name, offset, limit)
}

func (l *layered) List(ctx context.Context, env string) (*Listing, error) {
	over, overErr := l.over.List(ctx, env)
	under, underErr := l.under.List(ctx, env)
	switch err := cmp.Or(overErr, underErr); {
	case err != nil:
		return nil, err
	case len(over.Files)+len(over.Dirs) == 0:
		return under, nil
	case len(under.Files)+len(under.Dirs) == 0:
		return over, nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	both, made := l.lists.Get([2]*Listing{over, under})
	if !made {
		both = &Listing{Files: union(over.Files, under.Files), Dirs: union(over.Dirs, under.Dirs), EmptyDirs: union(over.EmptyDirs, under.EmptyDirs)}
		both.Links = slices.Clone(over.Links)
		for _, link := range under.Links {
			_, isFile := slices.BinarySearch(over.Files, link.Name)
			if _, isDir := slices.BinarySearch(over.Dirs, link.Name); !isFile && !isDir {
				both.Links = append(both.Links, link)
			}
		}
		slices.SortFunc(both.Links, func(a, b Link) int { return cmp.Compare(a.Name, b.Name) })
	}
	l.lists.Put([2]*Listing{over, under}, both)
	return both, nil
}
