// Package saltenv has what file roots and pillar roots share about environments.
package saltenv

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"
	"syscall"
	"unicode"
	"unicode/utf8"
)

// Any is the environment that serves all those that are not configured. In its folders it stands for their names.
const Any = "__env__"

// ErrName says that a name which a minion chose may not stand for a folder.
var ErrName = errors.New("is neither a configured environment nor a plain name")

// CheckName returns [ErrName] unless a name is fit for a path or a command: its parts between
// slashes have only letters, digits and the signs _-.+@, and start with no dot or dash.
func CheckName(env string) error {
	odd := func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("_-.+@", r)
	}
	for part := range strings.SplitSeq(env, "/") {
		if part == "" || len(env) > 255 || part[0] == '.' || part[0] == '-' || !utf8.ValidString(part) || strings.ContainsFunc(part, odd) {
			return fmt.Errorf("%.100q %w", env, ErrName)
		}
	}
	return nil
}

// Dir puts a name in the place of Any in a folder. A name such as "team/prod" must not
// reach around the environment "team", if there is one: neither by a link, nor,
// where more follows Any, into what lies beside its folder, such as its pillar.
func Dir(pattern, env string) (string, error) {
	if !strings.Contains(pattern, Any) {
		return pattern, nil
	}
	if err := CheckName(env); err != nil {
		return "", err
	}
	dir := strings.ReplaceAll(pattern, Any, env)
	for i, r := range env {
		if r != '/' {
			continue
		}
		outer, outerErr := filepath.EvalSymlinks(strings.ReplaceAll(pattern, Any, env[:i]))
		inner, innerErr := filepath.EvalSymlinks(dir)
		if err := errors.Join(outerErr, innerErr); errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
			continue
		} else if err != nil {
			return "", err
		}
		if rel, err := filepath.Rel(outer, inner); err != nil || !filepath.IsLocal(rel) {
			return "", fmt.Errorf("%q leads out of the environment %q, and so %w", env, env[:i], ErrName)
		}
	}
	return dir, nil
}
