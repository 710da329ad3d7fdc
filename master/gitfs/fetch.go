package gitfs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	gitconfig "github.com/go-git/go-git/v5/config"
	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/format/packfile"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp/capability"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp/sideband"
	"github.com/go-git/go-git/v5/plumbing/transport"
	"github.com/go-git/go-git/v5/storage/filesystem"
)

// maxHaves bounds the commits that a server is told of. Git's own answers each, and nobody reads that meanwhile.
const maxHaves = 256

// An origin is one conversation with a remote.
type origin interface {
	AdvertisedReferencesContext(context.Context) (*packp.AdvRefs, error)
	// download adds some objects, and all that they refer to, to a storage that has others with all of theirs.
	download(ctx context.Context, adv *packp.AdvRefs, want, have []plumbing.Hash, to *filesystem.Storage) error
	io.Closer
}

// fetch brings a remote's objects into a folder that has those of some refs, and returns its refs.
func (r *repo) fetch(ctx context.Context, dir string, old map[string]string) (found refs, err error) {
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	remote, err := r.connect(ctx)
	if err != nil {
		return found, err
	}
	defer remote.Close()
	adv, err := remote.AdvertisedReferencesContext(ctx)
	if errors.Is(err, transport.ErrEmptyRemoteRepository) {
		return found, nil
	} else if err != nil {
		return found, err
	}
	found = refs{Refs: map[string]string{}, Annotated: map[string]bool{}}
	known, peeled := map[string]bool{}, func(name string) plumbing.Hash { return cmp.Or(adv.Peeled[name], adv.References[name]) }
	add := func(here, name string) {
		if found.Refs[here] = peeled(name).String(); peeled(name) != adv.References[name] {
			found.Annotated[here] = true
		}
	}
	var want, have []plumbing.Hash
	for _, hash := range old {
		known[hash] = true
	}
	for _, name := range slices.Sorted(maps.Keys(adv.References)) { // branches first, so that a tag on one of them is not fetched too
		for _, text := range r.source.RefSpecs {
			if spec := gitconfig.RefSpec(text); spec.Match(plumbing.ReferenceName(name)) {
				commit := peeled(name).String()
				if add(spec.Dst(plumbing.ReferenceName(name)).String(), name); !known[commit] {
					want, known[commit] = append(want, adv.References[name]), true
				}
			}
		}
	}
	storage := openStorage(dir)
	defer storage.Close()
	if len(want) > 0 {
		for _, moved := range []bool{true, false} { // the commits from which refs have moved on spare the most
			for name, hash := range old {
				if (found.Refs[name] != hash) == moved && len(have) < maxHaves {
					have = append(have, plumbing.NewHash(hash))
				}
			}
		}
		if err := remote.download(ctx, adv, want, have, storage); err != nil {
			return found, err
		}
		storage.Reindex()
	}
	for _, hash := range want {
		if err := storage.HasEncodedObject(hash); err != nil {
			r.objects.damaged.Store(true)
			return found, fmt.Errorf("%s has not come: %w", hash, err)
		}
	}
	for name := range adv.References { // as git does, follow the tags of what has been fetched
		if strings.HasPrefix(name, tagPrefix) && found.Refs[name] == "" && storage.HasEncodedObject(peeled(name)) == nil {
			add(name, name)
		}
	}
	return found, nil
}

// server is a remote that speaks git's protocol.
type server struct{ session }

type session interface {
	AdvertisedReferencesContext(context.Context) (*packp.AdvRefs, error)
	UploadPack(context.Context, *packp.UploadPackRequest) (*packp.UploadPackResponse, error)
	io.Closer
}

func (s server) download(ctx context.Context, adv *packp.AdvRefs, want, have []plumbing.Hash, to *filesystem.Storage) error {
	request := packp.NewUploadPackRequestFromCapabilities(adv.Capabilities)
	if request.Wants, request.Haves = want, have; adv.Capabilities.Supports(capability.NoProgress) {
		_ = request.Capabilities.Set(capability.NoProgress) // it takes no values, and gets none
	}
	response, err := s.UploadPack(ctx, request)
	if err != nil {
		return err
	}
	defer response.Close()
	var pack io.Reader = response
	if request.Capabilities.Supports(capability.Sideband64k) {
		pack = sideband.NewDemuxer(sideband.Sideband64k, pack)
	} else if request.Capabilities.Supports(capability.Sideband) {
		pack = sideband.NewDemuxer(sideband.Sideband, pack)
	}
	return addPack(to, pack)
}

// addPack stores a pack for good, or leaves nothing of it.
func addPack(to *filesystem.Storage, pack io.Reader) error {
	packs := filepath.Join(to.Filesystem().Root(), "objects", "pack")
	before, _ := filepath.Glob(filepath.Join(packs, "*"))
	err := packfile.UpdateObjectStorage(to, pack)
	after, _ := filepath.Glob(filepath.Join(packs, "*"))
	for _, name := range after {
		switch {
		case slices.Contains(before, name):
		case err != nil:
			_ = os.Remove(name) // what is left goes with its folder
		default:
			err = syncFile(name)
		}
	}
	return err
}

func syncFile(name string) error {
	file, err := os.Open(name)
	if err == nil {
		_ = file.Sync() // some systems cannot, for a file that is only readable
		err = file.Close()
	}
	return err
}
