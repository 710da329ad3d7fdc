package minion

import (
	"cmp"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/saltwire/saltwire/internal/atomicfile"
	"github.com/saltwire/saltwire/internal/hashtype"
	"github.com/saltwire/saltwire/payload"
)

const scheme = "salt://"

// ErrHashMismatch reports a file whose content is not what the master's hash promised,
// as when it changes during the download.
var ErrHashMismatch = errors.New("the content does not match the master's hash")

// remoteFile is a file on the master.
type remoteFile struct{ path, env string }

func (f remoteFile) String() string { return scheme + f.path + "?saltenv=" + f.env }

func (f remoteFile) fields() *payload.Builder {
	return new(payload.Builder).Text("path", f.path).Text("saltenv", f.env)
}

func (m *Minion) saltenv(asked string) string { return cmp.Or(asked, m.cfg.SaltEnv, "base") }

func (m *Minion) parseURL(url, env string) (remoteFile, error) {
	path, ok := strings.CutPrefix(url, scheme)
	if !ok {
		return remoteFile{}, fmt.Errorf("%q does not start with %s", url, scheme)
	}
	// Salt drops the older ?env= with all that follows it.
	path, _, _ = strings.Cut(path, "?env=")
	path, named, _ := strings.Cut(path, "?saltenv=")
	return remoteFile{strings.TrimLeft(strings.ReplaceAll(path, `\`, "/"), "/"), m.saltenv(cmp.Or(named, env))}, nil
}

// Fetch writes a file of the master to w. The URL is like "salt://app/a.conf", and
// may end in "?saltenv=dev". A missing file is [fs.ErrNotExist].
//
// The content is checked against the master's hash at the end, so after an error
// discard what was written. [Minion.Download] does that for a file on disk.
func (m *Minion) Fetch(ctx context.Context, url string, w io.Writer) error {
	file, promised, err := m.findFile(ctx, url, "")
	if err != nil {
		return err
	}
	return m.fetch(ctx, file, promised, w)
}

// Download is [Minion.Fetch] into a file, which it replaces only by a whole and
// verified copy. The file keeps its mode and owner, but not its other names; a new one is private.
func (m *Minion) Download(ctx context.Context, url, dest string) error {
	file, promised, err := m.findFile(ctx, url, "")
	if err != nil {
		return err
	}
	return replaceFile(dest, 0o600, func(w io.Writer) error { return m.fetch(ctx, file, promised, w) })
}

// findFile also returns the master's map with hsum and hash_type.
func (m *Minion) findFile(ctx context.Context, url, env string) (remoteFile, payload.Raw, error) {
	file, err := m.parseURL(url, env)
	if err != nil {
		return file, nil, err
	}
	sum, err := m.ask(ctx, "_file_hash", file.fields())
	switch {
	case err != nil || sum.Get("hsum") != nil:
		return file, sum, err
	case sum.Truthy():
		return file, nil, fmt.Errorf("%s: %w", file, failedOnMaster("_file_hash", sum))
	}
	return file, nil, missingFile{file}
}

// missingFile tells a file that the master lacks from a folder that is missing here.
type missingFile struct{ remoteFile }

func (e missingFile) Error() string { return e.String() + ": " + fs.ErrNotExist.Error() }

func (missingFile) Unwrap() error { return fs.ErrNotExist }

// verify reports whether what write produces has the promised hash.
func verify(promised payload.Raw, write func(io.Writer) error) error {
	name, _ := promised.Get("hash_type").Text()
	newHash, err := hashtype.Lookup(name)
	if err != nil {
		return err
	}
	sum := newHash()
	if err := write(sum); err != nil {
		return err
	}
	if want, _ := promised.Get("hsum").Text(); want != hex.EncodeToString(sum.Sum(nil)) {
		return ErrHashMismatch
	}
	return nil
}

func (m *Minion) fetch(ctx context.Context, file remoteFile, promised payload.Raw, w io.Writer) error {
	if err := verify(promised, func(sum io.Writer) error { return m.copyChunks(ctx, file, io.MultiWriter(w, sum)) }); err != nil {
		return fmt.Errorf("%s: %w", file, err)
	}
	return nil
}

func (m *Minion) copyChunks(ctx context.Context, file remoteFile, w io.Writer) error {
	for offset := int64(0); ; {
		reply, err := m.askFor(ctx, payload.KindMap, "_serve_file", file.fields().Int("loc", offset))
		if err != nil {
			return err
		}
		chunk, _ := reply.Get("data").Bytes()
		if len(chunk) == 0 {
			return nil
		}
		if _, err := w.Write(chunk); err != nil {
			return err
		}
		offset += int64(len(chunk))
	}
}

// holds reports whether a file on disk has the promised content already.
func holds(path string, promised payload.Raw) bool {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return false
	}
	return verify(promised, func(sum io.Writer) error {
		file, err := os.Open(path)
		if err == nil {
			defer file.Close()
			_, err = io.Copy(sum, file)
		}
		return err
	}) == nil
}

// rewriteFile writes into a file that is there, once the new content is whole. So its other
// names, its mounts and its attributes stay, and a link that leads nowhere yet is followed.
func rewriteFile(path string, write func(io.Writer) error) error {
	staged, err := os.CreateTemp(filepath.Dir(path), atomicfile.TempPrefix)
	if err != nil { // a file may be writable where its folder is not
		if staged, err = os.CreateTemp("", atomicfile.TempPrefix); err != nil {
			return err
		}
	}
	defer os.Remove(staged.Name())
	defer staged.Close()
	if err := write(staged); err != nil {
		return err
	}
	if _, err := staged.Seek(0, io.SeekStart); err != nil {
		return err
	}
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("%s is not a regular file", path)
	}
	dest, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o666)
	if err != nil {
		return err
	}
	// Cutting it short comes last, so that its blocks stay its own on a disk that is filling up.
	size, err := io.Copy(dest, staged)
	if err == nil {
		err = dest.Truncate(size)
	}
	return cmp.Or(err, dest.Sync(), dest.Close())
}

// replaceFile writes a file whole or not at all. It follows a link, and keeps the mode and the owner.
// The mode, less the umask, is for a new file.
func replaceFile(path string, mode fs.FileMode, write func(io.Writer) error) error {
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		path = resolved
	}
	old, err := os.Stat(path)
	if err == nil && !old.Mode().IsRegular() {
		return fmt.Errorf("%s is not a regular file", path)
	}
	if old != nil {
		mode = 0o600
	}
	temp, err := os.OpenFile(atomicfile.TempName(filepath.Dir(path)), os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	defer os.Remove(temp.Name())
	if err = write(temp); err == nil && old != nil {
		err = cmp.Or(copyOwner(temp, old), temp.Chmod(old.Mode()))
	}
	if err = cmp.Or(err, temp.Sync(), temp.Close()); err != nil {
		return err
	}
	return os.Rename(temp.Name(), path)
}
