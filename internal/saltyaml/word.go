package saltyaml

import (
	"strings"

	"github.com/saltwire/saltwire/payload"
)

// Word reads a command-line word as Salt does: as YAML where that is plainly
// meant, and otherwise as the text itself.
func Word(word string) any {
	trimmed := strings.TrimSpace(word)
	switch {
	case word == "None":
		return nil
	case trimmed == "", trimmed == "---", trimmed == "...", word == "|", word == "!",
		strings.Contains(word, "_") && strings.Trim(trimmed, "0123456789_") == "",
		strings.ContainsAny(word, "\t\r\n"):
		return word
	}
	value, err := Load([]byte(word))
	if err != nil {
		return word
	}
	// With a "#", text keeps what YAML would drop as a comment, and Salt skips its other checks.
	hasComment := strings.Contains(word, "#")
	asText := false
	switch value.(type) {
	case nil, string:
		asText = hasComment
	case payload.Map:
		asText = !hasComment && word[0] != '{'
	case []any:
		asText = !hasComment && word[0] != '['
	case []byte:
		asText = !hasComment
	}
	if asText {
		return word
	}
	return value
}
