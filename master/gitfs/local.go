package gitfs

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp"
	"github.com/go-git/go-git/v5/storage/filesystem"

	"github.com/saltwire/saltwire/internal/atomicfile"
)

// local is a repository in a folder.
type local struct{ dir string }

func openLocal(dir string) (local, error) {
	for _, dir := range []string{filepath.Join(dir, ".git"), dir, dir + ".git"} {
		if _, err := os.Stat(filepath.Join(dir, "reftable")); err == nil {
			return local{}, errors.New("its refs are in the format reftable, which cannot be read")
		}
		// Without this folder, as where a disk is not mounted, it would pass for a repository without refs.
		if _, err := os.ReadDir(filepath.Join(dir, "refs")); err == nil {
			return local{dir}, nil
		} else if errors.Is(err, fs.ErrPermission) {
			return local{}, err
		}
	}
	return local{}, errors.New("there is no repository in that folder")
}

func (local) Close() error { return nil }

func (l local) AdvertisedReferencesContext(context.Context) (*packp.AdvRefs, error) {
	storage, adv := openStorage(l.dir), packp.NewAdvRefs()
	defer storage.Close()
	refs, err := storage.IterReferences()
	if err != nil {
		return nil, err
	}
	var sources []*objects
	for _, folder := range l.objectFolders() {
		source := &objects{dir: filepath.Dir(folder)}
		defer source.close()
		sources = append(sources, source)
	}
	return adv, refs.ForEach(func(ref *plumbing.Reference) (err error) {
		if name := ref.Name().String(); ref.Type() == plumbing.HashReference && !strings.HasSuffix(name, ".lock") {
			if adv.References[name] = ref.Hash(); ref.Name().IsTag() {
				adv.Peeled[name], err = peel(sources, ref.Hash(), 16)
			}
		}
		return err
	})
}

// peel returns what an annotated tag points to, and the hash of any other object as it is.
func peel(sources []*objects, hash plumbing.Hash, depth int) (_ plumbing.Hash, err error) {
	for _, source := range sources {
		var object plumbing.EncodedObject
		if object, err = source.open().EncodedObject(plumbing.AnyObject, hash); errors.Is(err, plumbing.ErrObjectNotFound) {
			continue
		} else if err != nil || object.Type() != plumbing.TagObject || depth == 0 {
			break
		}
		_, data, err := source.read(hash)
		if target := headers(data, "object"); err == nil && len(target) > 0 {
			return peel(sources, target[0], depth-1)
		}
		return hash, err
	}
	return hash, err
}

// download links or copies all the files of objects into the folder "all", where git's own cleaning cannot take them away.
// Only what is wanted goes on from there, so that no hash leads to a stash, or to what else the refspecs leave out.
func (l local) download(ctx context.Context, _ *packp.AdvRefs, want, _ []plumbing.Hash, to *filesystem.Storage) error {
	copied := &objects{dir: filepath.Join(to.Filesystem().Root(), "all")}
	defer copied.close()
	for _, folder := range l.objectFolders() {
		if err := copyObjects(ctx, folder, filepath.Join(copied.dir, "objects")); err != nil {
			return err
		}
	}
	return copyReachable(ctx, copied, to, want)
}

// objectFolders returns the repository's own, and those that it borrows from. Git follows five steps of those.
func (l local) objectFolders() []string {
	var from func(folder string, depth int) []string
	from = func(folder string, depth int) []string {
		folders := []string{folder}
		alternates, _ := os.ReadFile(filepath.Join(folder, "info", "alternates")) // most have none
		for line := range strings.Lines(string(alternates)) {
			if line = strings.TrimSpace(line); line == "" || line[0] == '#' || depth == 0 {
				continue
			} else if !filepath.IsAbs(line) {
				line = filepath.Join(folder, line)
			}
			folders = append(folders, from(filepath.Clean(line), depth-1)...)
		}
		return folders
	}
	return from(filepath.Join(l.dir, "objects"), 5)
}

// copyObjects takes the loose objects first. So those that git packs meanwhile are found in the packs.
func copyObjects(ctx context.Context, from, to string) error {
	return fs.WalkDir(os.DirFS(from), ".", func(name string, _ fs.DirEntry, err error) error {
		dir, file := path.Split(name)
		names := []string{name}
		if pack, isIndex := strings.CutSuffix(name, ".idx"); isIndex && strings.HasPrefix(name, "pack/pack-") {
			names = append(names, pack+".pack") // go-git finds a pack by that file, and git by the other
		} else if len(dir) != 3 || !isHex(file) {
			names = nil
		}
		for i := 0; i < len(names) && err == nil; i++ {
			err = copyMissing(filepath.Join(from, names[i]), filepath.Join(to, names[i]))
		}
		if err != nil {
			return fmt.Errorf("copy the objects: %w", err)
		}
		return ctx.Err()
	})
}

func copyMissing(from, to string) error {
	if _, err := os.Stat(to); err == nil {
		return nil
	} else if err := os.MkdirAll(filepath.Dir(to), 0o700); err != nil {
		return err
	} else if os.Link(from, to) == nil { // git never changes such a file
		return nil
	}
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer source.Close()
	copied, err := os.Create(atomicfile.TempName(filepath.Dir(filepath.Dir(to))))
	if err != nil {
		return err
	}
	defer os.Remove(copied.Name())
	_, err = io.Copy(copied, source)
	if err = errors.Join(err, copied.Sync(), copied.Close()); err != nil {
		return err
	}
	return os.Rename(copied.Name(), to)
}
