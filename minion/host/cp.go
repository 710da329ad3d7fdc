package host

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/saltwire/saltwire/channel/message"
	"github.com/saltwire/saltwire/internal/atomicfile"
	"github.com/saltwire/saltwire/internal/lookup"
	"github.com/saltwire/saltwire/internal/py"
	"github.com/saltwire/saltwire/internal/sls"
	"github.com/saltwire/saltwire/minion/internal/function"
	"github.com/saltwire/saltwire/minion/internal/masters"
	"github.com/saltwire/saltwire/minion/internal/system"
	"github.com/saltwire/saltwire/minion/internal/values"
	"github.com/saltwire/saltwire/payload"
)

// source returns a file of the master, rendered if a template engine is named. The argument is the name of the URL.
func (h *host) source(ctx context.Context, argument, url, env string, engine, vars payload.Raw) ([]byte, error) {
	if !strings.HasPrefix(url, "salt://") {
		return nil, function.Decline(argument, "it does not start with salt://")
	} else if name, _ := engine.Text(); engine.Truthy() && name != "jinja" {
		return nil, function.Decline("template", "want jinja")
	}
	text, err := h.Files.Read(ctx, url, env, maxText)
	if err != nil || !engine.Truthy() {
		return text, err
	}
	session, rendered := h.templates.NewSession(ctx), ""
	file, err := session.Text(url, text)
	if err == nil {
		rendered, err = session.Template(ctx, file, cmp.Or(env, h.Files.SaltEnv, "base"), py.DictFromRaw(values.Overlay(vars)))
	}
	if sls.Unsupported(err) && !session.Called {
		return nil, function.Decline(argument, err.Error())
	} else if err != nil {
		return nil, errors.New(err.Error()) // what a function in it has declined or missed is not this call's to hand on
	}
	return []byte(rendered), nil
}

type templateArgs struct {
	pathArgs
	Dest     string `salt:"required"`
	Template string `default:"jinja"`
	Saltenv  function.EnvName
	Makedirs bool
	Kwargs   payload.Raw `salt:"kwargs"`
}

func (h *host) getTemplate(ctx context.Context, a templateArgs) (string, error) {
	if !filepath.IsAbs(a.Dest) || system.IsDir(a.Dest) {
		return "", function.Decline("dest", "want the absolute path of a file")
	}
	for _, name := range []string{"salt", "opts", "grains", "pillar", "context", "env", "from_str", "to_str", "tmplpath", "cachedir", "url"} {
		if a.Kwargs.Get(name) != nil {
			return "", function.Decline(name, "it is not a variable like others")
		}
	}
	text, err := h.source(ctx, "path", a.Path, string(a.Saltenv), payload.Text(a.Template), a.Kwargs)
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	} else if err == nil && a.Makedirs {
		err = os.MkdirAll(filepath.Dir(a.Dest), 0o777)
	}
	if err != nil {
		return "", err
	} else if !system.IsDir(filepath.Dir(a.Dest)) {
		return "", errors.New("the folder of dest is missing; makedirs=True makes it")
	}
	return a.Dest, atomicfile.Write(a.Dest, text, 0o600) // as in Salt, the file is replaced by a private one
}

type dirArgs struct {
	pathArgs
	Dest           string `salt:"required"`
	Saltenv        function.EnvName
	Template, Gzip function.Lacking
}

