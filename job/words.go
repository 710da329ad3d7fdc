package job

import (
	"strconv"
	"strings"
	"unicode"

	"github.com/saltwire/saltwire/internal/saltyaml"
	"github.com/saltwire/saltwire/payload"
)

// ParseWords reads a function's arguments as the salt command does. A word of
// the form name=value is a keyword argument, and values are read as YAML: "3" is
// a number, "yes" is true, and "[a, b]" is a list.
func ParseWords(words []string) (args []any, kwargs payload.Map) {
	for _, word := range words {
		if name, value, ok := SplitKeyword(word); ok {
			kwargs.Set(name, value)
			continue
		}
		value := saltyaml.Word(word)
		// A number of twenty characters is taken for a jid, which is text.
		if n, ok := value.(uint64); ok && n >= 1e19 {
			value = strconv.FormatUint(n, 10)
		} else if n, ok := value.(int64); ok && n <= -1e18 {
			value = strconv.FormatInt(n, 10)
		}
		args = append(args, value)
	}
	return args, kwargs
}

// SplitKeyword reports whether s has the form name=value, and reads the value
// as ParseWords does. A minion applies this to every positional string of a job.
func SplitKeyword(s string) (name string, value any, ok bool) {
	// The value is on one line, and does not start with "=".
	name, word, found := strings.Cut(s, "=")
	if word = strings.TrimSuffix(word, "\n"); !found || !isName(name) || strings.HasPrefix(word, "=") || strings.Contains(word, "\n") {
		return "", nil, false
	}
	return name, saltyaml.Word(word), true
}

// isName goes by Unicode's classes, as Salt does. As a regular expression they would cost each program 100 KiB.
func isName(s string) bool {
	for i, r := range s {
		if r != '_' && !unicode.IsLetter(r) && !unicode.IsNumber(r) && r != '.' && r != '-' || i == 0 && (unicode.IsDigit(r) || r == '.' || r == '-') {
			return false
		}
	}
	return s != ""
}
