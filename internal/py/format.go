package py

import (
	"cmp"
	"math"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/saltwire/saltwire/internal/lazy"
)

// Access is how a format's field such as {0.a[b]} reaches into a value.
type Access interface {
	Attr(v Value, name string) Value
	Item(v, key Value) Value
}

var (
	formatField = lazy.Regexp(`^(?s)([^.\[\]{}!:]*)((?:\.[^.\[\]{}!:]+|\[[^\[\]{}]+\])*)(?:!([^{}]))?(?::((?:[^{}]|\{[^{}]*\})*))?\}`)
	formatStep  = lazy.Regexp(`\.[^.\[]+|\[[^\]]+\]`)
	formatSpec  = lazy.Regexp(`^(?s)(?:(.)?([<>=^]))?([-+ ])?(#)?(0)?(\d*)([,_])?(?:\.(\d+))?(.?)$`)
)

// Format is the method format of text, as Python's string.Formatter does it.
func Format(format Value, a Args, access Access) Value {
	_, escape := format.(Markup)
	f := formatter{args: a, access: access, escape: escape}
	return Like(format, f.format(Str(format)))
}

type formatter struct {
	args     Args
	access   Access
	escape   bool
	next     int
	numbered bool
}

func (f *formatter) format(rest string) string {
	var out strings.Builder
	for {
		i := strings.IndexAny(rest, "{}")
		if i < 0 {
			return out.String() + rest
		}
		out.WriteString(rest[:i])
		brace := rest[i]
		if rest = rest[i+1:]; rest != "" && rest[0] == brace {
			out.WriteByte(brace)
			rest = rest[1:]
			continue
		}
		if brace == '}' || !strings.Contains(rest, "}") {
			panic(Raise(ValueError, "single '%c' encountered in format string", brace))
		}
		m := formatField().FindStringSubmatch(rest)
		if m == nil {
			panic(Decline("the format field {%.40s", rest))
		}
		rest = rest[len(m[0]):]
		value := f.field(m[1], m[2])
		if m[3] != "" {
			value = convert(m[3], value)
		}
		if f.escape && (m[3] != "" || m[4] != "") {
			panic(Decline("a field with options in the format of Markup"))
		} else if f.escape {
			value = Escape(value)
		}
		out.WriteString(formatValue(value, f.format(m[4])))
		CheckSize(out.Len())
	}
}

// index reads what Python takes for a number in a field's name.
func index(name string) Value {
	if numberText(name); name == "" || strings.Trim(name, "0123456789") != "" {
		return name
	}
	return int64(count(name))
}

func (f *formatter) field(name, steps string) Value {
	key := index(name)
	_, isNumber := key.(int64)
	switch {
	case steps != "" && (name == "" || isNumber && f.next > 0):
		panic(Decline("a format field that releases of Python number differently"))
	case name == "" && f.numbered, isNumber && f.next > 0:
		panic(Raise(ValueError, "cannot switch between manual and automatic field numbering"))
	case name == "":
		key, isNumber = int64(f.next), true
		f.next++
	case isNumber && steps == "":
		f.numbered = true
	}
	var from Value = &Tuple{Items: f.args.Pos}
	if !isNumber {
		from = cmp.Or(f.args.Named, new(Dict))
	}
	value, ok := Item(from, key)
	if !ok {
		panic(Raise(KeyError, "no value for the format field %s", Repr(key)))
	}
	for _, step := range formatStep().FindAllString(steps, -1) {
		if step[0] == '.' {
			value = f.access.Attr(value, step[1:])
		} else {
			value = f.access.Item(value, index(step[1:len(step)-1]))
		}
	}
	return value
}

func convert(kind string, v Value) string {
	switch kind {
	case "s":
		return Str(v)
	case "r":
		return Repr(v)
	case "a":
		var b []byte
		for _, r := range Repr(v) {
			if r < utf8.RuneSelf {
				b = append(b, byte(r))
			} else {
				b = appendEscape(b, r)
			}
		}
		return string(b)
	}
	panic(Raise(ValueError, "unknown conversion specifier %s", kind))
}

func count(digits string) int {
	n, _ := strconv.Atoi(digits)
	CheckSize(n)
	return n
}

func character(v Value) string {
	r := rune(NeedInt(v))
	if !utf8.ValidRune(r) {
		panic(Decline("the character code %d", r))
	}
	return string(r)
}

// spec says how to lay out one value.
type spec struct {
	fill, sign, grouping, kind string
	align                      byte
	alternate                  bool
	width, precision           int
}

