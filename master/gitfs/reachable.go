package gitfs

import (
	"bufio"
	"cmp"
	"compress/zlib"
	"context"
	"encoding/binary"
	"io"
	"slices"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/filemode"
	githash "github.com/go-git/go-git/v5/plumbing/hash"
	"github.com/go-git/go-git/v5/storage/filesystem"
	"golang.org/x/sync/errgroup"
)

// copyReachable does what a server would: it adds one pack to a storage, with some objects and what else it lacks of theirs.
func copyReachable(ctx context.Context, from *objects, to *filesystem.Storage, want []plumbing.Hash) error {
	var lacking []plumbing.Hash
	seen := map[plumbing.Hash]bool{}
	for todo := slices.Clone(want); len(todo) > 0; {
		hash := todo[len(todo)-1]
		if todo = todo[:len(todo)-1]; seen[hash] {
			continue
		} else if seen[hash] = true; to.HasEncodedObject(hash) == nil {
			continue
		}
		others, files, err := from.referredBy(hash)
		if err != nil {
			return err
		} else if ctx.Err() != nil {
			return ctx.Err()
		}
		lacking, todo = append(lacking, hash), append(todo, others...)
		for _, file := range files {
			if !seen[file] && to.HasEncodedObject(file) != nil {
				lacking = append(lacking, file)
			}
			seen[file] = true
		}
	}
	if len(lacking) == 0 {
		return nil
	}
	pack, packer := io.Pipe()
	var packing errgroup.Group
	packing.Go(func() error { return packer.CloseWithError(from.pack(ctx, packer, lacking)) })
	defer packing.Wait() //nolint:errcheck // its error goes through the pipe
	defer pack.Close()
	return addPack(to, pack)
}

// pack writes objects in git's format for packs, one at a time. The encoder of go-git would read them all into memory first.
func (o *objects) pack(ctx context.Context, to io.Writer, hashes []plumbing.Hash) error {
	sum := githash.New(githash.CryptoType)
	out := bufio.NewWriter(io.MultiWriter(to, sum)) // it keeps an error for Flush
	_, _ = out.Write(binary.BigEndian.AppendUint32([]byte("PACK\x00\x00\x00\x02"), uint32(len(hashes))))
	deflate, _ := zlib.NewWriterLevel(out, zlib.BestSpeed)
	for _, name := range hashes {
		err := o.with(name, func(object plumbing.EncodedObject, content io.Reader) error {
			head := []byte{byte(object.Type())<<4 | byte(object.Size()&15)}
			if more := uint64(object.Size() >> 4); more > 0 {
				head[0] |= 0x80
				head = binary.AppendUvarint(head, more)
			}
			_, _ = out.Write(head)
			deflate.Reset(out)
			_, err := io.Copy(deflate, content)
			return cmp.Or(err, deflate.Close(), ctx.Err())
		})
		if err != nil {
			return err
		}
	}
	if err := out.Flush(); err != nil {
		return err
	}
	_, err := to.Write(sum.Sum(nil))
	return err
}

// referredBy returns the objects that one names, with the files apart, as those name none.
func (o *objects) referredBy(hash plumbing.Hash) (others, files []plumbing.Hash, err error) {
	kind, data, err := o.read(hash)
	if err != nil || kind == plumbing.BlobObject {
		return nil, nil, err
	} else if kind != plumbing.TreeObject {
		absent := func(parent plumbing.Hash) bool { return o.open().HasEncodedObject(parent) != nil } // as in a shallow clone
		return slices.Concat(headers(data, "object"), headers(data, "tree"), slices.DeleteFunc(headers(data, "parent"), absent)), nil, nil
	}
	entries, err := parseTree(data)
	for _, e := range entries {
		if e.mode == filemode.Dir {
			others = append(others, e.hash)
		} else {
			files = append(files, e.hash)
		}
	}
	return others, files, err
}
