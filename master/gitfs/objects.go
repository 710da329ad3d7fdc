package gitfs

import (
	"bytes"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/go-git/go-billy/v5/osfs"
	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/cache"
	"github.com/go-git/go-git/v5/plumbing/filemode"
	"github.com/go-git/go-git/v5/storage/filesystem"

	"github.com/saltwire/saltwire/internal/hashtype"
	"github.com/saltwire/saltwire/internal/recent"
)

const (
	// largeFile is the size from which a file is unpacked to disk once, and not for each request.
	largeFile = 1 << 20
	// maxObject bounds a commit, a folder's list or a link.
	maxObject = 64 << 20
)

// objects reads a repository. Trees and commits are parsed here, since go-git's package for them links all of OpenPGP.
type objects struct {
	largeDir, hashType string
	// damaged says that a read has failed, so that the next fetch starts afresh.
	damaged atomic.Bool

	mu      sync.Mutex // go-git's storage is not safe for concurrent use
	dir     string
	storage *filesystem.Storage
	commits recent.Map[string, plumbing.Hash] // their trees, by a hash or the start of one
	trees   recent.Map[plumbing.Hash, []entry]
	blobs   recent.Map[plumbing.Hash, blob]
}

type entry struct {
	name string
	mode filemode.FileMode
	hash plumbing.Hash
}

type blob struct {
	size int64
	sum  string
}

func openStorage(dir string) *filesystem.Storage {
	return filesystem.NewStorageWithOptions(osfs.New(dir), cache.NewObjectLRU(8*cache.MiByte), filesystem.Options{MaxOpenDescriptors: 8, LargeObjectThreshold: largeFile})
}

func (o *objects) prepare(largeDir, hashType string) {
	o.largeDir, o.hashType, o.commits.Size, o.trees.Size, o.blobs.Size = largeDir, hashType, 1024, 4096, 16384
}

// rest frees the indexes and files that are open. The next read opens them again.
func (o *objects) rest() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.close()
}

func (o *objects) close() {
	if o.storage != nil {
		_ = o.storage.Close() // it has only read
		o.storage = nil
	}
}

// moveTo is called after each fetch that has brought something.
func (o *objects) moveTo(dir string) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.damaged.Store(o.damaged.Load() && dir == o.dir)
	o.close()
	o.dir, o.commits = dir, recent.Map[string, plumbing.Hash]{Size: o.commits.Size}
}

func (o *objects) open() *filesystem.Storage {
	if o.storage == nil {
		o.storage = openStorage(o.dir)
	}
	return o.storage
}

// with hands the content of an object to f. It needs the lock.
func (o *objects) with(hash plumbing.Hash, f func(plumbing.EncodedObject, io.Reader) error) error {
	object, err := o.open().EncodedObject(plumbing.AnyObject, hash)
	var content io.ReadCloser
	if err == nil {
		content, err = object.Reader()
	}
	if err != nil {
		o.damaged.Store(true)
		o.close()
		return fmt.Errorf("object %s: %w", hash, err)
	}
	defer content.Close()
	return f(object, content)
}

func (o *objects) read(hash plumbing.Hash) (kind plumbing.ObjectType, data []byte, err error) {
	err = o.with(hash, func(object plumbing.EncodedObject, content io.Reader) error {
		if kind = object.Type(); object.Size() > maxObject {
			return fmt.Errorf("object %s is over %d bytes", hash, maxObject)
		}
		data = make([]byte, object.Size())
		_, err := io.ReadFull(content, data)
		return err
	})
	return kind, data, err
}

// readTreeOf returns the tree of a commit, and zero for any other object.
func (o *objects) readTreeOf(hash plumbing.Hash) (plumbing.Hash, error) {
	kind, data, err := o.read(hash)
	if trees := headers(data, "tree"); err == nil && kind == plumbing.CommitObject && len(trees) > 0 {
		return trees[0], nil
	}
	return plumbing.ZeroHash, err
}

// headers returns the hashes that a commit or a tag has under a name.
func headers(object []byte, name string) (hashes []plumbing.Hash) {
	head, _, _ := bytes.Cut(object, []byte("\n\n"))
	for line := range strings.SplitSeq(string(head), "\n") {
		if hash, found := strings.CutPrefix(line, name+" "); found {
			hashes = append(hashes, plumbing.NewHash(hash))
		}
	}
	return hashes
}

func (o *objects) treeOf(commit plumbing.Hash) (tree plumbing.Hash, err error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	tree, known := o.commits.Get(string(commit[:]))
	if !known {
		if tree, err = o.readTreeOf(commit); err == nil {
			o.commits.Put(string(commit[:]), tree)
		}
	}
	return tree, err
}

