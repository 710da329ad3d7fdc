package gitfs

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/filemode"
)

const (
	// maxLinks bounds the links that one name may pass, as in Salt.
	maxLinks = 100
	// maxPath and maxNames bound a tree, in which a few objects can stand for any number of files.
	maxPath  = 4096
	maxNames = 1_000_000
)

// lookUp returns the entry at a clean path. Its mode is zero if there is none.
func (o *objects) lookUp(tree plumbing.Hash, name string) (entry, error) {
	e := entry{mode: filemode.Dir, hash: tree}
	for part := range strings.FieldsFuncSeq(name, func(r rune) bool { return r == '/' }) {
		if e.mode != filemode.Dir {
			return entry{}, nil
		}
		entries, err := o.entries(e.hash)
		i, found := slices.BinarySearchFunc(entries, part, func(e entry, name string) int { return strings.Compare(e.name, name) })
		if !found {
			return entry{}, err
		}
		e = entries[i]
	}
	return e, nil
}

// file is lookUp for a regular file. As in Salt, it follows a link only at the end of a path, and only within the repository.
func (o *objects) file(tree plumbing.Hash, name string) (entry, error) {
	for range maxLinks {
		e, err := o.lookUp(tree, name)
		if e.mode == filemode.Dir {
			break
		} else if e.mode != filemode.Symlink {
			return e, err
		}
		target, err := o.content(e.hash)
		if err != nil {
			return entry{}, err
		}
		name = path.Join(path.Dir(name), string(target))
	}
	return entry{}, nil
}

// walk calls f for all that is in a tree, with its path behind a prefix. A folder comes before its content.
func (o *objects) walk(ctx context.Context, tree plumbing.Hash, prefix string, f func(name string, e entry) error) error {
	names := 0
	var visit func(tree plumbing.Hash, dir string) error
	visit = func(tree plumbing.Hash, dir string) error {
		entries, err := o.entries(tree)
		if names += len(entries); names > maxNames || len(dir) > maxPath {
			return fmt.Errorf("it has more than %d names, or a path of over %d bytes", maxNames, maxPath)
		}
		for i := 0; i < len(entries) && err == nil; i++ {
			name := strings.TrimPrefix(dir+"/"+entries[i].name, "/")
			if err = f(name, entries[i]); err == nil && entries[i].mode == filemode.Dir {
				err = visit(entries[i].hash, name)
			}
		}
		if err != nil {
			return err
		}
		return ctx.Err()
	}
	return visit(tree, prefix)
}
