package store

import (
	"errors"
	"io/fs"
	"slices"

	"golang.org/x/sys/unix"
)

// The calls here bypass os.File, which spends five more on each file to offer it to the poller.

func uninterrupted(call func() (int, error)) (int, error) {
	for {
		if n, err := call(); !errors.Is(err, unix.EINTR) {
			return n, err
		}
	}
}

func withFile(op, path string, flags int, use func(fd int) error) error {
	fd, err := uninterrupted(func() (int, error) { return unix.Open(path, flags|unix.O_CLOEXEC, fileMode) })
	if err == nil {
		err = errors.Join(use(fd), unix.Close(fd))
	}
	if err != nil {
		return &fs.PathError{Op: op, Path: path, Err: err}
	}
	return nil
}

func writeNew(path string, parts [][]byte) error {
	return withFile("write", path, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL, func(fd int) error {
		for len(parts) > 0 {
			n, err := uninterrupted(func() (int, error) { return unix.Writev(fd, parts) })
			if err != nil {
				return err
			}
			for ; len(parts) > 0 && n >= len(parts[0]); parts = parts[1:] {
				n -= len(parts[0])
			}
			if n > 0 {
				parts[0] = parts[0][n:]
			}
		}
		return nil
	})
}

// readFile reads a file that probably has this size.
func readFile(path string, size int64) ([]byte, error) {
	data := make([]byte, 0, min(size+1, 1<<30))
	err := withFile("read", path, unix.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK, func(fd int) error {
		for {
			data = slices.Grow(data, 1)
			n, err := uninterrupted(func() (int, error) { return unix.Read(fd, data[len(data):cap(data)]) })
			if err != nil {
				return err
			}
			if data = data[:len(data)+n]; n == 0 || int64(len(data)) == size {
				return nil
			}
		}
	})
	return data, err
}

func renameNoReplace(from, to string) error {
	_, err := uninterrupted(func() (int, error) {
		return 0, unix.Renameat2(unix.AT_FDCWD, from, unix.AT_FDCWD, to, unix.RENAME_NOREPLACE)
	})
	switch {
	case err == nil:
		return nil
	case errors.Is(err, unix.EINVAL), errors.Is(err, unix.ENOSYS): // NFS and old kernels
		return renameByLink(from, to)
	}
	return &fs.PathError{Op: "rename", Path: to, Err: err}
}
