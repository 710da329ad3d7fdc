// Package atomicfile replaces a file so that readers see the old content or the new, never a part.
package atomicfile

import (
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
)

// TempPrefix starts the name of a file that is still being written. Salt uses
// the same prefix, and its listings skip such files.
const TempPrefix = ".___atomic_write"

// Write replaces the file at path, whose folder must exist. The file is private
// until it is whole, and then has exactly this mode, whatever the umask. It
// survives the death of the process, but not always a power cut: see WriteSynced.
func Write(path string, data []byte, mode fs.FileMode) error {
	return write(path, data, mode, false)
}

// WriteSynced is Write for a file that must survive a power cut, such as a key.
func WriteSynced(path string, data []byte, mode fs.FileMode) error {
	if err := write(path, data, mode, true); err != nil {
		return err
	}
	// Some systems cannot sync a folder, and the content is safe either way.
	if dir, err := os.Open(filepath.Dir(path)); err == nil {
		_ = dir.Sync()
		_ = dir.Close()
	}
	return nil
}

// TempName returns a fresh name for a temporary file in dir.
func TempName(dir string) string {
	return filepath.Join(dir, TempPrefix+strconv.FormatUint(rand.Uint64(), 36))
}

func write(path string, data []byte, mode fs.FileMode, sync bool) error {
	temp := TempName(filepath.Dir(path))
	f, err := os.OpenFile(temp, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return fmt.Errorf("write %s: %w", path, err)
	}
	_, err = f.Write(data)
	if err == nil {
		err = f.Chmod(mode)
	}
	if err == nil && sync {
		err = f.Sync()
	}
	if err = errors.Join(err, f.Close()); err == nil {
		err = os.Rename(temp, path)
	}
	if err != nil {
		_ = os.Remove(temp)
		return fmt.Errorf("write %s: %w", path, err)
	}
	return nil
}
