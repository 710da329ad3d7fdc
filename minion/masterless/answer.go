package masterless

import (
	"context"
	"errors"
	"io/fs"
	"slices"
	"strings"

	"github.com/saltwire/saltwire/channel/message"
	"github.com/saltwire/saltwire/master/fileserver"
	"github.com/saltwire/saltwire/master/pillar"
	"github.com/saltwire/saltwire/minion/internal/masters"
	"github.com/saltwire/saltwire/minion/internal/values"
	"github.com/saltwire/saltwire/payload"
)

const chunkSize = 1 << 20

// answer stands in for a master. As there, a missing file is an empty reply and no error.
func (m *module) answer(ctx context.Context, request any) (reply any, err error) {
	switch q := request.(type) {
	case message.Pillar:
		if m.pillar == nil {
			return values.Overlay(q.Override), nil
		}
		r := pillar.Request{Minion: m.id, Grains: q.Grains, SaltEnv: string(q.SaltEnv), PillarEnv: string(q.PillarEnv), Override: q.Override}
		return m.pillar.Pillar(ctx, r.Normal())
	case message.StateOptions:
		var roots payload.Builder
		for _, env := range m.envs {
			roots.Raw(env, payload.List())
		}
		return new(payload.Builder).Raw("file_roots", roots.Build()).Build(), nil
	case message.Tops:
		return values.Overlay(), nil
	case message.Envs:
		envs, err := m.files.Envs(ctx)
		return message.Names(envs), err
	case message.FileList:
		return m.list(ctx, q.Listing, func(l *fileserver.Listing) []string { return l.Files })
	case message.DirList:
		return m.list(ctx, q.Listing, func(l *fileserver.Listing) []string { return l.Dirs })
	case message.EmptyDirList:
		return m.list(ctx, q.Listing, func(l *fileserver.Listing) []string { return l.EmptyDirs })
	case message.FileHash:
		reply, err = m.hash(ctx, q.File)
	case message.FileHashAndStat:
		reply, err = m.stat(ctx, q.File)
	case message.FileChunk:
		var chunk message.Chunk
		env, name := q.Split()
		chunk.Data, chunk.Name, err = m.files.AppendChunk(ctx, nil, env, name, q.Offset, chunkSize)
		reply = chunk
	default:
		return nil, masters.ErrNone
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return reply, err
}

func (m *module) list(ctx context.Context, q message.Listing, pick func(*fileserver.Listing) []string) (message.Names, error) {
	all, err := m.files.List(ctx, q.SaltEnv)
	if err != nil {
		return nil, err
	}
	prefix := strings.Trim(q.Prefix, "/")
	return slices.DeleteFunc(slices.Clone(pick(all)), func(name string) bool { return !strings.HasPrefix(name, prefix) }), nil
}

func (m *module) hash(ctx context.Context, file message.File) (message.Hash, error) {
	env, name := file.Split()
	sum, err := m.files.Hash(ctx, env, name)
	return message.Hash{Type: sum.Type, Sum: sum.Sum}, err
}

func (m *module) stat(ctx context.Context, file message.File) (found message.HashAndStat, err error) {
	if found.Hash, err = m.hash(ctx, file); err != nil {
		return found, err
	}
	env, name := file.Split()
	f, err := m.files.Stat(ctx, env, name)
	if err == nil { // the places of the mode, the size and the time in Python's os.stat
		found.Stat = []int64{0: int64(f.Info.Mode().Perm()), 6: f.Info.Size(), 8: f.Info.ModTime().Unix(), 9: 0}
	}
	return found, err
}
