// Package files reads the master's files, and has the functions of the module cp.
package files

import (
	"cmp"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"
	"io/fs"
	"os"
	"strings"

	"github.com/saltwire/saltwire/channel/message"
	"github.com/saltwire/saltwire/internal/hashtype"
	"github.com/saltwire/saltwire/minion/internal/masters"
	"github.com/saltwire/saltwire/minion/internal/system"
)

const scheme = "salt://"

// ErrHashMismatch is minion.ErrHashMismatch.
var ErrHashMismatch = errors.New("the content does not match the master's hash")

// Client reads the files of a minion's masters.
type Client struct {
	Masters           *masters.Set
	SaltEnv, CacheDir string
}

// remoteFile is a file on the master.
type remoteFile struct{ path, env string }

func (f remoteFile) String() string { return scheme + f.path + "?saltenv=" + f.env }

func (f remoteFile) name() message.File { return message.File{Path: f.path, SaltEnv: f.env} }

// literal names a file so that the master takes no part of its name for a query.
func literal(name, env string) remoteFile {
	if strings.Contains(name, "?") || strings.HasPrefix(name, "|") {
		name = "|" + name
	}
	return remoteFile{name, env}
}

func (c *Client) saltenv(asked string) string { return cmp.Or(asked, c.SaltEnv, "base") }

func (c *Client) parseURL(url, env string) (remoteFile, error) {
	path, ok := strings.CutPrefix(url, scheme)
	if !ok {
		return remoteFile{}, fmt.Errorf("%q does not start with %s", url, scheme)
	}
	// Salt drops the older ?env= with all that follows it.
	path, _, _ = strings.Cut(path, "?env=")
	path, named, _ := strings.Cut(path, "?saltenv=")
	return remoteFile{strings.TrimLeft(strings.ReplaceAll(path, `\`, "/"), "/"), c.saltenv(cmp.Or(named, env))}, nil
}

// Fetch is minion.Minion.Fetch.
func (c *Client) Fetch(ctx context.Context, url string, w io.Writer) error {
	file, promised, err := c.findFile(ctx, url, "")
	if err != nil {
		return err
	}
	return c.fetch(ctx, file, promised, w)
}

// Download is minion.Minion.Download.
func (c *Client) Download(ctx context.Context, url, dest string) error {
	file, promised, err := c.findFile(ctx, url, "")
	if err != nil {
		return err
	}
	return system.ReplaceFile(dest, 0o600, func(w io.Writer) error { return c.fetch(ctx, file, promised, w) })
}

func (c *Client) findFile(ctx context.Context, url, env string) (remoteFile, message.Hash, error) {
	file, err := c.parseURL(url, env)
	if err != nil {
		return file, message.Hash{}, err
	}
	sum, err := masters.Ask(ctx, c.Masters, message.FileHash{File: file.name()})
	if err == nil && sum.Sum == "" {
		err = missingFile{file}
	}
	return file, sum, err
}

// missingFile tells a file that the master lacks from a folder that is missing here.
type missingFile struct{ remoteFile }

func (e missingFile) Error() string { return e.String() + ": " + fs.ErrNotExist.Error() }

func (missingFile) Unwrap() error { return fs.ErrNotExist }

// A download ends with io.EOF only if its content has the promised hash.
type download struct {
	next     func(offset int64) (message.Chunk, error)
	promised string
	sum      hash.Hash
	offset   int64
	unread   []byte
}

func (c *Client) reader(ctx context.Context, file remoteFile, promised message.Hash) (*download, error) {
	newHash, err := hashtype.Lookup(promised.Type)
	if err != nil {
		return nil, err
	}
	return &download{promised: promised.Sum, sum: newHash(), next: func(offset int64) (message.Chunk, error) {
		return masters.Ask(ctx, c.Masters, message.FileChunk{File: file.name(), Offset: offset})
	}}, nil
}

func (d *download) Read(p []byte) (int, error) {
	if len(d.unread) == 0 {
		chunk, err := d.next(d.offset)
		if err != nil {
			return 0, err
		} else if len(chunk.Data) == 0 && hex.EncodeToString(d.sum.Sum(nil)) != d.promised {
			return 0, ErrHashMismatch
		} else if len(chunk.Data) == 0 {
			return 0, io.EOF
		}
		d.unread, d.offset = chunk.Data, d.offset+int64(len(chunk.Data))
		d.sum.Write(chunk.Data)
	}
	n := copy(p, d.unread)
	d.unread = d.unread[n:]
	return n, nil
}

func (c *Client) fetch(ctx context.Context, file remoteFile, promised message.Hash, w io.Writer) error {
	content, err := c.reader(ctx, file, promised)
	if err == nil {
		_, err = io.Copy(w, content)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", file, err)
	}
	return nil
}

// holds reports whether a file on disk has the promised content already.
func holds(path string, promised message.Hash) bool {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return false
	}
	sum, err := system.HashFile(path, promised.Type)
	return err == nil && sum == promised.Sum
}
