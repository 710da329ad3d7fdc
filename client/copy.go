package client

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"slices"

	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/job/target"
	"github.com/saltwire/saltwire/payload"
)

// chunkSize keeps a piece, as base64, below the size at which Salt trims an event.
const chunkSize = 512 << 10

// CopyFile writes content to a path on the target's minions, as "salt-cp --chunked" does, and returns the ids of those that
// have all of it. The error is as that of [Collect]. The file gets its mode before its content. It is written
// in place, so a minion that fails may keep a part.
//
// The content is a job's argument, so it stays in the master's job cache, and on a master without
// zmq_filtering every minion can read it. Use pillar for secrets, and the file server for large files.
func (c *Client) CopyFile(ctx context.Context, to target.Target, path string, content io.Reader, mode fs.FileMode) ([]string, error) {
	if path == "" || mode&^fs.ModePerm != 0 {
		return nil, fmt.Errorf("%w: a copy needs a path, and a mode of permissions alone", job.ErrInvalid)
	}
	var ids []string
	var problems error
	send := func(chunk []byte, first bool) bool {
		answers, err := Call[payload.Raw](ctx, c, job.Request{Target: to, Fun: "cp.recv_chunked", Kwargs: map[string]any{
			"dest": path, "chunk": base64.StdEncoding.EncodeToString(chunk), "append": !first, "compressed": false, "mode": int(mode),
		}})
		problems, ids = errors.Join(problems, err), nil
		for _, id := range slices.Sorted(maps.Keys(answers)) {
			if answers[id].Kind() == payload.KindBool && answers[id].Truthy() {
				ids = append(ids, id)
			} else {
				problems = errors.Join(problems, &MinionError{id, fmt.Errorf("%w: %.300s", ErrFailed, answers[id])})
			}
		}
		to = target.List(ids...)
		return len(ids) > 0
	}
	chunk := make([]byte, chunkSize)
	for first := true; ; first = false {
		n, err := fill(content, chunk) // before anything is sent, so that content that cannot be read empties no file
		if err != nil && !errors.Is(err, io.EOF) {
			return nil, errors.Join(problems, fmt.Errorf("read the content: %w", err))
		}
		if first && !send(nil, true) || n > 0 && !send(chunk[:n], false) || err != nil {
			return ids, problems
		}
	}
}

// fill differs from io.ReadFull in that it does not take a reader's own io.ErrUnexpectedEOF for the end.
func fill(r io.Reader, chunk []byte) (n int, err error) {
	for n < len(chunk) && err == nil {
		var more int
		more, err = r.Read(chunk[n:])
		n += more
	}
	return n, err
}