// formatValue is Python's function format.
func formatValue(v Value, options string) string {
	if options == "" {
		return Str(v)
	}
	text, isText := AsText(v)
	if !isText && !IsNumber(v) {
		panic(unfit(v, "unsupported format string passed to %s"))
	}
	m := formatSpec().FindStringSubmatch(options)
	if numberText(options); m == nil || m[9] == "n" || m[9] == "c" || m[7] != "" && (m[5] != "" || m[2] == "=") {
		panic(Decline("the format %.40q", options))
	}
	s := spec{fill: cmp.Or(m[1], m[5], " "), sign: strings.Trim(m[3], "-"), alternate: m[4] != "", width: count(m[6]), grouping: m[7], precision: -1, kind: m[9]}
	if m[8] != "" {
		s.precision = count(m[8])
	}
	switch {
	case m[2] != "":
		s.align = m[2][0]
	case isText:
		s.align = '<'
	case m[5] != "":
		s.align = '='
	default:
		s.align = '>'
	}
	_, isFloat := v.(float64)
	switch {
	case isText && m[3]+m[4]+m[7] == "" && s.align != '=' && (s.kind == "" || s.kind == "s"):
		return s.text(text)
	case !isText && !isFloat && s.precision < 0 && strings.Contains("dxXob", s.kind):
		return s.integer(v)
	case !isText && (isFloat || s.kind != "") && strings.Contains("eEfFgG%", s.kind):
		return s.float(ToFloat(v))
	}
	panic(Raise(ValueError, "the format %.40q does not fit a %s", options, TypeName(v)))
}

func (s spec) text(text string) string {
	if s.precision >= 0 {
		text = Str(Slice(text, nil, int64(s.precision), nil))
	}
	return s.pad("", text)
}

func (s spec) pad(sign, body string) string {
	room := s.width - len(sign) - utf8.RuneCountInString(body)
	switch s.align {
	case '<':
		return sign + body + Repeat(s.fill, room)
	case '=':
		return sign + Repeat(s.fill, room) + body
	case '^':
		return Repeat(s.fill, room/2) + sign + body + Repeat(s.fill, room-room/2)
	}
	return Repeat(s.fill, room) + sign + body
}

// number lays out digits, which may start with a minus.
func (s spec) number(prefix, digits string) string {
	digits, negative := strings.CutPrefix(digits, "-")
	if negative {
		s.sign = "-"
	}
	if s.grouping != "" {
		for at := len(digits) - len(strings.TrimLeft(digits, "0123456789")) - 3; at > 0; at -= 3 {
			digits = digits[:at] + s.grouping + digits[at:]
		}
	}
	if s.kind != strings.ToLower(s.kind) {
		prefix, digits = strings.ToUpper(prefix), strings.ToUpper(digits)
	}
	return s.pad(s.sign+prefix, digits)
}

func (s spec) integer(v Value) string {
	var digits, prefix string
	if s.kind == "" || s.kind == "d" {
		digits = Repr(ToInt(v))
	} else {
		if s.grouping != "" {
			panic(Decline("grouped digits in the format %s", s.kind))
		}
		digits = toBig(v).Text([...]int{2, 8, 16, 16}[strings.Index("boxX", s.kind)])
		if s.alternate {
			prefix = "0" + s.kind
		}
	}
	bare := strings.TrimPrefix(digits, "-")
	return s.number(prefix, digits[:len(digits)-len(bare)]+Repeat("0", s.precision-len(bare))+bare)
}

func (s spec) float(f float64) string {
	unit, kind, precision := "", strings.ToLower(s.kind), s.precision
	if kind == "%" {
		unit, kind, f = "%", "f", f*100
	}
	if s.alternate || math.IsInf(f, 0) || math.IsNaN(f) || kind == "" && precision >= 0 || precision > 400 {
		panic(Decline("this format for the number %s", FloatText(f)))
	}
	if precision < 0 {
		precision = 6
	}
	switch kind {
	case "":
		return s.number("", FloatText(f))
	case "g":
		precision = max(precision, 1)
		digits, exponent, _ := strings.Cut(strconv.FormatFloat(f, 'e', precision-1, 64), "e")
		if n, _ := strconv.Atoi(exponent); n >= -4 && n < precision {
			digits = strconv.FormatFloat(f, 'f', precision-1-n, 64)
		} else {
			unit = "e" + exponent
		}
		if strings.Contains(digits, ".") {
			digits = strings.TrimSuffix(strings.TrimRight(digits, "0"), ".")
		}
		return s.number("", digits+unit)
	}
	return s.number("", strconv.FormatFloat(f, kind[0], precision, 64)+unit)
}
