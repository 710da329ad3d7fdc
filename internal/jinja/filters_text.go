package jinja

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"

	"github.com/saltwire/saltwire/internal/py"
)

// softText is str for all but Markup, which stays that.
func softText(v py.Value) py.Value { return py.Like(v, py.Str(v)) }

func textMethod(name string, params ...py.Value) Filter {
	return With(func(_ *Run, v py.Value, p []py.Value) py.Value { return py.CallMethod(softText(v), name, p...) }, params...)
}

func addTextFilters(l *Language) {
	fallback := With(func(_ *Run, v py.Value, p []py.Value) py.Value {
		if isUndefined(v) || py.Truthy(p[1]) && !py.Truthy(v) {
			return p[0]
		}
		return v
	}, "default_value", "", "boolean", false)
	maps.Copy(l.Filters, map[string]Filter{
		"default": fallback, "d": fallback,
		"lower": textMethod("lower"), "upper": textMethod("upper"), "capitalize": textMethod("capitalize"),
		"trim": textMethod("strip", "chars", nil), "center": textMethod("center", "width", int64(80)),
		"string": Plain(softText), "escape": Plain(py.Escape), "e": Plain(py.Escape),
		"safe":        Plain(func(v py.Value) py.Markup { return py.Markup(py.Str(v)) }),
		"forceescape": Plain(func(v py.Value) py.Markup { return py.Escape(py.Str(v)) }),
		"title":       Plain(title),
		"wordcount":   Plain(wordCount),
		"urlencode":   Plain(urlEncode),
		"replace":     With(replace, "old", py.Required, "new", py.Required, "count", nil),
		"indent":      With(indent, "width", int64(4), "first", false, "blank", false),
		"truncate":    With(truncate, "length", int64(255), "killwords", false, "end", "...", "leeway", nil),
		"format":      format,
		"attr":        With(attr, "name", py.Required),
		"xmlattr":     With(xmlAttributes, "autospace", true),
		"pprint":      Plain(Pretty),

		"random": nil, "striptags": nil, "urlize": nil, "wordwrap": nil,
	})
}

func attr(r *Run, v py.Value, p []py.Value) py.Value {
	name := py.NeedText(p[0])
	if u, ok := v.(*py.Undefined); ok && strings.HasPrefix(name, "_") {
		panic(py.Decline("the attribute %s where %s", name, u.Hint))
	} else if value, ok := r.attribute(v, name); ok {
		return value
	}
	return r.absent(v, name)
}

func xmlAttributes(r *Run, v py.Value, p []py.Value) py.Value {
	var out strings.Builder
	for key, value := range py.NeedDict(v).All() {
		if value == nil || isUndefined(value) {
			continue
		} else if strings.ContainsAny(py.NeedText(key), " \t\n\r\f\v/>=") {
			panic(py.Raise(py.ValueError, "invalid character in attribute name: %s", py.Repr(key)))
		}
		if out.Len() > 0 || py.Truthy(p[0]) {
			out.WriteByte(' ')
		}
		out.WriteString(string(py.Escape(key) + `="` + py.Escape(value) + `"`))
		py.CheckSize(out.Len())
	}
	if out.Len() == 0 {
		py.Truthy(p[0])
	}
	return r.safe(out.String())
}

// Pretty is Python's pprint.pformat, for a value that fits on a line.
func Pretty(v py.Value) string {
	const width = 80
	if text := py.Repr(v); py.Len(text) > width {
		panic(py.Decline("pretty printing of more than %d characters", width))
	}
	return py.Repr(sortedKeys(v))
}

func sortedKeys(v py.Value) py.Value {
	if d, ok := v.(*py.Dict); ok {
		keys, sorted := d.Keys(), new(py.Dict)
		if py.Catch(func() { py.Sort(keys, nil, false) }, py.TypeError, py.UndefinedError) {
			panic(py.Decline("pretty printing of a dict with keys of several types"))
		}
		for _, key := range keys {
			sorted.Set(key, sortedKeys(d.Get(key)))
		}
		return sorted
	} else if tuple, ok := v.(*py.Tuple); ok && tuple.Fields != nil {
		return v
	} else if items, ok := py.AsItems(v); ok {
		sorted := make([]py.Value, len(items))
		for i, item := range items {
			sorted[i] = sortedKeys(item)
		}
		return py.WithItems(v, sorted)
	} else if _, ok := v.(*py.View); ok {
		panic(py.Decline("pretty printing of a dict's view"))
	}
	return v
}

