package gitfs_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/go-git/go-billy/v5/osfs"
	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/cache"
	"github.com/go-git/go-git/v5/storage/filesystem"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// commit sets a branch of the repository in dir to these files. One whose text starts with "->" is a link.
func commit(dir, branch string, files map[string]string) plumbing.Hash {
	storage := filesystem.NewStorage(osfs.New(dir), cache.NewObjectLRUDefault())
	store := func(kind plumbing.ObjectType, data string) plumbing.Hash {
		object := new(plumbing.MemoryObject)
		object.SetType(kind)
		must(object.Write([]byte(data)))
		return must(storage.SetEncodedObject(object))
	}
	var tree func(files map[string]string) plumbing.Hash
	tree = func(files map[string]string) plumbing.Hash {
		folders, data := map[string]map[string]string{}, ""
		add := func(mode, name string, hash plumbing.Hash) { data += mode + " " + name + "\x00" + string(hash[:]) }
		for _, name := range slices.Sorted(maps.Keys(files)) {
			if top, rest, nested := strings.Cut(name, "/"); nested {
				if folders[top] == nil {
					folders[top] = map[string]string{}
				}
				folders[top][rest] = files[name]
			} else if target, isLink := strings.CutPrefix(files[name], "->"); isLink {
				add("120000", name, store(plumbing.BlobObject, target))
			} else {
				add("100644", name, store(plumbing.BlobObject, files[name]))
			}
		}
		for _, name := range slices.Sorted(maps.Keys(folders)) {
			add("40000", name, tree(folders[name]))
		}
		return store(plumbing.TreeObject, data)
	}
	hash := store(plumbing.CommitObject, fmt.Sprintf("tree %s\nauthor a <a> 1 +0000\ncommitter a <a> 1 +0000\n\nchange\n", tree(files)))
	must(0, storage.SetReference(plumbing.NewHashReference(plumbing.NewBranchReferenceName(branch), hash)))
	return hash
}

// annotate makes an annotated tag of a commit.
func annotate(dir, name string, target plumbing.Hash) {
	storage, object := filesystem.NewStorage(osfs.New(dir), cache.NewObjectLRUDefault()), new(plumbing.MemoryObject)
	object.SetType(plumbing.TagObject)
	must(fmt.Fprintf(object, "object %s\ntype commit\ntag %s\ntagger a <a> 1 +0000\n\nobject of no hash\n", target, name))
	must(0, storage.SetReference(plumbing.NewHashReference(plumbing.NewTagReferenceName(name), must(storage.SetEncodedObject(object)))))
}
