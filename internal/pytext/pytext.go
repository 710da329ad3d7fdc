// Package pytext prints values as Python does, for the patterns that Salt matches against that text.
package pytext

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/saltwire/saltwire/payload"
)

// Str returns what Python's str gives for a value.
func Str(v payload.Raw) string {
	if text, ok := v.Text(); ok && utf8.ValidString(text) {
		return text
	}
	var value any
	if v.Decode(&value) != nil {
		return ""
	}
	var b strings.Builder
	writeRepr(&b, value)
	return b.String()
}

func writeRepr(b *strings.Builder, value any) {
	switch v := value.(type) {
	case nil:
		b.WriteString("None")
	case bool:
		if v {
			b.WriteString("True")
		} else {
			b.WriteString("False")
		}
	case float64:
		b.WriteString(floatText(v))
	case string:
		writeQuoted(b, v)
	case []byte:
		writeQuoted(b, string(v))
	case []any:
		b.WriteByte('[')
		for i, item := range v {
			if i > 0 {
				b.WriteString(", ")
			}
			writeRepr(b, item)
		}
		b.WriteByte(']')
	case payload.Map:
		b.WriteByte('{')
		for i, pair := range v {
			if i > 0 {
				b.WriteString(", ")
			}
			writeRepr(b, pair.Key)
			b.WriteString(": ")
			writeRepr(b, pair.Value)
		}
		b.WriteByte('}')
	default:
		fmt.Fprint(b, v)
	}
}

func floatText(f float64) string {
	if size := math.Abs(f); size != 0 && (size < 1e-4 || size >= 1e16) || math.IsNaN(f) {
		return strings.ToLower(strings.TrimPrefix(strconv.FormatFloat(f, 'e', -1, 64), "+"))
	}
	text := strconv.FormatFloat(f, 'f', -1, 64)
	if !strings.Contains(text, ".") {
		text += ".0"
	}
	return text
}

// writeQuoted writes UTF-8 as a Python string, and anything else as Python bytes.
func writeQuoted(b *strings.Builder, s string) {
	runes, isText := []rune(s), utf8.ValidString(s)
	if !isText {
		b.WriteByte('b')
		runes = runes[:0]
		for i := range len(s) {
			runes = append(runes, rune(s[i]))
		}
	}
	quote := '\''
	if strings.Contains(s, "'") && !strings.Contains(s, `"`) {
		quote = '"'
	}
	b.WriteRune(quote)
	for _, r := range runes {
		switch named := strings.IndexRune("\t\n\r", r); {
		case r == quote, r == '\\':
			b.WriteString(`\` + string(r))
		case named >= 0:
			b.WriteString(`\` + "tnr"[named:named+1])
		case unicode.IsPrint(r) && (isText || r < utf8.RuneSelf):
			b.WriteRune(r)
		case r <= 0xff:
			fmt.Fprintf(b, `\x%02x`, r)
		case r <= 0xffff:
			fmt.Fprintf(b, `\u%04x`, r)
		default:
			fmt.Fprintf(b, `\U%08x`, r)
		}
	}
	b.WriteRune(quote)
}
