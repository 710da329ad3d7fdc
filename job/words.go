package job

import (
	"regexp"
	"strconv"
	"strings"

	"github.com/saltwire/saltwire/internal/saltyaml"
	"github.com/saltwire/saltwire/payload"
)

// keywordForm is name=value on one line, where the value does not start with "=".
var keywordForm = regexp.MustCompile(`^([\pL\p{Nl}\p{No}_][\pL\pN_.-]*)=((?:[^=\n].*)?)\n?$`)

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
	if !strings.Contains(s, "=") {
		return "", nil, false
	}
	m := keywordForm.FindStringSubmatch(s)
	if m == nil {
		return "", nil, false
	}
	return m[1], saltyaml.Word(m[2]), true
}
