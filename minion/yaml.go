package minion

import (
	"encoding/base64"
	"math"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/saltwire/saltwire/payload"
)

// flowYAML writes a value on one line, so that Salt reads it back as it is. JSON would
// not do: it has no keys but text, and YAML 1.1 reads its 1e3 as text.
func flowYAML(v payload.Raw) string {
	var parts []string
	switch v.Kind() {
	case payload.KindList:
		for item := range v.Items() {
			parts = append(parts, flowYAML(item))
		}
		return "[" + strings.Join(parts, ", ") + "]"
	case payload.KindMap:
		for key, value := range v.Fields() {
			parts = append(parts, flowYAML(key)+": "+flowYAML(value))
		}
		return "{" + strings.Join(parts, ", ") + "}"
	case payload.KindText:
		text, _ := v.Text()
		if !utf8.ValidString(text) {
			return "!!binary " + base64.StdEncoding.EncodeToString([]byte(text))
		}
		return strings.ReplaceAll(strconv.Quote(text), "#", `\x23`) // the salt commands leave a word with # as it is
	case payload.KindFloat:
		f, _ := v.Float()
		return yamlFloat(f)
	}
	return v.String()
}

func yamlFloat(f float64) string {
	switch {
	case math.IsNaN(f):
		return ".nan"
	case math.IsInf(f, 1):
		return ".inf"
	case math.IsInf(f, -1):
		return "-.inf"
	}
	text := strconv.FormatFloat(f, 'f', -1, 64)
	if !strings.Contains(text, ".") {
		text += ".0"
	}
	return text
}
