package files

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/saltwire/saltwire/channel/message"
)

// serveUpload answers a failure with false, which cp.push reports.
func (s *service) serveUpload(ctx context.Context, minion string, q message.Upload) (bool, error) {
	err := s.upload(minion, q)
	if err != nil {
		s.Log.WarnContext(ctx, "upload refused", "minion", minion, "error", err)
	}
	return err == nil, nil
}

func (s *service) upload(minion string, q message.Upload) error {
	data, offset, name := q.Data, q.Offset, filepath.Join(q.Path...)
	switch limit := s.MaxUpload; {
	case limit <= 0:
		return errors.New("uploads are off (see file_recv)")
	case offset < 0:
		return errors.New("the offset is negative")
	case offset > limit-int64(len(data)):
		return fmt.Errorf("%.200q is over %d bytes (see file_recv_max_size)", name, limit)
	case !filepath.IsLocal(name):
		return fmt.Errorf("%.200q is outside the minion's folder", name)
	}
	dir := filepath.Join(s.CacheDir, "minions", minion, "files")
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	if err := root.MkdirAll(filepath.Dir(name), 0o700); err != nil {
		return err
	}
	var size int64
	if info, err := root.Lstat(name); err == nil {
		if size = info.Size(); !info.Mode().IsRegular() {
			return fmt.Errorf("%.200q is not a regular file", name)
		}
	}
	if offset > size {
		return fmt.Errorf("the part of %.200q before byte %d has not arrived", name, offset)
	}
	file, err := root.OpenFile(name, os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	// Writing at the offset, and not at the end, makes a repeated chunk harmless.
	if offset == 0 {
		err = file.Truncate(0)
	}
	_, writeErr := file.WriteAt(data, offset)
	return errors.Join(err, writeErr, file.Close())
}
