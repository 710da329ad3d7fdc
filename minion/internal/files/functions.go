package files

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/saltwire/saltwire/channel/message"
	"github.com/saltwire/saltwire/minion/internal/function"
	"github.com/saltwire/saltwire/minion/internal/masters"
	"github.com/saltwire/saltwire/minion/internal/system"
	"github.com/saltwire/saltwire/minion/internal/values"
	"github.com/saltwire/saltwire/payload"
)

const uploadChunk = 256 << 10

// maxFileText bounds the result of cp.get_file_str, as a larger one would not fit a message.
const maxFileText = 128 << 20

type (
	urlArgs struct {
		Path    string `salt:"required"`
		Saltenv function.EnvName
	}
	cacheFileArgs struct {
		urlArgs
		// These are for other schemes.
		SourceHash         function.Lacking
		VerifySSL, UseEtag payload.Raw
	}
	getFileArgs struct {
		Path           string `salt:"required"`
		Dest           string `salt:"required"`
		Saltenv        function.EnvName
		Makedirs       bool
		Template, Gzip function.Lacking
	}
	pushArgs struct {
		Path         string `salt:"required"`
		KeepSymlinks bool
		UploadPath   string
		RemoveSource function.Lacking
	}
)

// Functions belong to a [Client].
var Functions = sync.OnceValue(functions)

func functions() function.Table {
	type listArgs struct {
		Saltenv function.EnvName
		Prefix  payload.Raw
	}
	lister := func(doc string, request func(message.Listing) message.Request[message.Names]) *function.Function {
		return function.Define(doc, func(c *Client, ctx context.Context, a listArgs) (message.Names, error) {
			if a.Prefix != nil && !values.IsText(a.Prefix) {
				return nil, function.Decline("prefix", "want UTF-8 text, found "+values.Describe(a.Prefix))
			}
			prefix, _ := a.Prefix.Text()
			return masters.Ask(ctx, c.Masters, request(message.Listing{SaltEnv: c.saltenv(string(a.Saltenv)), Prefix: prefix}))
		})
	}
	return function.Table{
		"cp.list_master":      lister("Lists the master's files.", func(l message.Listing) message.Request[message.Names] { return message.FileList{Listing: l} }),
		"cp.list_master_dirs": lister("Lists the master's folders.", func(l message.Listing) message.Request[message.Names] { return message.DirList{Listing: l} }),
		"cp.envs": function.Define("Lists the master's environments.", func(c *Client, ctx context.Context, _ function.None) (message.Names, error) {
			return masters.Ask(ctx, c.Masters, message.Envs{})
		}),
		"cp.hash_file": function.Define("Returns the hash of a file of the master.", func(c *Client, ctx context.Context, a urlArgs) (any, error) {
			return c.withFile(ctx, a, "", func(_ remoteFile, sum message.Hash) (any, error) { return sum, nil })
		}),
		"cp.get_file_str": function.Define("Returns the content of a file of the master.", (*Client).fileText),
		"cp.cache_file":   function.Define("Copies a file of the master into the cache, and returns where it is.", (*Client).cacheFile),
		"cp.get_file":     function.OnHost(function.Define("Copies a file of the master to a path.", (*Client).getFile)),
		"cp.push":         function.OnHost(function.Define("Copies a file to the master, which needs file_recv.", (*Client).push)),
	}
}

// withFile calls f with a file and its hash, or returns the value that Salt has for a missing one.
func (c *Client) withFile(ctx context.Context, a urlArgs, missing any, f func(remoteFile, message.Hash) (any, error)) (any, error) {
	if !strings.HasPrefix(a.Path, scheme) {
		return nil, function.Decline("path", "it does not start with "+scheme)
	}
	file, sum, err := c.findFile(ctx, a.Path, string(a.Saltenv))
	if _, absent := errors.AsType[missingFile](err); absent {
		return missing, nil
	} else if err != nil {
		return nil, err
	}
	return f(file, sum)
}

// Read returns the content of a file of at most so many bytes. A missing one is [fs.ErrNotExist].
func (c *Client) Read(ctx context.Context, url, env string, limit int64) ([]byte, error) {
	file, sum, err := c.findFile(ctx, url, env)
	if err != nil {
		return nil, err
	}
	return c.read(ctx, file, sum, limit)
}

func (c *Client) read(ctx context.Context, file remoteFile, sum message.Hash, limit int64) (content []byte, _ error) {
	download, err := c.reader(ctx, file, sum)
	if err == nil {
		content, err = io.ReadAll(io.LimitReader(download, limit+1))
	}
	if int64(len(content)) > limit {
		return nil, fmt.Errorf("the file at the path %s is over %d MiB", file, limit>>20)
	} else if err != nil {
		return nil, fmt.Errorf("%s: %w", file, err)
	}
	return content, nil
}

func (c *Client) fileText(ctx context.Context, a urlArgs) (any, error) {
	return c.withFile(ctx, a, false, func(file remoteFile, sum message.Hash) (any, error) {
		content, err := c.read(ctx, file, sum, maxFileText)
		if err == nil && !utf8.Valid(content) {
			err = fmt.Errorf("the file at the path %s is not UTF-8 text", file)
		}
		return string(content), err
	})
}

