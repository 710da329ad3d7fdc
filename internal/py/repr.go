package py

import (
	"fmt"
	"math"
	"math/big"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Printable is an Object whose repr does not depend on its address.
type Printable interface{ Repr() string }

// Str is Python's str.
func Str(v Value) string {
	switch v := v.(type) {
	case string:
		return v
	case Markup:
		return string(v)
	case int64:
		return strconv.FormatInt(v, 10)
	case *Undefined:
		v.use()
		return ""
	case fmt.Stringer:
		if _, ok := v.(Object); ok {
			return v.String()
		}
	}
	return Repr(v)
}

// Repr is Python's repr.
func Repr(v Value) string { return string(new(Walk).appendRepr(nil, v)) }

func (w *Walk) appendRepr(b []byte, v Value) []byte {
	CheckSize(len(b))
	switch v := v.(type) {
	case nil:
		return append(b, "None"...)
	case bool:
		if v {
			return append(b, "True"...)
		}
		return append(b, "False"...)
	case int64:
		return strconv.AppendInt(b, v, 10)
	case *big.Int:
		text := v.String()
		if len(strings.TrimPrefix(text, "-")) > maxDigits {
			panic(Raise(ValueError, "an integer has more than %d digits", maxDigits))
		}
		return append(b, text...)
	case float64:
		return append(b, FloatText(v)...)
	case string:
		return appendQuoted(b, v, true)
	case Bytes:
		return appendQuoted(append(b, 'b'), string(v), false)
	case Markup:
		return append(appendQuoted(append(b, "Markup("...), string(v), true), ')')
	case *List:
		return append(w.appendItems(append(b, '['), v.Items), ']')
	case *Tuple:
		if b = w.appendItems(append(b, '('), v.Items); len(v.Items) == 1 {
			b = append(b, ',')
		}
		return append(b, ')')
	case *Dict:
		return w.appendDict(b, v)
	case *View:
		if !v.Dict.Ordered {
			return append(w.appendRepr(append(append(b, v.TypeName()...), '('), &List{Items: Collect(v)}), ')')
		}
	case *Undefined:
		return append(b, "Undefined"...)
	case Printable:
		return append(b, v.Repr()...)
	}
	Known(v)
	panic(Decline("printing a %s", TypeName(v)))
}

func (w *Walk) appendItems(b []byte, items []Value) []byte {
	w.Enter(len(items))
	for i, item := range items {
		if i > 0 {
			b = append(b, ", "...)
		}
		b = w.appendRepr(b, item)
	}
	w.Leave()
	return b
}

func (w *Walk) appendDict(b []byte, d *Dict) []byte {
	if d.Ordered {
		panic(Decline("the repr of an OrderedDict, which varies with Python's release,"))
	}
	w.Enter(d.Len())
	b = append(b, '{')
	separator := ""
	for key, value := range d.All() {
		b = w.appendRepr(append(w.appendRepr(append(b, separator...), key), ": "...), value)
		separator = ", "
	}
	w.Leave()
	return append(b, '}')
}

// FloatText is Python's repr of a float.
func FloatText(f float64) string {
	if size := math.Abs(f); size != 0 && (size < 1e-4 || size >= 1e16) || math.IsNaN(f) {
		return strings.ToLower(strings.TrimPrefix(strconv.FormatFloat(f, 'e', -1, 64), "+"))
	}
	text := strconv.FormatFloat(f, 'f', -1, 64)
	if !strings.Contains(text, ".") {
		text += ".0"
	}
	return text
}

func appendQuoted(b []byte, s string, isText bool) []byte {
	quote := '\''
	if strings.Contains(s, "'") && !strings.Contains(s, `"`) {
		quote = '"'
	}
	b = append(b, byte(quote))
	for s != "" {
		r, width := rune(s[0]), 1
		if isText {
			r, width = utf8.DecodeRuneInString(s)
		}
		switch {
		case r == quote, r == '\\':
			b = append(b, '\\', byte(r))
		case r == '\t', r == '\n', r == '\r':
			b = append(b, '\\', "tn..r"[r-'\t'])
		case unicode.IsPrint(r) && (isText || r < utf8.RuneSelf):
			b = append(b, s[:width]...)
		default:
			b = appendEscape(b, r)
		}
		s = s[width:]
	}
	return append(b, byte(quote))
}

func appendEscape(b []byte, r rune) []byte {
	switch {
	case r <= 0xff:
		return fmt.Appendf(b, `\x%02x`, r)
	case r <= 0xffff:
		return fmt.Appendf(b, `\u%04x`, r)
	}
	return fmt.Appendf(b, `\U%08x`, r)
}
