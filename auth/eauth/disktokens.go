package eauth

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/saltwire/saltwire/internal/atomicfile"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/payload"
)

// DiskTokens keeps tokens as Salt does, in private files. It reads the layouts of all releases.
type DiskTokens struct {
	// Dir is the folder tokens in the master's cachedir. It is made when needed,
	// and others lose the right to list it.
	Dir string
	// Layout3006 writes the layout of Salt 3006 and 3007, and not that of 3008.
	Layout3006 bool
}

// files returns a token's file in the layouts of 3008 and 3006, or none for a bad value.
func (d DiskTokens) files(value string) []string {
	if !isTokenValue(value) {
		return nil
	}
	return []string{filepath.Join(d.Dir, value+".p"), filepath.Join(d.Dir, value)}
}

// failure leaves out the file's name, which is the secret.
func (d DiskTokens) failure(err error) error {
	if err == nil {
		return nil
	}
	for errors.Unwrap(err) != nil {
		err = errors.Unwrap(err)
	}
	return fmt.Errorf("tokens in %s: %w", d.Dir, err)
}

// Put implements TokenStore.
func (d DiskTokens) Put(_ context.Context, token Token) error {
	files := d.files(token.Value)
	if files == nil {
		return errors.New("a token's value is 32 to 128 lower-case hex digits")
	}
	file, content := files[1], token.Raw()
	if !d.Layout3006 {
		file, content = files[0], new(payload.Builder).Raw("data", content).Int("_expires", token.Expire.Unix()).Build()
	}
	if err := os.MkdirAll(d.Dir, 0o700); err != nil {
		return d.failure(err)
	}
	if err := d.hideNames(); err != nil {
		return d.failure(err)
	}
	return d.failure(atomicfile.Write(file, content, 0o600))
}

// hideNames closes a folder that Salt has made: anyone can list that, and a file's name is its token.
func (d DiskTokens) hideNames() error {
	info, err := os.Stat(d.Dir)
	if err != nil || info.Mode()&0o044 == 0 {
		return err
	}
	return os.Chmod(d.Dir, info.Mode()&^0o044)
}

// Get implements TokenStore. A damaged file counts as no token.
func (d DiskTokens) Get(_ context.Context, value string) (Token, error) {
	for _, file := range d.files(value) {
		info, err := os.Lstat(file)
		if err == nil && !info.Mode().IsRegular() {
			continue
		}
		content, err := os.ReadFile(file)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return Token{}, d.failure(err)
		}
		raw, _ := payload.Parse(content)
		if data := raw.Get("data"); data != nil {
			raw = data
		}
		if token, err := ParseToken(raw); err == nil && token.Value == value {
			return token, nil
		}
	}
	return Token{}, job.ErrUnauthenticated
}

// Delete implements TokenStore.
func (d DiskTokens) Delete(_ context.Context, value string) error {
	for _, file := range d.files(value) {
		if err := os.Remove(file); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return d.failure(err)
		}
	}
	return nil
}

// Expire implements TokenStore. It also removes damaged tokens.
func (d DiskTokens) Expire(ctx context.Context, now time.Time) error {
	entries, err := os.ReadDir(d.Dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	failure := d.failure(cmp.Or(err, d.hideNames()))
	for _, entry := range entries {
		if err := ctx.Err(); err != nil {
			return err
		}
		value := strings.TrimSuffix(entry.Name(), ".p")
		token, err := d.Get(ctx, value)
		if errors.Is(err, job.ErrUnauthenticated) || err == nil && !token.Expire.After(now) {
			err = d.Delete(ctx, value)
		}
		if failure == nil {
			failure = err
		}
	}
	return failure
}
