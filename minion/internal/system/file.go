package system

import (
	"cmp"
	"encoding/hex"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/saltwire/saltwire/internal/atomicfile"
	"github.com/saltwire/saltwire/internal/hashtype"
)

// RewriteFile writes into a file that is there, once the new content is whole. So its other
// names, its mounts and its attributes stay, and a link that leads nowhere yet is followed.
func RewriteFile(path string, write func(io.Writer) error) error {
	staged, err := os.CreateTemp(filepath.Dir(path), atomicfile.TempPrefix)
	if err != nil { // a file may be writable where its folder is not
		if staged, err = os.CreateTemp("", atomicfile.TempPrefix); err != nil {
			return err
		}
	}
	defer os.Remove(staged.Name())
	defer staged.Close()
	if err := write(staged); err != nil {
		return err
	}
	if _, err := staged.Seek(0, io.SeekStart); err != nil {
		return err
	}
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("%s is not a regular file", path)
	}
	dest, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o666)
	if err != nil {
		return err
	}
	// Cutting it short comes last, so that its blocks stay its own on a disk that is filling up.
	size, err := io.Copy(dest, staged)
	if err == nil {
		err = dest.Truncate(size)
	}
	return cmp.Or(err, dest.Sync(), dest.Close())
}

// ReplaceFile writes a file whole or not at all. It follows a link, and keeps the mode and the owner.
// The mode, less the umask, is for a new file.
func ReplaceFile(path string, mode fs.FileMode, write func(io.Writer) error) error {
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		path = resolved
	}
	old, err := os.Stat(path)
	if err == nil && !old.Mode().IsRegular() {
		return fmt.Errorf("%s is not a regular file", path)
	}
	if old != nil {
		mode = 0o600
	}
	temp, err := os.OpenFile(atomicfile.TempName(filepath.Dir(path)), os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	defer os.Remove(temp.Name())
	if err = write(temp); err == nil && old != nil {
		err = cmp.Or(copyOwner(temp, old), temp.Chmod(old.Mode()))
	}
	if err = cmp.Or(err, temp.Sync(), temp.Close()); err != nil {
		return err
	}
	return os.Rename(temp.Name(), path)
}

// IsDir follows links.
func IsDir(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

// HashFile returns a file's digest in hex. The kind is a value of Salt's hash_type.
func HashFile(path, kind string) (string, error) {
	newHash, err := hashtype.Lookup(kind)
	if err != nil {
		return "", err
	}
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	sum := newHash()
	_, err = io.Copy(sum, file)
	return hex.EncodeToString(sum.Sum(nil)), err
}
