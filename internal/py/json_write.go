package py

import (
	"fmt"
	"math"
	"strings"
	"unicode/utf16"
)

// JSON has the options of Python's json.dumps.
type JSON struct {
	// Indent is nil for one line, a count of spaces, or a text.
	Indent Value
	// Separators is nil, or the texts that come between items and after a key.
	Separators      Value
	SortKeys, ASCII bool
}

type jsonWriter struct {
	JSON
	Walk
	out                  []byte
	indent, comma, colon string
}

// Dump is json.dumps.
func (j JSON) Dump(v Value) string {
	w := jsonWriter{JSON: j, comma: ", ", colon: ": "}
	if j.Indent != nil {
		var ok bool
		if w.indent, ok = j.Indent.(string); !ok {
			if _, ok = AsInt(j.Indent); !ok {
				panic(Decline("a %s as the indent of JSON", TypeName(j.Indent)))
			}
			w.indent = Repeat(" ", NeedInt(j.Indent))
		}
		w.comma = ","
	}
	if j.Separators != nil {
		pair := Unpack(j.Separators, 2)
		comma, commaIsText := pair[0].(string)
		colon, colonIsText := pair[1].(string)
		if w.comma, w.colon = comma, colon; !commaIsText || !colonIsText {
			panic(Decline("separators of JSON that are not text"))
		}
	}
	w.value(v)
	return string(w.out)
}

func (w *jsonWriter) write(s string) {
	w.out = append(w.out, s...)
	CheckSize(len(w.out))
}

// jsonScalar returns "" for what is not null, a bool or a number.
func jsonScalar(v Value) string {
	switch f, _ := v.(float64); {
	case v == nil:
		return "null"
	case math.IsNaN(f):
		return "NaN"
	case math.IsInf(f, 0):
		return strings.Replace(FloatText(f), "inf", "Infinity", 1)
	case IsNumber(v):
		return strings.ToLower(Repr(v))
	}
	return ""
}

func (w *jsonWriter) value(v Value) {
	if s, ok := AsText(v); ok {
		w.text(s)
	} else if items, ok := AsItems(v); ok {
		w.container("[]", items, w.value)
	} else if d, ok := v.(*Dict); ok {
		keys := d.Keys()
		if w.SortKeys {
			Sort(keys, nil, false)
		}
		w.container("{}", keys, func(key Value) {
			s, ok := AsText(key)
			if !ok {
				if s = jsonScalar(key); s == "" {
					panic(unfit(key, "a key of JSON cannot be a %s"))
				}
			}
			w.text(s)
			w.write(w.colon)
			w.value(d.Get(key))
		})
	} else if s := jsonScalar(v); s != "" {
		w.write(s)
	} else {
		panic(unfit(v, "Object of type %s is not JSON serializable"))
	}
}

func (w *jsonWriter) container(brackets string, items []Value, item func(Value)) {
	w.write(brackets[:1])
	w.Enter(len(items))
	for i, v := range items {
		if i > 0 {
			w.write(w.comma)
		}
		w.newLine()
		item(v)
	}
	if w.Leave(); len(items) > 0 {
		w.newLine()
	}
	w.write(brackets[1:])
}

func (w *jsonWriter) newLine() {
	if w.Indent != nil {
		w.write("\n" + Repeat(w.indent, w.depth))
	}
}

func (w *jsonWriter) text(s string) {
	w.write(`"`)
	start := 0
	for i, r := range s {
		if r >= ' ' && r != '"' && r != '\\' && (r <= '~' || !w.ASCII) {
			continue
		}
		w.write(s[start:i])
		start = i + len(string(r))
		if named := strings.IndexRune(jsonNamed, r); named >= 0 {
			w.out = append(w.out, '\\', jsonLetters[named])
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			w.out = fmt.Appendf(w.out, `\u%04x`, unit)
		}
	}
	w.write(s[start:])
	w.write(`"`)
}
