package auth

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/saltwire/saltwire/crypt"
	"github.com/saltwire/saltwire/internal/atomicfile"
	"github.com/saltwire/saltwire/internal/textfile"
)

// ReadPublicKey reads a public key from a PEM file.
func ReadPublicKey(path string) (*crypt.PublicKey, error) {
	text, err := textfile.Read(path)
	if err != nil {
		return nil, err
	}
	key, err := crypt.ParsePublicKey(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return key, nil
}

// LoadKeyPair reads the private key at path, such as minion.pem. If there is none
// it makes one for the suite, in a folder that only its owner can enter. The
// public half goes beside it, ending in .pub, unless that file exists.
func LoadKeyPair(path string, suite crypt.Suite, passphrase crypt.Passphrase) (*crypt.PrivateKey, error) {
	path = followMovedLink(path)
	// A link that leads nowhere is not a missing key: the pair may lie on a volume that is not mounted.
	_, err := os.Lstat(path)
	created := errors.Is(err, fs.ErrNotExist)
	if created {
		if err := createKey(path, suite, passphrase); err != nil {
			return nil, fmt.Errorf("create %s: %w", path, err)
		}
	}
	text, err := textfile.Read(path)
	if err != nil {
		return nil, err
	}
	key, err := crypt.ParsePrivateKey(text, passphrase)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	public := strings.TrimSuffix(path, ".pem") + ".pub"
	if _, err := os.Lstat(public); !created && !errors.Is(err, fs.ErrNotExist) {
		return key, nil
	}
	return key, atomicfile.WriteSynced(public, []byte(key.Public().PEM()+"\n"), 0o644)
}

// followMovedLink mends what Salt 3008 leaves: an absolute link to a file beside it, which
// breaks when the folder moves.
func followMovedLink(path string) string {
	link, err := os.Readlink(path)
	if _, broken := os.Stat(path); err != nil || !errors.Is(broken, fs.ErrNotExist) {
		return path
	}
	beside := filepath.Join(filepath.Dir(path), filepath.Base(link))
	if _, err := os.Stat(beside); err != nil {
		return path
	}
	return beside
}

// createKey lets the first of several processes win, so that all use one key.
func createKey(path string, suite crypt.Suite, passphrase crypt.Passphrase) error {
	key, err := crypt.GenerateKey(suite)
	if err != nil {
		return err
	}
	text, err := key.PEM(passphrase)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	temp := atomicfile.TempName(filepath.Dir(path))
	if err := atomicfile.WriteSynced(temp, text, 0o400); err != nil {
		return err
	}
	defer os.Remove(temp)
	if err := os.Link(temp, path); err == nil || errors.Is(err, fs.ErrExist) {
		return nil
	}
	return os.Rename(temp, path) // a file system without hard links
}
