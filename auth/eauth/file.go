package eauth

import (
	"cmp"
	"context"
	"crypto/md5"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"runtime"
	"strings"

	"golang.org/x/sync/semaphore"

	"github.com/saltwire/saltwire/internal/filecache"
	"github.com/saltwire/saltwire/internal/hashtype"
	"github.com/saltwire/saltwire/internal/textfile"
	"github.com/saltwire/saltwire/job"
)

// FileFormat is the layout of a password file.
type FileFormat string

// The formats.
const (
	// Text has a name and a password, or its digest, on each line.
	Text FileFormat = "text"
	// Htpasswd is Apache's format, with bcrypt (htpasswd -B), MD5 or SHA-1 hashes.
	Htpasswd FileFormat = "htpasswd"
	// Htdigest is Apache's format for digest authentication.
	Htdigest FileFormat = "htdigest"
)

// FileConfig describes a password file.
type FileConfig struct {
	// Path names the file of users and passwords. It is required.
	Path string
	// Format defaults to Text.
	Format FileFormat
	// Hash names the digest of a Text file's passwords, such as "sha256". The default is "plaintext".
	Hash string
	// Separator divides the fields of a Text file. The default is ":".
	Separator string
	// UserField and PasswordField count from 1, and default to 1 and 2.
	UserField, PasswordField int
	// Realm is needed for Htdigest.
	Realm string
}

// File is Salt's file back end. It notices changes to the file, skips blank
// lines and those that start with "#", and never accepts an empty password.
// It hashes passwords on at most half of the processors.
func File(config FileConfig) (Authenticator, error) {
	f := &passwordFile{
		path: config.Path, separator: ":", user: 1, password: 2,
		slots: semaphore.NewWeighted(int64(max(1, runtime.GOMAXPROCS(0)/2))),
	}
	var err error
	switch config.Format {
	case "", Text:
		err = f.asText(config)
	case Htpasswd:
		f.check = func(stored, _, password string) (bool, error) { return checkHtpasswd(stored, password) }
	case Htdigest:
		if f.password, f.realm = 3, config.Realm; f.realm == "" {
			err = errors.New("an htdigest file needs a realm")
		}
		f.check = func(stored, user, password string) (bool, error) {
			sum := md5.Sum([]byte(user + ":" + f.realm + ":" + password))
			return equal(strings.ToLower(stored), hex.EncodeToString(sum[:])), nil
		}
	default:
		err = fmt.Errorf("format %q is not one of text, htpasswd and htdigest", config.Format)
	}
	if err == nil {
		_, err = f.users()
	}
	if err != nil {
		return nil, fmt.Errorf("password file %s: %w", config.Path, err)
	}
	return f, nil
}

type passwordFile struct {
	path, separator, realm string
	user, password         int
	check                  func(stored, user, password string) (bool, error)
	slots                  *semaphore.Weighted
	cache                  filecache.Cache[struct{}, map[string]string]
}

func (f *passwordFile) asText(config FileConfig) error {
	f.separator = cmp.Or(config.Separator, f.separator)
	f.user, f.password = cmp.Or(config.UserField, f.user), cmp.Or(config.PasswordField, f.password)
	if f.user < 1 || f.password < 1 || f.user == f.password {
		return errors.New("the name and the password need different fields, counted from 1")
	}
	if config.Hash == "" || config.Hash == "plaintext" {
		f.check = func(stored, _, password string) (bool, error) { return equal(stored, password), nil }
		return nil
	}
	newHash, err := hashtype.Lookup(strings.ToLower(config.Hash))
	f.check = func(stored, _, password string) (bool, error) {
		h := newHash()
		h.Write([]byte(password))
		return equal(strings.ToLower(stored), hex.EncodeToString(h.Sum(nil))), nil
	}
	return err
}

func (f *passwordFile) Authenticate(ctx context.Context, user, password string) ([]string, error) {
	users, err := f.users()
	if err != nil {
		return nil, fmt.Errorf("password file %s: %w", f.path, err)
	}
	if password == "" {
		return nil, job.ErrUnauthenticated
	}
	// An unknown name waits and costs as any other, or a busy master's delay would show which exist.
	stored, known := users[user]
	if !known {
		for _, stored = range users {
			break
		}
	}
	if err := f.slots.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer f.slots.Release(1)
	ok, err := f.check(stored, user, password)
	if err != nil && known {
		return nil, fmt.Errorf("password file %s: user %q: %w", f.path, user, err)
	}
	return nil, verdict(ok && known)
}

func (f *passwordFile) users() (map[string]string, error) {
	info, err := os.Stat(f.path)
	if err != nil {
		return nil, err
	}
	return f.cache.Get(struct{}{}, info, func() (map[string]string, error) {
		text, err := textfile.Read(f.path)
		if err != nil {
			return nil, err
		}
		return f.parse(string(text))
	})
}

// parse keeps the first line of each name.
func (f *passwordFile) parse(text string) (map[string]string, error) {
	users := map[string]string{}
	for i, line := range strings.Split(text, "\n") {
		if line = strings.TrimSpace(line); line == "" || line[0] == '#' {
			continue
		}
		fields := strings.Split(line, f.separator)
		if need := max(f.user, f.password); len(fields) < need {
			return nil, fmt.Errorf("line %d does not have %d fields separated by %q", i+1, need, f.separator)
		}
		if _, seen := users[fields[f.user-1]]; !seen && (f.realm == "" || fields[1] == f.realm) {
			users[fields[f.user-1]] = fields[f.password-1]
		}
	}
	return users, nil
}