func (h *host) getDir(ctx context.Context, a dirArgs) (message.Names, error) {
	dir, ok := strings.CutPrefix(a.Path, "salt://")
	if dir = strings.TrimRight(dir, "/"); !ok || !fs.ValidPath(dir) || strings.ContainsAny(dir, `?|\`) {
		return nil, function.Decline("path", "want salt:// and the name of a folder")
	} else if !filepath.IsAbs(a.Dest) {
		return nil, function.Decline("dest", "want an absolute path")
	}
	listing := message.Listing{SaltEnv: cmp.Or(string(a.Saltenv), h.Files.SaltEnv, "base"), Prefix: dir}
	files, err := masters.Ask(ctx, h.Masters, message.FileList{Listing: listing})
	if err != nil {
		return nil, err
	}
	empty, err := masters.Ask(ctx, h.Masters, message.EmptyDirList{Listing: listing})
	var made []string
	for i, name := range slices.Concat(files, empty) {
		rest, inside := strings.CutPrefix(name, dir+"/")
		dest := a.Dest + "/" + path.Base(dir) + "/" + rest
		switch {
		case err != nil || !inside:
			continue
		case !filepath.IsLocal(rest):
			err = fmt.Errorf("the master lists %.200q, which leads out of dest", name)
		case i < len(files):
			err = h.Files.Copy(ctx, name, listing.SaltEnv, dest)
		default:
			err = os.MkdirAll(dest, 0o777)
		}
		made = append(made, dest)
	}
	slices.Sort(made)
	return made, err
}

type recvArgs struct {
	Files payload.Raw `salt:"required"`
	Dest  string      `salt:"required"`
}

// recv takes the texts that salt-cp sends.
func recv(_ context.Context, a recvArgs) (any, error) {
	for name, text := range a.Files.Fields() {
		if !values.IsText(name) || !values.IsText(text) {
			a.Files = nil
		}
	}
	if a.Files.Kind() != payload.KindMap {
		return nil, function.Decline("files", "want a map from names to UTF-8 texts")
	} else if !filepath.IsAbs(a.Dest) {
		return nil, function.Decline("dest", "want an absolute path")
	}
	written, failures := map[string]bool{}, 0
	for key, text := range a.Files.Fields() {
		name, _ := key.Text()
		dest, base := a.Dest, name[strings.LastIndexByte(name, '/')+1:]
		if system.IsDir(dest) {
			dest = lookup.JoinPaths(dest, base)
		} else if !system.IsDir(lookup.DirName(dest)) && base != path.Base(dest) {
			return function.Result{Value: "Destination unavailable", Retcode: 1}, nil
		}
		content, _ := text.Bytes()
		if written[dest] = os.WriteFile(dest, content, 0o666) == nil; !written[dest] {
			failures = 1
		}
	}
	return function.Result{Value: written, Retcode: failures}, nil
}

type chunkArgs struct {
	Dest       string      `salt:"required"`
	Chunk      payload.Raw `salt:"required"`
	Append     bool
	Compressed bool `default:"true"`
	Mode       payload.Raw
}

// content is whole before the file is touched.
func (a chunkArgs) content() ([]byte, error) {
	encoded, isText := a.Chunk.Text()
	data, err := base64.StdEncoding.DecodeString(encoded)
	if !isText || err != nil {
		return nil, function.Decline("chunk", "want a text in base64")
	} else if !a.Compressed || len(data) == 0 {
		return data, nil
	}
	unpacked, err := gzip.NewReader(bytes.NewReader(data))
	if err == nil {
		data, err = io.ReadAll(io.LimitReader(unpacked, maxText+1))
	}
	if err != nil || len(data) > maxText {
		return nil, fmt.Errorf("the chunk is not compressed, or unpacks to over %d MiB", maxText>>20)
	}
	return data, nil
}

// recvChunk takes a part of a file from salt-cp --chunked, or with no chunk makes a folder.
func recvChunk(_ context.Context, a chunkArgs) (bool, error) {
	mode, hasMode := a.Mode.Int()
	switch {
	case !filepath.IsAbs(a.Dest):
		return false, function.Decline("dest", "want an absolute path")
	case !a.Mode.IsNil() && (!hasMode || mode < 0 || mode > 0o177777):
		return false, function.Decline("mode", "want a file's mode as a number")
	case a.Chunk.IsNil():
		return true, os.MkdirAll(a.Dest, 0o777)
	}
	data, err := a.content()
	if err != nil {
		return false, err
	} else if err := os.MkdirAll(filepath.Dir(a.Dest), 0o777); err != nil {
		return false, err
	}
	flags, born := os.O_WRONLY|os.O_CREATE|os.O_TRUNC, fs.FileMode(0o666)
	if a.Append {
		flags, hasMode = os.O_WRONLY|os.O_CREATE|os.O_APPEND, false
	} else if hasMode {
		born = 0o600 // so that a secret is never open to more than its mode says
	}
	file, err := os.OpenFile(a.Dest, flags, born)
	if err != nil {
		return false, err
	}
	if _, err = file.Write(data); err == nil && hasMode {
		err = file.Chmod(modeOf(int(mode)))
	}
	return true, cmp.Or(err, file.Close())
}

func cpFunctions() function.Table {
	return function.Table{
		"cp.recv":         function.OnHost(fact("Writes the files that salt-cp sends.", recv)),
		"cp.recv_chunked": function.OnHost(fact("Writes a part of a file that salt-cp --chunked sends.", recvChunk)),
		"cp.get_dir":      function.OnHost(function.Define("Copies a folder of the master into a folder.", (*host).getDir)),
		"cp.get_template": function.OnHost(function.Define("Renders a Jinja template of the master into a file.", (*host).getTemplate)),
	}
}
