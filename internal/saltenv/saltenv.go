// Package saltenv has what file roots and pillar roots share about environments.
package saltenv

import (
	"strings"
	"unicode"
	"unicode/utf8"
)

// Any is the environment that serves all those that are not configured. In its folders it stands for their names.
const Any = "__env__"

// IsFolderName reports whether a name that a minion chose may take the place of
// Any in a path: it has only letters, digits and the signs _-.+@, and starts with no dot or dash.
func IsFolderName(env string) bool {
	return env != "" && len(env) <= 255 && env[0] != '.' && env[0] != '-' && utf8.ValidString(env) &&
		!strings.ContainsFunc(env, func(r rune) bool {
			return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("_-.+@", r)
		})
}
