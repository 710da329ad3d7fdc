package minion

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/saltwire/saltwire/payload"
)

const uploadChunk = 256 << 10

type (
	urlArgs struct {
		Path    string `salt:"required"`
		SaltEnv string
	}
	getFileArgs struct {
		Path     string `salt:"required"`
		Dest     string `salt:"required"`
		SaltEnv  string
		Makedirs bool
	}
	pushArgs struct {
		Path         string `salt:"required"`
		KeepSymlinks bool
		UploadPath   string
	}
)

func cpModule() map[string]*function {
	type listArgs struct{ SaltEnv, Prefix string }
	lister := func(doc, cmd string) *function {
		return define(doc, func(m *Minion, ctx context.Context, a listArgs) (payload.Raw, error) {
			return m.ask(ctx, cmd, new(payload.Builder).Text("saltenv", m.saltenv(a.SaltEnv)).Text("prefix", a.Prefix))
		})
	}
	return map[string]*function{
		"cp.list_master":      lister("Lists the master's files.", "_file_list"),
		"cp.list_master_dirs": lister("Lists the master's folders.", "_dir_list"),
		"cp.envs": define("Lists the master's environments.", func(m *Minion, ctx context.Context, _ none) (payload.Raw, error) {
			return m.ask(ctx, "_file_envs", new(payload.Builder))
		}),
		"cp.hash_file": onFile("Returns the hash of a file of the master.", "", func(m *Minion, ctx context.Context, file remoteFile) (any, error) {
			return m.hashOf(ctx, file)
		}),
		"cp.get_file_str": onFile("Returns the content of a file of the master.", false, func(m *Minion, ctx context.Context, file remoteFile) (any, error) {
			var content bytes.Buffer
			err := m.fetch(ctx, file, &content)
			return content.String(), err
		}),
		"cp.cache_file": onFile("Copies a file of the master into the cache, and returns where it is.", false, (*Minion).cacheFile),
		"cp.get_file":   onHost(define("Copies a file of the master to a path.", (*Minion).getFile)),
		"cp.push":       onHost(define("Copies a file to the master, which needs file_recv.", (*Minion).push)),
	}
}

// onFile defines a function of one URL, with the value that Salt has for a missing file.
func onFile(doc string, missing any, f func(*Minion, context.Context, remoteFile) (any, error)) *function {
	return define(doc, func(m *Minion, ctx context.Context, a urlArgs) (any, error) {
		file, err := m.parseURL(a.Path, a.SaltEnv)
		if err != nil {
			return nil, err
		}
		value, err := f(m, ctx, file)
		if errors.Is(err, fs.ErrNotExist) {
			return missing, nil
		}
		return value, err
	})
}

func (m *Minion) cacheFile(ctx context.Context, file remoteFile) (any, error) {
	if m.cfg.CacheDir == "" {
		return nil, errors.New("the minion has no cache folder")
	}
	if !filepath.IsLocal(file.env) || !filepath.IsLocal(file.path) {
		return nil, fmt.Errorf("%s leads out of the cache folder", file)
	}
	if _, err := m.hashOf(ctx, file); err != nil {
		return nil, err
	}
	dest := filepath.Join(m.cfg.CacheDir, "files", file.env, file.path)
	if err := os.MkdirAll(filepath.Dir(dest), 0o700); err != nil {
		return nil, err
	}
	return dest, m.download(ctx, file, dest, 0o600)
}

func (m *Minion) getFile(ctx context.Context, a getFileArgs) (string, error) {
	file, err := m.parseURL(a.Path, a.SaltEnv)
	if err != nil {
		return "", err
	}
	if _, err := m.hashOf(ctx, file); errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	if info, err := os.Stat(a.Dest); err == nil && info.IsDir() || strings.HasSuffix(a.Dest, "/") {
		a.Dest = filepath.Join(a.Dest, filepath.Base(file.path))
	}
	if a.Makedirs {
		if err := os.MkdirAll(filepath.Dir(a.Dest), 0o755); err != nil {
			return "", err
		}
	}
	return a.Dest, m.download(ctx, file, a.Dest, 0o666)
}

func (m *Minion) push(ctx context.Context, a pushArgs) (_ bool, err error) {
	if !filepath.IsAbs(a.Path) {
		return false, fmt.Errorf("%s is not an absolute path", a.Path)
	}
	if !a.KeepSymlinks {
		if a.Path, err = filepath.EvalSymlinks(a.Path); err != nil {
			return false, err
		}
	}
	if info, err := os.Stat(a.Path); err != nil || !info.Mode().IsRegular() {
		return false, cmp.Or(err, fmt.Errorf("%s is not a regular file", a.Path))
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
		if err != nil || !reply.Truthy() {
			return false, cmp.Or(err, errors.New("the master refused the file (see its file_recv and file_recv_max_size)"))
		}
		if offset += int64(n); n < len(chunk) {
			return true, nil
		}
	}
}
