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
	path, named, _ := strings.Cut(path, "?saltenv=")
	return remoteFile{path, m.saltenv(cmp.Or(named, env))}, nil
}

// Fetch writes a file of the master to w. The URL is like "salt://app/a.conf", and
// may end in "?saltenv=dev". A missing file is [fs.ErrNotExist].
//
// The content is checked against the master's hash at the end, so after an error
// discard what was written. [Minion.Download] does that for a file on disk.
func (m *Minion) Fetch(ctx context.Context, url string, w io.Writer) error {
	file, err := m.parseURL(url, "")
	if err != nil {
		return err
	}
	return m.fetch(ctx, file, w)
}

// Download is [Minion.Fetch] into a file, which it replaces only by a whole and
// verified copy. The file keeps its mode and owner; a new one is private.
func (m *Minion) Download(ctx context.Context, url, dest string) error {
	file, err := m.parseURL(url, "")
	if err != nil {
		return err
	}
	return m.download(ctx, file, dest, 0o600)
}

// hashOf returns the master's map with hsum and hash_type.
func (m *Minion) hashOf(ctx context.Context, file remoteFile) (payload.Raw, error) {
	sum, err := m.ask(ctx, "_file_hash", file.fields())
	if err == nil && sum.Get("hsum") == nil {
		err = fmt.Errorf("%s: %w", file, fs.ErrNotExist)
	}
	return sum, err
}

func (m *Minion) fetch(ctx context.Context, file remoteFile, w io.Writer) error {
	promised, err := m.hashOf(ctx, file)
	if err != nil {
		return err
	}
	name, _ := promised.Get("hash_type").Text()
	newHash, err := hashtype.Lookup(name)
	if err != nil {
		return fmt.Errorf("%s: %w", file, err)
	}
	sum := newHash()
	w = io.MultiWriter(w, sum)
	for offset := int64(0); ; {
		reply, err := m.ask(ctx, "_serve_file", file.fields().Int("loc", offset))
		if err != nil {
			return err
		}
		chunk, _ := reply.Get("data").Bytes()
		if len(chunk) == 0 {
			break
		}
		if _, err := w.Write(chunk); err != nil {
			return err
		}
		offset += int64(len(chunk))
	}
	if want, _ := promised.Get("hsum").Text(); want != hex.EncodeToString(sum.Sum(nil)) {
		return fmt.Errorf("%s: %w", file, ErrHashMismatch)
	}
	return nil
}

func (m *Minion) download(ctx context.Context, file remoteFile, dest string, mode fs.FileMode) error {
	return replaceFile(dest, mode, func(w io.Writer) error { return m.fetch(ctx, file, w) })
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
