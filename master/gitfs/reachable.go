package gitfs

import (
	"context"
	"io"
	"slices"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/filemode"
	"github.com/go-git/go-git/v5/plumbing/format/packfile"
	"github.com/go-git/go-git/v5/storage/filesystem"
	"golang.org/x/sync/errgroup"
)

// copyReachable does what a server would: it adds one pack to a storage, with some objects and what else it lacks of theirs.
func copyReachable(ctx context.Context, from *objects, to *filesystem.Storage, want []plumbing.Hash) error {
	var lacking []plumbing.Hash
	seen := map[plumbing.Hash]bool{}
	for todo := slices.Clone(want); len(todo) > 0; {
		hash := todo[len(todo)-1]
		if todo = todo[:len(todo)-1]; seen[hash] {
			continue
		} else if seen[hash] = true; to.HasEncodedObject(hash) == nil {
			continue
		}
		others, files, err := from.referredBy(hash)
		if err != nil {
			return err
		} else if ctx.Err() != nil {
			return ctx.Err()
		}
		lacking, todo = append(lacking, hash), append(todo, others...)
		for _, file := range files {
			if !seen[file] && to.HasEncodedObject(file) != nil {
				lacking = append(lacking, file)
			}
			seen[file] = true
		}
	}
	if len(lacking) == 0 {
		return nil
	}
	pack, packer := io.Pipe()
	var packing errgroup.Group
	packing.Go(func() error {
		_, err := packfile.NewEncoder(packer, from.open(), false).Encode(lacking, 0)
		return packer.CloseWithError(err)
	})
	defer packing.Wait() //nolint:errcheck // its error goes through the pipe
	defer pack.Close()
	return addPack(to, pack)
}

// referredBy returns the objects that one names, with the files apart, as those name none.
func (o *objects) referredBy(hash plumbing.Hash) (others, files []plumbing.Hash, err error) {
	kind, data, err := o.read(hash)
	if err != nil || kind == plumbing.BlobObject {
		return nil, nil, err
	} else if kind != plumbing.TreeObject {
		absent := func(parent plumbing.Hash) bool { return o.open().HasEncodedObject(parent) != nil } // as in a shallow clone
		return slices.Concat(headers(data, "object"), headers(data, "tree"), slices.DeleteFunc(headers(data, "parent"), absent)), nil, nil
	}
	entries, err := parseTree(data)
	for _, e := range entries {
		if e.mode == filemode.Dir {
			others = append(others, e.hash)
		} else {
			files = append(files, e.hash)
		}
	}
	return others, files, err
}
