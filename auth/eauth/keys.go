package eauth

import (
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/saltwire/saltwire/internal/atomicfile"
)

const (
	keyBytes = 56 // as in Salt: 76 characters
	// shortestKey is the length below which an existing file is not taken for a key.
	shortestKey = 32
)

// currentUser returns the name of the user that the program runs as.
func currentUser() string {
	if u, err := user.Current(); err == nil {
		return u.Username
	}
	return "root"
}

// keyUsers returns the users that publisher_acl names, or that it matches among the host's.
func (a *Authority) keyUsers() []string {
	names := slices.Collect(maps.Keys(a.config.PublisherACL))
	if a.config.KeyDir != "" && len(names) > 0 {
		if !a.config.KeysForUnknownUsers {
			names = slices.DeleteFunc(names, func(name string) bool { _, err := user.Lookup(name); return err != nil })
		}
		accounts, _ := os.ReadFile("/etc/passwd") // without it, only plain names get keys
		for line := range strings.Lines(string(accounts)) {
			if name, _, ok := strings.Cut(line, ":"); ok && !a.publisherACL(name).IsEmpty() {
				names = append(names, name)
			}
		}
	}
	return names
}

func (a *Authority) prepareKeys() error {
	dir := a.config.KeyDir
	if dir != "" {
		if err := os.MkdirAll(dir, 0o755); err != nil {
			return err
		}
	}
	for _, name := range slices.Concat(a.owners, a.keyUsers()) {
		if a.keys[name] != "" {
			continue
		}
		random := make([]byte, keyBytes)
		_, _ = rand.Read(random) // never fails
		a.keys[name] = base64.StdEncoding.EncodeToString(random)
		if dir == "" {
			continue
		}
		key, err := keepKey(dir, name, a.keys[name])
		if err == nil && !slices.Contains(a.owners, name) {
			err = letOthersEnter(dir)
		}
		if err != nil {
			return fmt.Errorf("key of user %q: %w", name, err)
		}
		a.keys[name] = key
	}
	return nil
}

// keepKey returns the key in a user's file. If there is none, or others could read it, it writes fresh there.
func keepKey(dir, name, fresh string) (string, error) {
	if strings.ContainsAny(name, "/\x00") {
		return "", errors.New("the name cannot be part of a file's name")
	}
	file := filepath.Join(dir, "."+strings.ReplaceAll(name, `\`, "_")+"_key")
	if info, err := os.Lstat(file); err == nil && info.Mode().IsRegular() && info.Mode().Perm()&0o007 == 0 {
		if key, err := os.ReadFile(file); err == nil && len(key) >= shortestKey {
			return string(key), nil
		}
	}
	if err := atomicfile.Write(file, []byte(fresh), 0o600); err != nil {
		return "", err
	}
	if u, err := user.Lookup(name); err == nil {
		if uid, err := strconv.Atoi(u.Uid); err == nil {
			// Only root may give a file away. Otherwise that is left to the operator, as in Salt.
			if err := os.Lchown(file, uid, -1); err != nil && !errors.Is(err, fs.ErrPermission) {
				return "", err
			}
		}
	}
	return fresh, nil
}

// letOthersEnter lets users reach their key files, though not list the folder.
func letOthersEnter(dir string) error {
	info, err := os.Stat(dir)
	if err != nil || info.Mode()&0o001 != 0 {
		return err
	}
	return os.Chmod(dir, info.Mode()|0o001)
}
