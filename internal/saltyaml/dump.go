package saltyaml

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/saltwire/saltwire/internal/lazy"
	"github.com/saltwire/saltwire/internal/py"
)

// Flow says which lists and maps are written in brackets.
type Flow uint8

// The choices, which are False, True and None for Python's default_flow_style.
const (
	FlowNone Flow = iota
	FlowAll
	FlowLeaves
)

const (
	// lineWidth is the column after which a line is broken where it can be.
	lineWidth = 80
	// maxSimpleKey is the bytes of the longest key that needs no "?".
	maxSimpleKey = 128
)

// Style has the options of [Dump].
type Style struct {
	Flow Flow
	// ASCII escapes all other characters.
	ASCII bool
}

// Dump writes a value as Salt's safe_dump does, without the line that ends the document.
// It fails as the operations of package py do.
func Dump(v py.Value, style Style) string {
	e := emitter{Style: style, width: lineWidth, indent: -1, afterSpace: true, inIndent: true, anchors: map[py.Value]*anchor{}}
	e.survey(v, new(py.Walk))
	e.node(v, place{})
	return string(e.out)
}

// emitter lays YAML out as libyaml does.
type emitter struct {
	Style
	out                   []byte
	width, column, indent int
	flowLevel             int
	// afterSpace says that no space is needed before the next word, and inIndent that the line has had nothing but indentation.
	afterSpace, inIndent bool

	anchors map[py.Value]*anchor
	named   int
	tuples  py.Bag
}

// anchor is kept for each list and map. Only one that is met twice has a name.
type anchor struct {
	name    string
	written bool
	// parts are the items, or the keys and values in turn.
	parts []py.Value
}

type place struct{ inMap, simpleKey bool }

func (e *emitter) survey(v py.Value, w *py.Walk) {
	parts, isList := py.AsItems(v)
	d, isMap := v.(*py.Dict)
	if !isList && !isMap {
		return
	}
	if tuple, ok := v.(*py.Tuple); ok {
		if e.tuples == nil {
			e.tuples = py.Bag{}
		}
		if tuple.Fields != nil || !e.tuples.Add(tuple) {
			panic(py.Decline("a named tuple, or two equal tuples, in YAML")) // Python may have made the two one object
		}
	}
	if a := e.anchors[v]; a != nil {
		if a.name == "" {
			e.named++
			a.name = fmt.Sprintf("id%03d", e.named)
		}
		return
	}
	if isMap {
		keys := d.Keys()
		if !d.Ordered && py.Catch(func() { py.Sort(keys, nil, false) }, py.TypeError) {
			keys = d.Keys()
		}
		for _, key := range keys {
			parts = append(parts, key, d.Get(key))
		}
	}
	e.anchors[v] = &anchor{parts: parts}
	w.Enter(len(parts))
	for _, part := range parts {
		e.survey(part, w)
	}
	w.Leave()
}

func (e *emitter) put(s string) {
	e.out = append(e.out, s...)
	e.column += utf8.RuneCountInString(s)
	py.CheckSize(len(e.out))
}

func (e *emitter) lineBreak(s string) {
	e.put(s)
	e.column = 0
}

// word writes an indicator, and a space before it if one is needed.
func (e *emitter) word(s string) {
	if !e.afterSpace {
		e.put(" ")
	}
	e.attach(s)
}

func (e *emitter) attach(s string) {
	e.put(s)
	e.afterSpace, e.inIndent = false, false
}

// lead writes "-", "?" or ":" at the start of a line, where it counts as indentation.
func (e *emitter) lead(s string) {
	e.newLine()
	e.word(s)
	e.inIndent = true
}

func (e *emitter) newLine() {
	indent := max(e.indent, 0)
	if !e.inIndent || e.column > indent || e.column == indent && !e.afterSpace {
		e.lineBreak("\n")
	}
	e.put(strings.Repeat(" ", indent-e.column))
	e.afterSpace, e.inIndent = true, true
}

func (e *emitter) deeper(flow bool) {
	if e.indent >= 0 || flow {
		e.indent = max(e.indent, 0) + 2
	} else {
		e.indent = 0
	}
}

