package fileserver

import (
	"context"
	"io/fs"
)

// Source is a master's files. It must be safe for concurrent use.
//
// The environment and the name come from a minion unchecked. An error that
// matches [fs.ErrNotExist] tells the minion that there is no such file. One that matches
// [fs.ErrPermission], or that package retry takes for permanent, fails its request at once. After any other it asks again.
type Source interface {
	// Envs returns the names of the environments.
	Envs(ctx context.Context) ([]string, error)
	Stat(ctx context.Context, env, name string) (File, error)
	Hash(ctx context.Context, env, name string) (Hash, error)
	// AppendChunk appends up to limit bytes of a file from offset on, and none at
	// its end. It also returns the file's clean name.
	AppendChunk(ctx context.Context, dst []byte, env, name string, offset int64, limit int) ([]byte, string, error)
	// List returns an empty Listing for an unknown environment. It may return the
	// same pointer while nothing changes. The caller does not change the Listing.
	List(ctx context.Context, env string) (*Listing, error)
}

// File is a file that can be served.
type File struct {
	// Name is the clean path within the environment.
	Name string
	Info fs.FileInfo
}

// Hash is the digest of a file.
type Hash struct {
	// Type is a value of Salt's hash_type, and Sum is in lower-case hex.
	Type, Sum string
}

// Listing is the content of an environment. Each list is sorted by name.
type Listing struct {
	Files, Dirs, EmptyDirs []string
	// Links are also among Files or Dirs. One that is followed out of its root is only there.
	Links []Link
}

// Link is a symbolic link, with its target as it is written.
type Link struct{ Name, Target string }