func title(v py.Value) string {
	var out strings.Builder
	starts := true
	for _, r := range py.Str(v) {
		if starts {
			out.WriteString(py.Upper(string(r)))
		} else {
			out.WriteString(py.Lower(string(r)))
		}
		starts = py.IsSpace(r) || strings.ContainsRune("-({[<", r)
	}
	return out.String()
}

func wordCount(v py.Value) (count int64) {
	for range strings.FieldsFuncSeq(py.Str(v), func(r rune) bool { return r != '_' && !unicode.IsLetter(r) && !unicode.IsNumber(r) }) {
		count++
	}
	return count
}

func urlQuote(v py.Value, inQuery bool) string {
	text, isBytes := v.(py.Bytes)
	if !isBytes {
		text = py.Bytes(py.Str(v))
	}
	var out []byte
	for _, c := range []byte(text) {
		switch {
		case c|0x20-'a' < 26, c-'0' < 10, strings.IndexByte("_.-~", c) >= 0, c == '/' && !inQuery:
			out = append(out, c)
		case c == ' ' && inQuery:
			out = append(out, '+')
		default:
			out = fmt.Appendf(out, "%%%02X", c)
		}
	}
	py.CheckSize(len(out))
	return string(out)
}

func urlEncode(v py.Value) string {
	if _, isText := py.AsText(v); isText || py.TryIter(v) == nil {
		return urlQuote(v, false)
	} else if d, ok := v.(*py.Dict); ok {
		v = &py.View{Dict: d, Of: "items"}
	}
	return py.JoinText("&", v, func(item py.Value) string {
		pair := py.Unpack(item, 2)
		return urlQuote(pair[0], true) + "=" + urlQuote(pair[1], true)
	})
}

func replace(r *Run, v py.Value, p []py.Value) py.Value {
	if p[2] == nil {
		p[2] = int64(-1)
	}
	if !r.escaping {
		return py.Replace(py.Str(v), py.Str(p[0]), py.Str(p[1]), py.NeedInt(p[2]))
	}
	if isHTML(p[0]) || isHTML(p[1]) && !isHTML(v) {
		v = py.Escape(v)
	}
	return py.CallMethod(softText(v), "replace", softText(p[0]), softText(p[1]), p[2])
}

func isHTML(v py.Value) bool {
	_, isModule := v.(*module)
	_, isMarkup := v.(py.Markup)
	return isModule || isMarkup
}

func indent(_ *Run, v py.Value, p []py.Value) py.Value {
	margin, ok := p[0].(string)
	if _, isMarkup := p[0].(py.Markup); isMarkup || isHTML(v) && py.TypeName(v) != "Markup" {
		panic(py.Decline("indenting with Markup, or indenting a module,"))
	} else if !ok {
		margin = py.Repeat(" ", py.NeedInt(p[0]))
	}
	if _, isList := v.(*py.List); isList {
		panic(py.Raise(py.AttributeError, "'list' object has no attribute 'splitlines'"))
	}
	text, blank, first := py.NeedText(v), py.Truthy(p[2]), py.Truthy(p[1])
	var out strings.Builder
	for i, line := range py.Lines(text+"\n", false) {
		if i > 0 {
			out.WriteByte('\n')
		}
		if i == 0 && first || i > 0 && (blank || line != "") {
			out.WriteString(margin)
		}
		out.WriteString(line)
		py.CheckSize(out.Len())
	}
	return py.Like(v, out.String())
}

func truncate(_ *Run, v py.Value, p []py.Value) py.Value {
	if p[3] == nil {
		p[3] = int64(5)
	}
	if slices.ContainsFunc([]py.Value{p[0], p[3]}, func(n py.Value) bool { return py.TypeName(n) == "float" }) {
		panic(py.Decline("truncating to a fraction"))
	}
	length, end, leeway := py.NeedInt(p[0]), py.Len(p[2]), py.NeedInt(p[3])
	if length < end || leeway < 0 {
		panic(py.Raise("AssertionError", "the length must hold the end, and the leeway must not be negative"))
	} else if py.Len(v) <= length+leeway {
		return v
	}
	kept := py.Slice(v, nil, int64(length-end), nil)
	if !py.Truthy(p[1]) {
		kept, _ = py.Item(py.CallMethod(kept, "rsplit", " ", int64(1)), int64(0))
	}
	return py.Binary("+", kept, p[2])
}

func format(_ *Run, v py.Value, a py.Args) py.Value {
	switch {
	case a.Named == nil:
		return py.Binary("%", softText(v), py.NewTuple(a.Pos...))
	case len(a.Pos) > 0 || a.Named.Has("value"):
		panic(py.Raise("FilterArgumentError", "format takes either positional or keyword arguments, and none named value"))
	}
	return py.Binary("%", softText(v), a.Named)
}
