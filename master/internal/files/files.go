// Package files serves a minion's requests for files, and for the options that govern its states.
package files

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"syscall"

	"github.com/saltwire/saltwire/channel"
	"github.com/saltwire/saltwire/channel/message"
	"github.com/saltwire/saltwire/internal/filewire"
	"github.com/saltwire/saltwire/internal/gate"
	"github.com/saltwire/saltwire/internal/guest"
	"github.com/saltwire/saltwire/internal/recent"
	"github.com/saltwire/saltwire/internal/reply"
	"github.com/saltwire/saltwire/internal/spare"
	"github.com/saltwire/saltwire/job/target"
	"github.com/saltwire/saltwire/master/fileserver"
	"github.com/saltwire/saltwire/payload"
	"github.com/saltwire/saltwire/retry"
)

const (
	// chunkSize is the most that one request gets of a file, as in Salt.
	chunkSize = 1 << 20
	// maxChunks bounds the chunks that are being read or wait to be sealed.
	maxChunks = 32
)

// Config is what the service needs of its master.
type Config struct {
	Source fileserver.Source
	Lane   *guest.Lane
	// StateOptions replace entries of [StateDefaults].
	StateOptions payload.Map
	Nodegroups   func() target.Nodegroups
	// MaxUpload is the size of the largest file that a minion may store under CacheDir.
	MaxUpload int64
	CacheDir  string
	Log       *slog.Logger
}

type service struct {
	Config
	chunks  gate.Gate
	buffers spare.Pool[[]byte]

	mu    sync.Mutex
	lists recent.Map[listKey, payload.Raw]
}

// listKey names a whole list, which every minion asks for before its states.
type listKey struct {
	listing *fileserver.Listing
	cmd     string
}

// Serve adds the routes.
func Serve(routes map[string]channel.Route, cfg Config) error {
	s := &service{Config: cfg, chunks: make(gate.Gate, maxChunks)}
	s.lists.Size = 4
	channel.Serve(routes, func(ctx context.Context, _ string, _ message.Envs) (message.Names, error) { return s.envs(ctx) })
	channel.Serve(routes, func(ctx context.Context, _ string, q message.FileHash) (message.Hash, error) {
		return s.hash(ctx, q.File)
	})
	channel.Serve(routes, func(ctx context.Context, _ string, q message.FileFind) (message.Found, error) {
		return s.find(ctx, q.File)
	})
	channel.Serve(routes, func(ctx context.Context, _ string, q message.FileHashAndStat) (message.HashAndStat, error) {
		hash, hashErr := s.hash(ctx, q.File)
		found, findErr := s.find(ctx, q.File)
		return message.HashAndStat{Hash: hash, Stat: found.Stat}, cmp.Or(hashErr, findErr)
	})
	channel.ServeEncoded(routes, s.chunk)
	channel.ServeEncoded(routes, func(ctx context.Context, _ string, q message.FileList) (payload.Raw, error) {
		return s.list(ctx, q.Command(), q.Listing, func(_, l *fileserver.Listing) any { return message.Names(l.Files) })
	})
	channel.ServeEncoded(routes, func(ctx context.Context, _ string, q message.DirList) (payload.Raw, error) {
		return s.list(ctx, q.Command(), q.Listing, func(all, l *fileserver.Listing) any {
			// Before Salt 3008, file.recurse asks with "folder/" and looks for "folder" in the answer.
			folder, slashed := strings.CutSuffix(q.Prefix, "/")
			if _, exists := slices.BinarySearch(all.Dirs, folder); slashed && exists {
				return message.Names(slices.Concat([]string{folder}, l.Dirs))
			}
			return message.Names(l.Dirs)
		})
	})
	channel.ServeEncoded(routes, func(ctx context.Context, _ string, q message.EmptyDirList) (payload.Raw, error) {
		return s.list(ctx, q.Command(), q.Listing, func(_, l *fileserver.Listing) any { return message.Names(l.EmptyDirs) })
	})
	channel.ServeEncoded(routes, func(ctx context.Context, _ string, q message.LinkList) (payload.Raw, error) {
		return s.list(ctx, q.Command(), q.Listing, func(_, l *fileserver.Listing) any {
			links := map[string]string{}
			for _, link := range l.Links {
				links[link.Name] = link.Target
			}
			return links
		})
	})
	channel.Serve(routes, s.stateOptions)
	channel.Serve(routes, s.serveUpload)
	if _, err := payload.Marshal(cfg.StateOptions); err != nil {
		return fmt.Errorf("state options: %w", err)
	}
	return nil
}

