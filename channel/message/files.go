package message

import (
	"encoding/binary"
	"errors"
	"fmt"
	"strings"

	"github.com/vmihailenco/msgpack/v5/msgpcode"

	"github.com/saltwire/saltwire/payload"
)

// File names a served file.
type File struct {
	// Path lies within the environment. It may end in "?saltenv=name", unless it starts with "|".
	Path    string `json:"path"`
	SaltEnv string `json:"saltenv"`
}

// Split returns the environment and the name that the request means. Neither has been checked.
func (f File) Split() (env, name string) {
	if name, literal := strings.CutPrefix(f.Path, "|"); literal {
		return f.SaltEnv, name
	}
	name, query, _ := strings.Cut(f.Path, "?")
	query, _, _ = strings.Cut(query, "?")
	for parameter := range strings.SplitSeq(query, "&") {
		if value, ok := strings.CutPrefix(parameter, "saltenv="); ok {
			f.SaltEnv = value
		}
	}
	return f.SaltEnv, name
}

// Envs asks for the names of the environments.
type Envs struct{}

// Command is _file_envs.
func (Envs) Command() string { return "_file_envs" }
func (Envs) reply(Names)     {}

// FileHash asks for a file's [Hash].
type FileHash struct{ File }

// Command is _file_hash.
func (FileHash) Command() string { return "_file_hash" }
func (FileHash) reply(Hash)      {}

// Hash is the digest of a file. The zero value says that there is no such file.
type Hash struct {
	// Type is a value of Salt's hash_type, and Sum is in lower-case hex.
	Type string `json:"hash_type"`
	Sum  string `json:"hsum"`
}

// MarshalPayload writes an empty text for a missing file.
func (h Hash) MarshalPayload() (payload.Raw, error) {
	if h == (Hash{}) {
		return payload.Text(""), nil
	}
	return encodeFields(h)
}

// UnmarshalPayload reverses MarshalPayload.
func (h *Hash) UnmarshalPayload(value payload.Raw) error {
	if *h = (Hash{}); !value.Truthy() {
		return nil
	}
	return decodeFields(value, h)
}

// FileFind asks whether a file exists. The reply is a [Found].
type FileFind struct{ File }

// Command is _file_find.
func (FileFind) Command() string { return "_file_find" }
func (FileFind) reply(Found)     {}

// Found describes a file. The zero value says that there is no such file.
type Found struct {
	// Path is the file's place on the disk of Salt's master. Name is its path within the environment.
	Path string `json:"path"`
	Name string `json:"rel"`
	// Stat has the ten numbers of Python's os.stat, of which the first is the mode.
	Stat []int64 `json:"stat,omitempty"`
	// Backend names the file server, such as roots.
	Backend string `json:"back,omitempty"`
}

// FileHashAndStat asks for a file's [HashAndStat].
type FileHashAndStat struct{ File }

// Command is _file_hash_and_stat.
func (FileHashAndStat) Command() string   { return "_file_hash_and_stat" }
func (FileHashAndStat) reply(HashAndStat) {}

// HashAndStat is a file's hash, with the Stat of [Found].
type HashAndStat struct {
	Hash Hash
	Stat []int64
}

// MarshalPayload writes a list of the two.
func (h HashAndStat) MarshalPayload() (payload.Raw, error) {
	return payload.Marshal([]any{h.Hash, h.Stat})
}

// UnmarshalPayload reverses MarshalPayload.
func (h *HashAndStat) UnmarshalPayload(value payload.Raw) error {
	var pair [2]payload.Raw
	if err := value.Decode(&pair); err != nil {
		return err
	}
	return errors.Join(pair[0].Decode(&h.Hash), pair[1].Decode(&h.Stat))
}

// FileChunk asks for a [Chunk] of a file.
type FileChunk struct {
	File
	Offset int64 `json:"loc"`
}

// Command is _serve_file.
func (FileChunk) Command() string { return "_serve_file" }
func (FileChunk) reply(Chunk)     {}

// Chunk is up to 1 MiB of a file, and has no Data at its end.
type Chunk struct {
	Data []byte
	// Name is the file's clean path. It is empty if there is no such file.
	Name string
}

// MarshalPayload writes the chunk.
func (c Chunk) MarshalPayload() (payload.Raw, error) {
	return AppendChunk(nil, func(dst []byte) ([]byte, string, error) { return append(dst, c.Data...), c.Name, nil })
}

// UnmarshalPayload reads the chunk, whose Data shares the value's memory.
func (c *Chunk) UnmarshalPayload(value payload.Raw) error {
	var ok bool
	if c.Data, ok = value.Get("data").Bytes(); !ok {
		return fmt.Errorf("%.80s is not a chunk of a file", value)
	}
	c.Name, _ = value.Get("dest").Text()
	return nil
}

// AppendChunk encodes a [Chunk] without copying its data: read appends that, and returns the file's name.
func AppendChunk(dst []byte, read func(dst []byte) ([]byte, string, error)) (payload.Raw, error) {
	head := append(payload.AppendString(payload.AppendMapHeader(dst, 2), "data"), msgpcode.Bin32, 0, 0, 0, 0)
	filled, name, err := read(head)
	if err != nil {
		return nil, err
	} else if len(filled) < len(head) {
		return nil, errors.New("a file's data was not appended to the buffer")
	}
	binary.BigEndian.PutUint32(filled[len(head)-4:], uint32(len(filled)-len(head)))
	return payload.AppendString(payload.AppendString(filled, "dest"), name), nil
}

// Names is a list of paths or environments. Nil is written as an empty list.
type Names []string

// MarshalPayload writes the list.
func (n Names) MarshalPayload() (payload.Raw, error) { return payload.Texts(n), nil }

// Listing says which names of an environment are wanted.
type Listing struct {
	SaltEnv string `json:"saltenv"`
	// Prefix need not end at a slash.
	Prefix string `json:"prefix"`
}

// FileList asks for the [Names] of files.
type FileList struct{ Listing }

// Command is _file_list.
func (FileList) Command() string { return "_file_list" }
func (FileList) reply(Names)     {}

// DirList asks for the [Names] of folders.
type DirList struct{ Listing }

// Command is _dir_list.
func (DirList) Command() string { return "_dir_list" }
func (DirList) reply(Names)     {}

// EmptyDirList asks for the [Names] of empty folders.
type EmptyDirList struct{ Listing }

// Command is _file_list_emptydirs.
func (EmptyDirList) Command() string { return "_file_list_emptydirs" }
func (EmptyDirList) reply(Names)     {}

// LinkList asks for the symbolic links. The reply maps their names to their targets.
type LinkList struct{ Listing }

// Command is _symlink_list.
func (LinkList) Command() string         { return "_symlink_list" }
func (LinkList) reply(map[string]string) {}

// Upload brings part of a file to the minion's folder on the master, for cp.push. The reply says whether it was stored.
type Upload struct {
	// Path has the parts of the file's path.
	Path   []string `json:"path"`
	Offset int64    `json:"loc"`
	Data   []byte   `json:"data"`
}

// Command is _file_recv.
func (Upload) Command() string { return "_file_recv" }
func (Upload) reply(bool)      {}
