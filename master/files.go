package master

import (
	"context"
	"encoding/binary"
	"errors"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"github.com/saltwire/saltwire/channel"
	"github.com/saltwire/saltwire/internal/filewire"
	"github.com/saltwire/saltwire/payload"
)

// chunkSize is the most that one request gets of a file, as in Salt.
const chunkSize = 1 << 20

// emptyFS has no files.
type emptyFS struct{}

func (emptyFS) Open(string) (fs.File, error) { return nil, fs.ErrNotExist }

func fileOf(r *channel.Request) (env, name string) {
	path, _ := r.Load.Get("path").Text()
	saltenv := r.Load.Get("saltenv")
	env, ok := saltenv.Text()
	if !ok && saltenv.Kind() == payload.KindInt {
		env = saltenv.String()
	}
	return filewire.ParsePath(path, env)
}

// orMissing tells a minion that a file is missing only if it is. After any other
// error it gets no reply, since it would act on the absence.
func orMissing(reply payload.Raw, err error) (payload.Raw, error) {
	if errors.Is(err, fs.ErrNotExist) {
		return reply, nil
	}
	return nil, err
}

func (m *Master) serveEnvs(ctx context.Context, _ *channel.Request) (payload.Raw, error) {
	envs, err := m.cfg.Files.Envs(ctx)
	return payload.Texts(envs), err
}

func (m *Master) serveHash(ctx context.Context, r *channel.Request) (payload.Raw, error) {
	env, name := fileOf(r)
	hash, err := m.cfg.Files.Hash(ctx, env, name)
	if err != nil {
		return orMissing(payload.Text(""), err)
	}
	return new(payload.Builder).Text("hash_type", hash.Type).Text("hsum", hash.Sum).Build(), nil
}

// serveFind gives the path within the environment where Salt gives the one on its disk.
func (m *Master) serveFind(ctx context.Context, r *channel.Request) (payload.Raw, error) {
	env, name := fileOf(r)
	file, err := m.cfg.Files.Stat(ctx, env, name)
	if err != nil {
		return orMissing(new(payload.Builder).Text("path", "").Text("rel", "").Build(), err)
	}
	stat, err := payload.Marshal(filewire.Stat(file.Info))
	return new(payload.Builder).Text("path", file.Name).Text("rel", file.Name).Raw("stat", stat).Text("back", "roots").Build(), err
}

func (m *Master) serveHashAndStat(ctx context.Context, r *channel.Request) (payload.Raw, error) {
	hash, hashErr := m.serveHash(ctx, r)
	found, findErr := m.serveFind(ctx, r)
	return payload.List(hash, found.Get("stat")), errors.Join(hashErr, findErr)
}

func (m *Master) serveChunk(ctx context.Context, r *channel.Request) (payload.Raw, error) {
	env, name := fileOf(r)
	missing := new(payload.Builder).Text("data", "").Text("dest", "").Build()
	offset, ok := r.Load.Get("loc").Int()
	if !ok || offset < 0 {
		return missing, nil
	}
	// The chunk is read straight into the reply, behind a bin header whose length is filled in afterwards.
	const bin32 = 0xc6
	reply := m.chunks.Get()
	r.Done = func() { m.chunks.Put(reply) }
	head := append(payload.AppendString(payload.AppendMapHeader((*reply)[:0], 2), "data"), bin32, 0, 0, 0, 0)
	filled, dest, err := m.cfg.Files.AppendChunk(ctx, head, env, name, offset, chunkSize)
	if err != nil {
		return orMissing(missing, err)
	}
	binary.BigEndian.PutUint32(filled[len(head)-4:], uint32(len(filled)-len(head)))
	*reply = payload.AppendString(payload.AppendString(filled, "dest"), dest)
	return *reply, nil
}

func (m *Master) serveList(ctx context.Context, r *channel.Request) (payload.Raw, error) {
	env, _ := fileOf(r)
	listing, err := m.cfg.Files.List(ctx, env)
	if err != nil {
		return nil, err
	}
	prefix, _ := r.Load.Get("prefix").Text()
	// Before Salt 3008, file.recurse asks with "folder/" and looks for "folder" in the answer.
	folder, slashed := strings.CutSuffix(prefix, "/")
	var self []string
	if _, exists := slices.BinarySearch(listing.Dirs, folder); slashed && exists {
		self = []string{folder}
	}
	switch listing = filewire.WithPrefix(listing, prefix); r.Cmd {
	case "_file_list":
		return payload.Texts(listing.Files), nil
	case "_dir_list":
		return payload.Texts(slices.Concat(self, listing.Dirs)), nil
	case "_file_list_emptydirs":
		return payload.Texts(listing.EmptyDirs), nil
	}
	var links payload.Builder
	for _, link := range listing.Links {
		links.Text(link.Name, link.Target)
	}
	return links.Build(), nil
}

// stateDefaults are the options that a minion takes from its master before it runs states.
func stateDefaults() payload.Map {
	return payload.Map{
		{Key: "top_file_merging_strategy", Value: "merge"},
		{Key: "env_order", Value: []string{}},
		{Key: "default_top", Value: "base"},
		{Key: "renderer", Value: "jinja|yaml"},
		{Key: "failhard", Value: false},
		{Key: "state_top", Value: "top.sls"},
		{Key: "state_top_saltenv", Value: nil},
		{Key: "state_auto_order", Value: true},
		{Key: "state_events", Value: false},
		{Key: "state_aggregate", Value: false},
		{Key: "jinja_env", Value: payload.Map{}},
		{Key: "jinja_sls_env", Value: payload.Map{}},
		{Key: "jinja_lstrip_blocks", Value: false},
		{Key: "jinja_trim_blocks", Value: false},
	}
}

func (m *Master) serveStateOptions(ctx context.Context, _ *channel.Request) (payload.Raw, error) {
	envs, err := m.cfg.Files.Envs(ctx)
	if err != nil {
		return nil, err
	}
	var roots, groups payload.Builder
	for _, env := range envs {
		roots.Raw(env, payload.List())
	}
	for _, name := range slices.Sorted(maps.Keys(m.cfg.Nodegroups)) {
		groups.Raw(name, payload.Texts(m.cfg.Nodegroups[name]))
	}
	options := stateDefaults()
	for _, option := range m.cfg.StateOptions {
		options.Set(option.Key, option.Value)
	}
	options.Set("file_roots", roots.Build())
	options.Set("nodegroups", groups.Build())
	return payload.Marshal(options)
}
