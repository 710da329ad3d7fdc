package saltconfig

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/saltwire/saltwire/internal/match"
)

// File returns the absolute path of the role's main file.
func (c *Config) File() string { return c.file }

// Path returns an option that Salt puts under root_dir, such as autosign_file.
// It is empty if the option and def are.
func (c *Config) Path(name, def string) string { return c.underRoot(c.String(name, def)) }

func (c *Config) underRoot(path string) string {
	if path == "" {
		return ""
	}
	root, err := filepath.Abs(c.top.String("root_dir", "/"))
	if err != nil {
		c.top.Errorf("root_dir", "%w", err)
	}
	if path == root || strings.HasPrefix(path, root+string(filepath.Separator)) {
		return filepath.Clean(path)
	}
	return filepath.Join(root, path)
}

// PKIDir returns the folder of the keys.
func (c *Config) PKIDir() string { return c.underRoot(c.roleDir("pki_dir", "/etc/salt/pki/")) }

// CacheDir returns the cache folder.
func (c *Config) CacheDir() string { return c.underRoot(c.roleDir("cachedir", "/var/cache/salt/")) }

// SockDir returns the folder of the event bus. Salt moves one with a long name into the cache folder.
func (c *Config) SockDir() string {
	dir, cache := c.roleDir("sock_dir", "/var/run/salt/"), c.roleDir("cachedir", "/var/cache/salt/")
	if len(dir) > len(cache)+10 {
		dir = filepath.Join(cache, ".salt-unix")
	}
	return c.underRoot(dir)
}

func (c *Config) roleDir(name, parent string) string {
	dir := c.String(name, parent+string(c.role))
	if c.role == Minion && name != "sock_dir" && slices.Contains(c.Strings("append_minionid_config_dirs"), name) {
		return filepath.Join(dir, c.ID())
	}
	return dir
}

// Glob returns the existing paths that match, sorted, by the rules of Python's
// glob: a wildcard does not match a leading dot. A folder that cannot be read is an error.
func Glob(pattern string) ([]string, error) {
	pattern = filepath.Clean(pattern)
	if match.IsLiteral(pattern) {
		if _, err := os.Lstat(pattern); err != nil {
			return nil, unlessAbsent(err)
		}
		return []string{pattern}, nil
	}
	dirs, err := Glob(filepath.Dir(pattern))
	if err != nil {
		return nil, err
	}
	var paths []string
	last := filepath.Base(pattern)
	for _, dir := range dirs {
		entries, err := os.ReadDir(dir)
		if err = unlessAbsent(err); err != nil {
			return nil, err
		}
		for _, entry := range entries {
			if name := entry.Name(); (name[0] != '.' || last[0] == '.') && match.Glob(last, name) {
				paths = append(paths, filepath.Join(dir, name))
			}
		}
	}
	slices.Sort(paths)
	return paths, nil
}

func unlessAbsent(err error) error {
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
		return nil
	}
	return err
}
