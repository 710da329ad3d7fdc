package py

import (
	"strings"
	"unicode/utf8"

	"github.com/saltwire/saltwire/internal/lazy"
)

var percentField = lazy.Regexp(`^(?s)(\([^()]*\))?([-+ #0]*)(\*|\d*)(\.(?:\*|\d*))?[hlL]?(.?)`)

// percent is Python's format % args. With escape it is that of Markup.
func percent(format string, args Value, escape bool) Value {
	queue, keyed := []Value{args}, false
	if tuple, ok := args.(*Tuple); ok {
		queue = tuple.Items
	}
	var out strings.Builder
	for {
		text, rest, found := strings.Cut(format, "%")
		if out.WriteString(text); !found {
			break
		}
		if format, found = strings.CutPrefix(rest, "%"); found {
			out.WriteByte('%')
			continue
		}
		m := percentField().FindStringSubmatch(rest)
		if format = rest[len(m[0]):]; m[1] != "" {
			value, ok := Item(args, m[1][1:len(m[1])-1])
			if !ok {
				panic(Raise(KeyError, "no value for %%%s", m[1]))
			}
			queue, keyed = []Value{value}, true
		}
		if m[5] == "(" || m[3] == "*" || m[4] == ".*" || escape && m[5] != "s" {
			panic(Decline("the format %%%s", m[0]))
		} else if len(queue) == 0 {
			panic(Raise(TypeError, "not enough arguments for format string"))
		}
		value := queue[0]
		if queue = queue[1:]; escape {
			value = Escape(value)
		}
		out.WriteString(percentOne(m[2], m[3], m[4], m[5], value))
		CheckSize(out.Len())
	}
	switch args.(type) {
	case *Dict, *List, Bytes, Range, *Undefined: // Python takes all that has items for a mapping, of which any part may stay unused
	default:
		if Known(args); len(queue) > 0 && !keyed {
			panic(Raise(TypeError, "not all arguments converted during string formatting"))
		}
	}
	if escape {
		return Markup(out.String())
	}
	return out.String()
}

func percentOne(flags, width, precision, kind string, v Value) string {
	s := spec{fill: " ", align: '>', width: count(width), precision: -1, alternate: strings.Contains(flags, "#")}
	if precision != "" {
		s.precision = count(precision[1:])
	}
	if strings.Contains(flags, "-") {
		s.align = '<'
	}
	switch kind {
	case "s", "r", "a":
		return s.text(convert(kind, v))
	case "c":
		if text, ok := AsText(v); ok && utf8.RuneCountInString(text) == 1 {
			return s.pad("", text)
		}
		return s.pad("", character(v))
	}
	if strings.Contains(flags, "0") && s.align != '<' {
		s.fill, s.align = "0", '='
	}
	if strings.Contains(flags, "+") {
		s.sign = "+"
	} else if strings.Contains(flags, " ") {
		s.sign = " "
	}
	switch _, isFloat := v.(float64); {
	case kind == "" || !strings.Contains("diuxXoeEfFgG", kind):
		panic(Raise(ValueError, "unsupported format character %q", kind))
	case !IsNumber(v), isFloat && strings.Contains("xXo", kind):
		panic(unfit(v, "%%"+kind+" format: a fitting number is required, not %s"))
	case strings.Contains("diuxXo", kind):
		s.kind = strings.NewReplacer("i", "d", "u", "d").Replace(kind)
		return s.integer(ToInt(v))
	}
	s.kind = kind
	return s.float(ToFloat(v))
}