func (c *Client) cacheFile(ctx context.Context, a cacheFileArgs) (any, error) {
	if c.CacheDir == "" {
		return nil, errors.New("the minion has no cache folder")
	}
	if file, err := c.parseURL(a.Path, string(a.Saltenv)); err == nil && (!filepath.IsLocal(file.env) || !filepath.IsLocal(file.path)) {
		return nil, fmt.Errorf("the path and saltenv of %s lead out of the cache folder", file)
	}
	return c.withFile(ctx, a.urlArgs, false, func(file remoteFile, sum message.Hash) (any, error) {
		dest := filepath.Join(c.CacheDir, "files", file.env, file.path)
		if holds(dest, sum) {
			return dest, nil
		}
		// On the master a file may have become a folder, or a folder a file.
		if info, err := os.Lstat(filepath.Dir(dest)); err == nil && info.Mode().IsRegular() {
			_ = os.Remove(filepath.Dir(dest))
		} else if system.IsDir(dest) && filepath.Clean(file.path) != "." {
			_ = os.RemoveAll(dest)
		}
		if err := os.MkdirAll(filepath.Dir(dest), 0o700); err != nil {
			return nil, err
		}
		return dest, system.ReplaceFile(dest, 0o600, func(w io.Writer) error { return c.fetch(ctx, file, sum, w) })
	})
}

func (c *Client) getFile(ctx context.Context, a getFileArgs) (any, error) {
	if !filepath.IsAbs(a.Dest) {
		return nil, function.Decline("dest", "want an absolute path")
	}
	return c.withFile(ctx, urlArgs{a.Path, a.Saltenv}, "", func(file remoteFile, sum message.Hash) (any, error) {
		dest := a.Dest
		if strings.HasSuffix(dest, "/") {
			dest += path.Base(file.path)
		} else if system.IsDir(dest) || strings.HasSuffix(dest, `\`) {
			dest += string(filepath.Separator) + path.Base(file.path)
		}
		return dest, c.store(ctx, file, sum, dest, a.Makedirs)
	})
}

// Copy is cp.get_file with makedirs, for a name that the master has listed.
func (c *Client) Copy(ctx context.Context, name, env, dest string) error {
	file := literal(name, env)
	sum, err := masters.Ask(ctx, c.Masters, message.FileHash{File: file.name()})
	if err != nil || sum.Sum == "" {
		return cmp.Or[error](err, missingFile{file})
	}
	return c.store(ctx, file, sum, dest, true)
}

func (c *Client) store(ctx context.Context, file remoteFile, sum message.Hash, dest string, makeDirs bool) error {
	if holds(dest, sum) {
		return nil
	}
	if folder := filepath.Dir(dest); makeDirs {
		if err := os.MkdirAll(folder, 0o777); err != nil {
			return fmt.Errorf("the folder of dest: %w", err)
		}
	} else if !system.IsDir(folder) {
		return fmt.Errorf("the folder of dest, %s, is missing; makedirs=True makes it", folder)
	}
	fetch := func(w io.Writer) error { return c.fetch(ctx, file, sum, w) }
	if _, err := os.Lstat(dest); err == nil {
		return system.RewriteFile(dest, fetch)
	}
	return system.ReplaceFile(dest, 0o666, fetch)
}

func (c *Client) push(ctx context.Context, a pushArgs) (_ bool, err error) {
	if !filepath.IsAbs(a.Path) || strings.Contains(a.Path, "../") {
		return false, fmt.Errorf("the path %s is not absolute, or has ../ in it", a.Path)
	}
	if strings.Contains(a.UploadPath, "../") {
		return false, fmt.Errorf("the upload_path %s has ../ in it", a.UploadPath)
	}
	if !a.KeepSymlinks {
		if a.Path, err = filepath.EvalSymlinks(a.Path); err != nil {
			return false, fmt.Errorf("the path: %w", err)
		}
	}
	if info, err := os.Stat(a.Path); err != nil || !info.Mode().IsRegular() {
		return false, fmt.Errorf("the path %s: %w", a.Path, cmp.Or(err, errors.New("not a regular file")))
	}
	file, err := os.Open(a.Path)
	if err != nil {
		return false, err
	}
	defer file.Close()
	name := cmp.Or(a.UploadPath, a.Path)
	parts := strings.Split(strings.Trim(filepath.ToSlash(filepath.Clean(name[len(filepath.VolumeName(name)):])), "/"), "/")
	chunk := make([]byte, uploadChunk)
	for offset := int64(0); ; {
		n, err := file.ReadAt(chunk, offset)
		if err != nil && !errors.Is(err, io.EOF) {
			return false, err
		}
		// The master appends, so a chunk must not arrive twice.
		stored, err := masters.Tell(ctx, c.Masters, message.Upload{Path: parts, Offset: offset, Data: chunk[:n]})
		if err != nil || !stored {
			return false, cmp.Or(err, errors.New("the master refused the file at this path or upload_path (see its file_recv and file_recv_max_size)"))
		}
		if offset += int64(n); n < len(chunk) {
			return true, nil
		}
	}
}
