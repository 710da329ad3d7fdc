package store

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/saltwire/saltwire/internal/atomicfile"
	"github.com/saltwire/saltwire/payload"
)

const (
	dirMode   = 0o700
	fileMode  = 0o600
	separator = string(filepath.Separator)
)

// statValue returns nil for a file that is missing, or empty as after a power cut.
func statValue(path string) (fs.FileInfo, error) {
	info, err := os.Lstat(path)
	switch {
	case err == nil && !info.Mode().IsRegular():
		return nil, fmt.Errorf("%s is not a regular file", path)
	case err == nil && info.Size() > 0:
		return info, nil
	case errors.Is(err, fs.ErrNotExist):
		err = nil
	}
	return nil, err
}

// readValue returns the msgpack value in a regular file, or nil if there is none.
func readValue(path string) (payload.Raw, error) {
	info, err := statValue(path)
	if info == nil {
		return nil, err
	}
	data, err := readFile(path, info.Size())
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	value, err := payload.Parse(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return value, nil
}

func hasContent(path string) bool {
	info, _ := statValue(path)
	return info != nil
}

// checkFolder refuses a link, which could lead a write elsewhere.
func checkFolder(path string) error {
	info, err := os.Lstat(path)
	if err == nil && !info.IsDir() {
		return fmt.Errorf("%s is not a folder", path)
	}
	return err
}

// createOnce makes a whole file appear under a name, unless one with content is
// there. Of callers that race, in any process, one creates it.
func createOnce(dir, name string, parts ...[]byte) (created bool, err error) {
	temp, path := atomicfile.TempName(dir), dir+separator+name
	if err = writeNew(temp, parts); err == nil {
		err = renameNoReplace(temp, path)
	}
	if errors.Is(err, fs.ErrExist) && !hasContent(path) {
		err = os.Rename(temp, path)
	}
	if err == nil {
		return true, nil
	}
	_ = os.Remove(temp)
	if errors.Is(err, fs.ErrExist) && hasContent(path) {
		return false, nil
	}
	return false, err
}

// renameByLink is a rename that fails if the new name is taken.
func renameByLink(from, to string) error {
	if err := os.Link(from, to); err != nil {
		return err
	}
	_ = os.Remove(from) // Readers skip it if it stays.
	return nil
}