// treeOfPrefix returns the tree of the only commit whose hash starts so, or zero.
func (o *objects) treeOfPrefix(prefix string) (tree plumbing.Hash, err error) {
	if prefix = strings.ToLower(prefix); !isHex(prefix) || len(prefix) < 4 || len(prefix) > 40 {
		return tree, nil
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	if tree, known := o.commits.Get("hex " + prefix); known {
		return tree, nil
	}
	start, _ := hex.DecodeString(prefix[:len(prefix)&^1])
	hashes, err := o.open().HashesWithPrefix(start)
	plumbing.HashesSort(hashes)
	if hashes = slices.DeleteFunc(slices.Compact(hashes), func(h plumbing.Hash) bool { return !strings.HasPrefix(h.String(), prefix) }); len(hashes) == 1 {
		tree, err = o.readTreeOf(hashes[0])
	}
	if err == nil {
		o.commits.Put("hex "+prefix, tree)
	}
	return tree, err
}

// entries returns a folder's content, sorted by name.
func (o *objects) entries(tree plumbing.Hash) ([]entry, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	entries, known := o.trees.Get(tree)
	if known {
		return entries, nil
	}
	_, data, err := o.read(tree)
	if err == nil {
		entries, err = parseTree(data)
	}
	if err == nil {
		o.trees.Put(tree, entries)
	}
	return entries, err
}

// parseTree leaves out submodules, and names that could lead elsewhere.
func parseTree(data []byte) (entries []entry, err error) {
	for text := string(data); text != ""; {
		var e entry
		head, rest, _ := strings.Cut(text, "\x00")
		digits, name, _ := strings.Cut(head, " ")
		mode, err := strconv.ParseUint(digits, 8, 32)
		if err != nil || len(rest) < len(e.hash) {
			return nil, errors.New("a tree is malformed")
		}
		e.name, e.mode, text = name, filemode.FileMode(mode), rest[copy(e.hash[:], rest):]
		if e.mode != filemode.Submodule && name != "" && name != "." && name != ".." && !strings.Contains(name, "/") {
			entries = append(entries, e)
		}
	}
	slices.SortStableFunc(entries, func(a, b entry) int { return strings.Compare(a.name, b.name) })
	return slices.CompactFunc(entries, func(a, b entry) bool { return a.name == b.name }), nil
}

// content returns a small file, or the target of a link.
func (o *objects) content(hash plumbing.Hash) ([]byte, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	_, data, err := o.read(hash)
	return data, err
}

func (o *objects) copyTo(w io.Writer, hash plumbing.Hash) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.with(hash, func(_ plumbing.EncodedObject, content io.Reader) error { _, err := io.Copy(w, content); return err })
}

func (o *objects) describe(hash plumbing.Hash) (blob, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	b, known := o.blobs.Get(hash)
	if known {
		return b, nil
	}
	newHash, err := hashtype.Lookup(o.hashType)
	if err != nil {
		return b, err
	}
	h := newHash()
	err = o.with(hash, func(_ plumbing.EncodedObject, content io.Reader) (err error) {
		b.size, err = io.Copy(h, content)
		return err
	})
	if b.sum = hex.EncodeToString(h.Sum(nil)); err == nil {
		o.blobs.Put(hash, b)
	}
	return b, err
}

// readAt fills dst from a file, which has that many bytes from the offset on.
func (o *objects) readAt(dst []byte, hash plumbing.Hash, size, offset int64) error {
	if size < largeFile {
		data, err := o.content(hash)
		if err == nil {
			_, err = bytes.NewReader(data).ReadAt(dst, offset)
		}
		return err
	}
	file, err := o.unpacked(hash)
	if err != nil {
		return err
	}
	defer file.Close()
	_, err = file.ReadAt(dst, offset)
	return err
}

// unpacked opens a large file's copy, which lasts until the repository changes.
func (o *objects) unpacked(hash plumbing.Hash) (*os.File, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	name := filepath.Join(o.largeDir, hash.String())
	file, err := os.Open(name)
	if !errors.Is(err, fs.ErrNotExist) {
		return file, err
	} else if err := os.MkdirAll(o.largeDir, 0o700); err != nil {
		return nil, err
	} else if file, err = os.Create(name); err != nil {
		return nil, err
	}
	if err := o.with(hash, func(_ plumbing.EncodedObject, content io.Reader) error { _, err := io.Copy(file, content); return err }); err != nil {
		return nil, errors.Join(err, file.Close(), os.Remove(name))
	}
	return file, nil
}
