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
		return writeAll(fd, writeDirect(fd, parts))
	})
}

func writeAll(fd int, parts [][]byte) error {
	for len(parts) > 0 {
		n, err := uninterrupted(func() (int, error) { return unix.Writev(fd, parts) })
		if err != nil {
			return err
		}
		parts = after(parts, n)
	}
	return nil
}

// after drops n bytes from the start of parts.
func after(parts [][]byte, n int) [][]byte {
	for ; len(parts) > 0 && n >= len(parts[0]); parts = parts[1:] {
		n -= len(parts[0])
	}
	if n > 0 {
		parts[0] = parts[0][n:]
	}
	return parts
}

// Files from directFrom bytes on are written past the system's cache, in pieces of directPiece.
// They are seldom read again, and filling the cache can cost more than all else that a large return does.
const directFrom, directPiece, directBlock = 1 << 20, 512 << 10, 4 << 10

// writeDirect returns what is left to write in the usual way: the end that fills no block, and
// all from the first failure on. Not every file system can do this, and a lasting error will show again.
func writeDirect(fd int, parts [][]byte) [][]byte {
	left := 0
	for _, part := range parts {
		left += len(part)
	}
	if left < directFrom {
		return parts
	} else if _, err := unix.FcntlInt(uintptr(fd), unix.F_SETFL, unix.O_DIRECT); err != nil {
		return parts
	}
	defer unix.FcntlInt(uintptr(fd), unix.F_SETFL, 0) //nolint:errcheck // if it fails, so does the next write
	buffer := make([]byte, directPiece)               // Go starts one of this size on a page, as the system wants
	for left >= directBlock {
		piece, filled := buffer[:min(directPiece, left&^(directBlock-1))], 0
		for _, part := range parts {
			filled += copy(piece[filled:], part)
		}
		n, _ := unix.Write(fd, piece)
		if n <= 0 {
			break
		}
		parts, left = after(parts, n), left-n
	}
	return parts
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
