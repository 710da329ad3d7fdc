package py

import (
	"math"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"

	"github.com/saltwire/saltwire/internal/lazy"
)

// The characters that JSON escapes by a letter, and those letters.
const (
	jsonNamed   = "\"\\\b\f\n\r\t/"
	jsonLetters = `"\bfnrt/`
)

var jsonNumber = lazy.Regexp(`^-?(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE][-+]?\d+)?`)

// LoadJSON is Python's json.loads, which also takes NaN and Infinity, and keeps the last of two equal keys.
func LoadJSON(text string) Value {
	r := jsonReader{rest: text, all: text}
	v := r.value()
	if r.skip(); r.rest != "" {
		panic(r.fault("the end"))
	}
	return v
}

type jsonReader struct {
	Walk
	rest, all string
}

func (r *jsonReader) fault(expected string) *Error {
	return Raise(ValueError, "json: line %d: expected %s", 1+strings.Count(r.all[:len(r.all)-len(r.rest)], "\n"), expected)
}

func (r *jsonReader) skip() { r.rest = strings.TrimLeft(r.rest, " \t\r\n") }

func (r *jsonReader) take(word string) (ok bool) {
	r.skip()
	r.rest, ok = strings.CutPrefix(r.rest, word)
	return ok
}

func (r *jsonReader) expect(word string) {
	if !r.take(word) {
		panic(r.fault(word))
	}
}

func (r *jsonReader) entries(end string, entry func()) {
	r.Enter(0)
	for first := true; !r.take(end); first = false {
		if !first {
			r.expect(",")
		}
		entry()
	}
	r.Leave()
}

func (r *jsonReader) value() Value {
	switch {
	case r.take(`"`):
		return r.text()
	case r.take("["):
		l := new(List)
		r.entries("]", func() { l.Items = append(l.Items, r.value()) })
		return l
	case r.take("{"):
		d := new(Dict)
		r.entries("}", func() {
			r.expect(`"`)
			key := r.text()
			r.expect(":")
			d.Set(key, r.value())
		})
		return d
	}
	for i, word := range [...]string{"null", "true", "false", "NaN", "Infinity", "-Infinity"} {
		if r.take(word) {
			return [...]Value{nil, true, false, math.NaN(), math.Inf(1), math.Inf(-1)}[i]
		}
	}
	number := jsonNumber().FindString(r.rest)
	if r.rest = r.rest[len(number):]; number == "" {
		panic(r.fault("a value"))
	} else if strings.ContainsAny(number, ".eE") {
		return ToFloat(number)
	}
	return ParseInt(number, 10)
}

func (r *jsonReader) text() string {
	var out strings.Builder
	for {
		i := strings.IndexFunc(r.rest, func(c rune) bool { return c < ' ' || c == '"' || c == '\\' })
		if i < 0 || r.rest[i] < ' ' || r.rest[i:] == `\` {
			panic(r.fault("a closing quote"))
		}
		out.WriteString(r.rest[:i])
		if r.rest = r.rest[i:]; r.rest[0] == '"' {
			r.rest = r.rest[1:]
			return out.String()
		} else if named := strings.IndexByte(jsonLetters, r.rest[1]); named >= 0 {
			out.WriteByte(jsonNamed[named])
			r.rest = r.rest[2:]
			continue
		}
		c := r.unit()
		if utf16.IsSurrogate(c) {
			if !strings.HasPrefix(r.rest, `\u`) {
				panic(Decline("half of a surrogate pair"))
			} else if c = utf16.DecodeRune(c, r.unit()); c == unicode.ReplacementChar {
				panic(Decline("half of a surrogate pair"))
			}
		}
		out.WriteRune(c)
	}
}

func (r *jsonReader) unit() rune {
	if len(r.rest) >= 6 && r.rest[1] == 'u' {
		if code, err := strconv.ParseUint(r.rest[2:6], 16, 16); err == nil {
			r.rest = r.rest[6:]
			return rune(code)
		}
	}
	panic(r.fault("an escape"))
}