func (e *emitter) node(v py.Value, at place) {
	defer func(indent int) { e.indent = indent }(e.indent)
	a := e.anchors[v]
	switch {
	case a == nil:
		e.deeper(true)
		e.scalar(v, at.simpleKey)
		return
	case a.written:
		e.word("*" + a.name)
		return
	case a.name != "":
		e.word("&" + a.name)
	}
	a.written = true
	_, isMap := v.(*py.Dict)
	isLeaf := !slices.ContainsFunc(a.parts, func(part py.Value) bool { return e.anchors[part] != nil })
	switch {
	case e.flowLevel > 0 || e.Flow == FlowAll || len(a.parts) == 0 || e.Flow == FlowLeaves && isLeaf:
		e.flow(a.parts, isMap)
	case isMap:
		e.deeper(false)
		for pair := range slices.Chunk(a.parts, 2) {
			e.pair(pair[0], pair[1])
		}
	default:
		if !at.inMap || e.inIndent {
			e.deeper(false)
		}
		for _, item := range a.parts {
			e.lead("-")
			e.node(item, place{})
		}
	}
}

func (e *emitter) flow(parts []py.Value, isMap bool) {
	brackets, step := "[]", 1
	if isMap {
		brackets, step = "{}", 2
	}
	e.word(brackets[:1])
	e.afterSpace = true
	e.deeper(true)
	e.flowLevel++
	for i := 0; i < len(parts); i += step {
		if i > 0 {
			e.attach(",")
		}
		if e.wrap(); isMap {
			e.pair(parts[i], parts[i+1])
		} else {
			e.node(parts[i], place{})
		}
	}
	e.flowLevel--
	e.attach(brackets[1:])
}

func (e *emitter) wrap() {
	if e.column > e.width {
		e.newLine()
	}
}

func (e *emitter) pair(key, value py.Value) {
	if e.anchors[key] != nil {
		panic(py.Decline("a tuple as a key in YAML"))
	}
	text, _ := scalarText(key)
	switch {
	case len(text) <= maxSimpleKey && !strings.ContainsFunc(text, isBreak):
		if e.flowLevel == 0 {
			e.newLine()
		}
		e.node(key, place{true, true})
		e.attach(":")
	case e.flowLevel > 0:
		e.word("?")
		e.node(key, place{inMap: true})
		e.wrap()
		e.word(":")
	default:
		e.lead("?")
		e.node(key, place{inMap: true})
		e.lead(":")
	}
	e.node(value, place{inMap: true})
}

var timestampForm = lazy.Regexp(`^\d{4}-(?:\d\d-\d\d|\d\d?-\d\d?(?:[Tt]|[ \t]+)\d\d?:\d\d:\d\d(?:\.\d*)?(?:[ \t]*(?:Z|[-+]\d\d?(?::\d\d)?))?)$`)

// scalarText returns a scalar's text, and whether that is read back as the same type without quotes.
func scalarText(v py.Value) (text string, bare bool) {
	switch v := v.(type) {
	case string:
		read, err := plain(v)
		return v, err == nil && read == py.Value(v) && v != "<<" && v != "=" && !timestampForm().MatchString(v)
	case py.Markup:
		return "NULL", true // Salt's stand-in for a type that it does not know
	}
	return Scalar(v), true
}

// Scalar returns the text of null, a bool or a number, and declines anything else.
func Scalar(v py.Value) string {
	switch f, isFloat := v.(float64); {
	case v == nil:
		return "null"
	case !py.IsNumber(v):
		panic(py.Decline("a %s in YAML", py.TypeName(v)))
	case math.IsNaN(f):
		return ".nan"
	case math.IsInf(f, 0):
		return strings.Replace(py.FloatText(f), "inf", ".inf", 1)
	case isFloat && !strings.Contains(py.FloatText(f), "."):
		return strings.Replace(py.FloatText(f), "e", ".0e", 1)
	}
	return strings.ToLower(py.Repr(v))
}
