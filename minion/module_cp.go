package minion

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
	"unicode/utf8"

	"github.com/saltwire/saltwire/payload"
)

const uploadChunk = 256 << 10

// maxFileText bounds the result of cp.get_file_str, as a larger one would not fit a message.
const maxFileText = 128 << 20

type (
	urlArgs struct {
		Path    string `salt:"required"`
		Saltenv envName
	}
	cacheFileArgs struct {
		urlArgs
		// These are for other schemes.
		SourceHash         lacking
		VerifySSL, UseEtag payload.Raw
	}
	getFileArgs struct {
		Path           string `salt:"required"`
		Dest           string `salt:"required"`
		Saltenv        envName
		Makedirs       bool
		Template, Gzip lacking
	}
	pushArgs struct {
		Path         string `salt:"required"`
		KeepSymlinks bool
		UploadPath   string
		RemoveSource lacking
	}
)

func cpModule() map[string]*function {
	type listArgs struct {
		Saltenv envName
		Prefix  payload.Raw
	}
	lister := func(doc, cmd string) *function {
		return define(doc, func(m *Minion, ctx context.Context, a listArgs) (payload.Raw, error) {
			if a.Prefix != nil && !isText(a.Prefix) {
				return nil, decline("prefix", "want UTF-8 text, found "+describe(a.Prefix))
			}
			return m.askFor(ctx, payload.KindList, cmd, new(payload.Builder).Text("saltenv", m.saltenv(string(a.Saltenv))).Raw("prefix", orText(a.Prefix, "")))
		})
	}
	return map[string]*function{
		"cp.list_master":      lister("Lists the master's files.", "_file_list"),
		"cp.list_master_dirs": lister("Lists the master's folders.", "_dir_list"),
		"cp.envs": define("Lists the master's environments.", func(m *Minion, ctx context.Context, _ none) (payload.Raw, error) {
			return m.askFor(ctx, payload.KindList, "_file_envs", new(payload.Builder))
		}),
		"cp.hash_file": define("Returns the hash of a file of the master.", func(m *Minion, ctx context.Context, a urlArgs) (any, error) {
			return m.withFile(ctx, a, "", func(_ remoteFile, sum payload.Raw) (any, error) { return sum, nil })
		}),
		"cp.get_file_str": define("Returns the content of a file of the master.", (*Minion).fileText),
		"cp.cache_file":   define("Copies a file of the master into the cache, and returns where it is.", (*Minion).cacheFile),
		"cp.get_file":     onHost(define("Copies a file of the master to a path.", (*Minion).getFile)),
		"cp.push":         onHost(define("Copies a file to the master, which needs file_recv.", (*Minion).push)),
	}
}

// withFile calls f with a file and its hash, or returns the value that Salt has for a missing one.
func (m *Minion) withFile(ctx context.Context, a urlArgs, missing any, f func(remoteFile, payload.Raw) (any, error)) (any, error) {
	if !strings.HasPrefix(a.Path, scheme) {
		return nil, decline("path", "it does not start with "+scheme)
	}
	file, sum, err := m.findFile(ctx, a.Path, string(a.Saltenv))
	if _, absent := errors.AsType[missingFile](err); absent {
		return missing, nil
	} else if err != nil {
		return nil, err
	}
	return f(file, sum)
}

// boundedText fails once it is full.
type boundedText struct{ text strings.Builder }

func (b *boundedText) Write(p []byte) (int, error) {
	if b.text.Len()+len(p) > maxFileText {
		return 0, fmt.Errorf("the file at this path is over %d MiB", maxFileText>>20)
	}
	return b.text.Write(p)
}

func (m *Minion) fileText(ctx context.Context, a urlArgs) (any, error) {
	return m.withFile(ctx, a, false, func(file remoteFile, sum payload.Raw) (any, error) {
		var content boundedText
		if err := m.fetch(ctx, file, sum, &content); err != nil {
			return nil, err
		}
		if !utf8.ValidString(content.text.String()) {
			return nil, fmt.Errorf("the file at the path %s is not UTF-8 text", file)
		}
		return content.text.String(), nil
	})
}

func (m *Minion) cacheFile(ctx context.Context, a cacheFileArgs) (any, error) {
	if m.cfg.CacheDir == "" {
		return nil, errors.New("the minion has no cache folder")
	}
	if file, err := m.parseURL(a.Path, string(a.Saltenv)); err == nil && (!filepath.IsLocal(file.env) || !filepath.IsLocal(file.path)) {
		return nil, fmt.Errorf("the path and saltenv of %s lead out of the cache folder", file)
	}
	return m.withFile(ctx, a.urlArgs, false, func(file remoteFile, sum payload.Raw) (any, error) {
		dest := filepath.Join(m.cfg.CacheDir, "files", file.env, file.path)
		if holds(dest, sum) {
			return dest, nil
		}
		// On the master a file may have become a folder, or a folder a file.
		if info, err := os.Lstat(filepath.Dir(dest)); err == nil && info.Mode().IsRegular() {
			_ = os.Remove(filepath.Dir(dest))
		} else if isDir(dest) && filepath.Clean(file.path) != "." {
			_ = os.RemoveAll(dest)
		}
		if err := os.MkdirAll(filepath.Dir(dest), 0o700); err != nil {
			return nil, err
		}
		return dest, replaceFile(dest, 0o600, func(w io.Writer) error { return m.fetch(ctx, file, sum, w) })
	})
}

func (m *Minion) getFile(ctx context.Context, a getFileArgs) (any, error) {
	if !filepath.IsAbs(a.Dest) {
		return nil, decline("dest", "want an absolute path")
	}
	return m.withFile(ctx, urlArgs{a.Path, a.Saltenv}, "", func(file remoteFile, sum payload.Raw) (any, error) {
		dest := a.Dest
		if strings.HasSuffix(dest, "/") {
			dest += path.Base(file.path)
		} else if isDir(dest) || strings.HasSuffix(dest, `\`) {
			dest += string(filepath.Separator) + path.Base(file.path)
		}
		if holds(dest, sum) {
			return dest, nil
		}
		if folder := filepath.Dir(dest); a.Makedirs {
			if err := os.MkdirAll(folder, 0o777); err != nil {
				return nil, fmt.Errorf("the folder of dest: %w", err)
			}
		} else if !isDir(folder) {
			return nil, fmt.Errorf("the folder of dest, %s, is missing; makedirs=True makes it", folder)
		}
		fetch := func(w io.Writer) error { return m.fetch(ctx, file, sum, w) }
		if _, err := os.Lstat(dest); err == nil {
			return dest, rewriteFile(dest, fetch)
		}
		return dest, replaceFile(dest, 0o666, fetch)
	})
}

func (m *Minion) push(ctx context.Context, a pushArgs) (_ bool, err error) {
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
	parts := payload.Texts(strings.Split(strings.Trim(filepath.ToSlash(filepath.Clean(name[len(filepath.VolumeName(name)):])), "/"), "/"))
	chunk := make([]byte, uploadChunk)
	for offset := int64(0); ; {
		n, err := file.ReadAt(chunk, offset)
		if err != nil && !errors.Is(err, io.EOF) {
			return false, err
		}
		// The master appends, so a chunk must not arrive twice.
		reply, err := m.tell(ctx, "_file_recv", new(payload.Builder).Raw("path", parts).Int("loc", offset).Bytes("data", chunk[:n]))
		if err != nil || !isTrue(reply) {
			return false, cmp.Or(err, errors.New("the master refused the file at this path or upload_path (see its file_recv and file_recv_max_size)"))
		}
		if offset += int64(n); n < len(chunk) {
			return true, nil
		}
	}
}
