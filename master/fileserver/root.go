package fileserver

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"syscall"
)

// maxLinks bounds the links that one path may pass, as Linux does.
const maxLinks = 40

var errEscapes = errors.New("a link leads out of the roots")

// Root is a folder on disk or a file system. Set one of the two.
type Root struct {
	Dir string
	// FS must implement [fs.ReadLinkFS] if it has links, as that of [os.DirFS] does.
	// They are followed only within it.
	FS fs.FS
}

// confined is a root as a file system in which no link leads astray.
type confined struct {
	Root
	allowed []string
}

func isAbsent(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, errEscapes) || errors.Is(err, fs.ErrInvalid) ||
		errors.Is(err, syscall.ENOTDIR) || errors.Is(err, syscall.ELOOP) || errors.Is(err, syscall.ENAMETOOLONG)
}

// onDisk returns the allowed folder that name really lies in, and its path from there.
func (c confined) onDisk(name string) (dir, rel string, err error) {
	full := filepath.Join(c.Dir, filepath.FromSlash(name))
	if _, err := os.Stat(full); err != nil {
		return "", "", err
	}
	if full, err = realPath(full); err != nil {
		return "", "", err
	}
	for _, dir := range append([]string{c.Dir}, c.allowed...) {
		// Roots are resolved each time, as a deployment may be a link that is swapped.
		if dir, err := realPath(dir); err == nil {
			if rel, err := filepath.Rel(dir, full); err == nil && filepath.IsLocal(rel) {
				return dir, rel, nil
			}
		}
	}
	return "", "", errEscapes
}

func realPath(name string) (string, error) {
	name, err := filepath.Abs(name)
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(name)
}

// holdsTarget reports whether a link stays within its own root by Salt's
// reckoning, which takes a leading ".." from the link and not from its folder.
func (c confined) holdsTarget(link, target string) bool {
	if c.FS != nil {
		return true
	}
	root, err := realPath(c.Dir)
	if !filepath.IsAbs(target) {
		if !strings.HasPrefix(target, "..") {
			link = path.Dir(link)
		}
		target = filepath.Join(root, link, target)
	}
	if resolved, err := realPath(target); err == nil {
		target = resolved
	}
	return err == nil && strings.HasPrefix(target+string(filepath.Separator), root+string(filepath.Separator))
}

// inFS returns the path without links that name stands for.
func (c confined) inFS(name string) (string, error) {
	done, links := ".", 0
	for rest := name; rest != ""; {
		var part string
		part, rest, _ = strings.Cut(rest, "/")
		next := path.Join(done, part)
		if !fs.ValidPath(next) {
			return "", errEscapes
		}
		info, err := fs.Lstat(c.FS, next)
		if err != nil {
			return "", err
		}
		if info.Mode()&fs.ModeSymlink == 0 {
			done = next
			continue
		}
		target, err := fs.ReadLink(c.FS, next)
		switch links++; {
		case err != nil:
			return "", err
		case path.IsAbs(target) || filepath.IsAbs(target):
			return "", errEscapes
		case links > maxLinks:
			return "", syscall.ELOOP
		}
		rest = filepath.ToSlash(target) + "/" + rest
	}
	return done, nil
}

// resolve returns a name for the file that is the same by whichever links it is reached.
func (c confined) resolve(name string) (string, error) {
	if c.FS != nil {
		return c.inFS(name)
	}
	dir, rel, err := c.onDisk(name)
	return filepath.Join(dir, rel), err
}

func (c confined) Stat(name string) (fs.FileInfo, error) {
	name, err := c.resolve(name)
	switch {
	case err != nil:
		return nil, err
	case c.FS != nil:
		return fs.Stat(c.FS, name)
	}
	return os.Stat(name)
}

func (c confined) Open(name string) (fs.File, error) {
	if c.FS != nil {
		name, err := c.inFS(name)
		if err != nil {
			return nil, err
		}
		return c.FS.Open(name)
	}
	dir, rel, err := c.onDisk(name)
	if err != nil {
		return nil, err
	}
	return os.OpenInRoot(dir, rel) // holds even if a link appears meanwhile
}

// unconfined returns the root as it is, for listing folders that are known to lie inside.
func (c confined) unconfined() fs.FS {
	if c.FS != nil {
		return c.FS
	}
	return os.DirFS(c.Dir)
}