// ask calls the source. An error that asking again would not mend is marked as permanent.
func ask[T any](ctx context.Context, s *service, f func(context.Context) (T, error)) (T, error) {
	value, err := guest.Call(ctx, s.Lane, f)
	for _, lasting := range []error{fs.ErrPermission, fs.ErrInvalid, io.ErrUnexpectedEOF, syscall.EISDIR, syscall.ELOOP, syscall.ENAMETOOLONG} {
		if errors.Is(err, lasting) {
			return value, retry.Mark(err, retry.Permanent)
		}
	}
	return value, err
}

// unlessMissing lets a minion hear that a file is missing only if it is, since it acts on the absence.
func unlessMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

func (s *service) envs(ctx context.Context) ([]string, error) { return ask(ctx, s, s.Source.Envs) }

func (s *service) hash(ctx context.Context, f message.File) (message.Hash, error) {
	env, name := f.Split()
	hash, err := ask(ctx, s, func(ctx context.Context) (fileserver.Hash, error) { return s.Source.Hash(ctx, env, name) })
	if err != nil {
		return message.Hash{}, unlessMissing(err)
	}
	return message.Hash(hash), nil
}

// find gives the path within the environment where Salt gives the one on its disk.
func (s *service) find(ctx context.Context, f message.File) (message.Found, error) {
	env, name := f.Split()
	found, err := ask(ctx, s, func(ctx context.Context) (message.Found, error) {
		file, err := s.Source.Stat(ctx, env, name)
		if err != nil {
			return message.Found{}, err
		}
		stat := filewire.Stat(file.Info)
		return message.Found{Path: file.Name, Name: file.Name, Stat: stat[:], Backend: "roots"}, nil
	})
	return found, unlessMissing(err)
}

// chunk reads straight into the reply, whose buffer serves again once that has been sealed.
func (s *service) chunk(ctx context.Context, _ string, q message.FileChunk) (payload.Raw, error) {
	if q.Offset < 0 {
		return message.Encode(message.Chunk{})
	} else if err := s.chunks.Enter(ctx); err != nil {
		return nil, err
	}
	defer reply.Defer(ctx, s.chunks.Leave)
	env, name := q.Split()
	buffer := s.buffers.Get()
	chunk, err := ask(ctx, s, func(ctx context.Context) (payload.Raw, error) {
		return message.AppendChunk((*buffer)[:0], func(dst []byte) ([]byte, string, error) {
			return s.Source.AppendChunk(ctx, dst, env, name, q.Offset, chunkSize)
		})
	})
	if errors.Is(err, fs.ErrNotExist) && q.Offset == 0 {
		return message.Encode(message.Chunk{})
	} else if errors.Is(err, fs.ErrNotExist) { // an empty chunk would pass for the file's end
		return nil, retry.Mark(err, retry.Permanent)
	} else if err != nil {
		return nil, err
	}
	reply.Defer(ctx, func() { *buffer = chunk; s.buffers.Put(buffer) })
	return chunk, nil
}

func (s *service) list(ctx context.Context, cmd string, q message.Listing, pick func(all, wanted *fileserver.Listing) any) (payload.Raw, error) {
	return ask(ctx, s, func(ctx context.Context) (payload.Raw, error) {
		all, err := s.Source.List(ctx, q.SaltEnv)
		if err != nil {
			return nil, err
		} else if q.Prefix != "" {
			return message.Encode(pick(all, filewire.WithPrefix(all, q.Prefix)))
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		encoded, made := s.lists.Get(listKey{all, cmd})
		if !made {
			encoded, err = message.Encode(pick(all, all))
			s.lists.Put(listKey{all, cmd}, encoded)
		}
		return encoded, err
	})
}
