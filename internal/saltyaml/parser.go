package saltyaml

import (
	"cmp"
	"slices"

	"github.com/saltwire/saltwire/internal/py"
)

const standardTag = "tag:yaml.org,2002:"

// node is a value, with what its parent needs to know of how it was written.
type node struct {
	value py.Value
	// text is a scalar as it was written.
	text string
	// special is "<<" or "=", which only a key may be.
	special string
	line    int
}

// anchored is a node with the size and height that it has once aliases are written out.
type anchored struct {
	node
	size, height int
	done         bool
}

// parser builds values from tokens, by recursive descent.
type parser struct {
	scanner
	ordered bool
	handles map[string]string
	anchors map[string]*anchored
	// written has, for a dict with keys that are not text, each key as it was written.
	written map[*py.Dict][]string
	// pairs and items hold the parts of all open containers.
	pairs []pair
	items []py.Value

	depth, deepest int
	size, aliased  int
	// merging counts the open values of "<<".
	merging int
}

func (p *parser) is(kind tokenKind) bool { return p.peek().kind == kind }

func (p *parser) take(kind tokenKind) bool {
	if !p.is(kind) {
		return false
	}
	p.next()
	return true
}

func (p *parser) expect(kind tokenKind, what string) {
	if !p.take(kind) {
		panic(faultAt(p.peek().line, "did not find expected %s", what))
	}
}

func (p *parser) document() py.Value {
	if p.is(tEnd) {
		return nil
	}
	var root node
	if p.directives() || p.is(tDocumentStart) {
		p.expect(tDocumentStart, "<document start>")
		root = p.optional(true, false, tVersion, tTagDirective, tDocumentStart, tDocumentEnd, tEnd)
	} else {
		root = p.node(true, false)
	}
	for p.take(tDocumentEnd) {
	}
	switch t := p.peek(); t.kind {
	case tEnd:
		return p.value(root)
	case tVersion, tTagDirective, tDocumentStart:
		panic(faultAt(t.line, "a second document starts here, and only one is allowed"))
	default:
		panic(faultAt(t.line, "did not find expected <document start>"))
	}
}

func (p *parser) directives() (found bool) {
	for p.is(tVersion) || p.is(tTagDirective) {
		t := p.next()
		if p.handles == nil {
			p.handles = map[string]string{}
		}
		name := cmp.Or(t.handle, "%YAML")
		if _, twice := p.handles[name]; twice {
			panic(faultAt(t.line, "the directive for %s is given twice", name))
		}
		p.handles[name], found = t.text, true
	}
	return found
}

func (p *parser) resolveTag(t token) string {
	prefix, ok := p.handles[t.handle]
	switch {
	case ok:
	case t.handle == "!!":
		prefix = standardTag
	case len(t.handle) > 1:
		panic(faultAt(t.line, "found undefined tag handle %.40s", t.handle))
	default:
		prefix = t.handle
	}
	return prefix + t.text
}

// optional returns null if one of these tokens comes next, and otherwise a node.
func (p *parser) optional(block, dashes bool, ends ...tokenKind) node {
	if t := p.peek(); slices.Contains(ends, t.kind) {
		return node{line: t.line}
	}
	return p.node(block, dashes)
}

// node reads a value. With dashes it may be a list that is not indented.
func (p *parser) node(block, dashes bool) node {
	if p.is(tAlias) {
		return p.alias(p.next())
	}
	var anchor, tag string
	line := p.peek().line
	for range 2 {
		if kind := p.peek().kind; kind == tAnchor && anchor == "" {
			anchor = p.next().text
		} else if kind == tTag && tag == "" {
			tag = p.resolveTag(p.next())
		} else {
			break
		}
	}
	if anchor == "" {
		return p.content(tag, tag != "", block, dashes)
	}
	if p.anchors[anchor] != nil {
		panic(faultAt(line, "anchor &%s is given twice", anchor))
	} else if p.anchors == nil {
		p.anchors = map[string]*anchored{}
	}
	a, size, deepest := new(anchored), p.size, p.deepest
	p.anchors[anchor], p.deepest = a, p.depth
	n := p.content(tag, true, block, dashes)
	*a = anchored{n, p.size - size, p.deepest - p.depth, true}
	p.deepest = max(p.deepest, deepest)
	return n
}

func (p *parser) alias(t token) node {
	a := p.anchors[t.text]
	switch {
	case a == nil:
		panic(faultAt(t.line, "alias *%s has no anchor", t.text))
	case !a.done:
		panic(faultAt(t.line, "alias *%s is inside its own anchor: %w", t.text, ErrUnsupported))
	}
	p.size += a.size
	if p.deepest = max(p.deepest, p.depth+a.height); p.deepest > maxDepth {
		panic(tooDeep(t.line))
	}
	if p.aliased += a.size; p.aliased > maxAliased {
		panic(faultAt(t.line, "aliases stand for more than %d MiB", maxAliased>>20))
	}
	n := a.node
	n.line = t.line
	return n
}

func (p *parser) content(tag string, mayBeEmpty, block, dashes bool) node {
	t := p.peek()
	kind, line := t.kind, t.line
	p.size += valueCost
	isList := kind == tFlowList || block && kind == tBlockList || dashes && kind == tItem
	switch {
	case kind == tPlain, kind == tQuoted:
		p.size += len(t.text)
		return p.scalar(p.next(), tag)
	case isList, kind == tFlowMap, block && kind == tBlockMap:
	case !mayBeEmpty:
		panic(faultAt(line, "did not find expected node content"))
	case tag == "!":
		return node{value: "", line: line}
	default:
		return p.scalar(token{kind: tPlain, line: line}, tag)
	}
	if tag != "" && tag != "!" && (isList && tag != standardTag+"seq" || !isList && tag != standardTag+"map") {
		panic(faultAt(line, "tag %s on a list or map: %w", shortTag(tag), ErrUnsupported))
	}
	p.descend(line)
	n := node{line: line}
	if isList {
		n.value = p.list(kind)
	} else {
		n.value = p.mapping(kind)
	}
	p.depth--
	return n
}

func (p *parser) descend(line int) {
	p.depth++
	if p.deepest = max(p.deepest, p.depth); p.depth > maxDepth {
		panic(tooDeep(line))
	}
}

// flowEntries calls entry for each of those up to a closing bracket.
func (p *parser) flowEntries(end tokenKind, expected string, entry func()) {
	p.next()
	for first := true; !p.take(end); first = false {
		if !first {
			if p.expect(tComma, expected); p.take(end) {
				return
			}
		}
		entry()
	}
}

func (p *parser) list(kind tokenKind) *py.List {
	start := len(p.items)
	add := func(n node) { p.items = append(p.items, p.value(n)) }
	switch kind {
	case tFlowList:
		p.flowEntries(tFlowListEnd, "',' or ']'", func() { add(p.flowItem()) })
	case tBlockList:
		for p.next(); p.take(tItem); {
			add(p.optional(true, false, tItem, tBlockEnd))
		}
		p.expect(tBlockEnd, "'-' indicator")
	default:
		for p.take(tItem) {
			add(p.optional(true, false, tItem, tKey, tValue, tBlockEnd))
		}
	}
	list := py.NewList(append([]py.Value{}, p.items[start:]...)...)
	p.items = p.items[:start]
	return list
}

// flowItem reads an item of a list in brackets, which may be a map of one pair.
func (p *parser) flowItem() node {
	line := p.peek().line
	if !p.take(tKey) {
		return p.node(false, false)
	}
	if p.is(tValue) || p.is(tComma) || p.is(tFlowListEnd) {
		panic(faultAt(line, "an empty key in a list, which releases of libyaml read differently: %w", ErrUnsupported))
	}
	p.descend(line)
	start := len(p.pairs)
	p.pair(p.node(false, false), false, tComma, tFlowListEnd)
	p.depth--
	return node{value: p.dict(start), line: line}
}

func (p *parser) mapping(kind tokenKind) *py.Dict {
	start := len(p.pairs)
	if kind == tFlowMap {
		p.flowEntries(tFlowMapEnd, "',' or '}'", func() {
			if p.take(tKey) {
				p.pair(p.optional(false, false, tValue, tComma, tFlowMapEnd), false, tComma, tFlowMapEnd)
			} else {
				key := p.node(false, false)
				p.pairs = append(p.pairs, pair{key: key})
			}
		})
		return p.dict(start)
	}
	for p.next(); p.take(tKey); {
		p.pair(p.optional(true, true, tKey, tValue, tBlockEnd), true, tKey, tValue, tBlockEnd)
	}
	p.expect(tBlockEnd, "key")
	return p.dict(start)
}

// pair reads the value of a key, if it has one.
func (p *parser) pair(key node, block bool, ends ...tokenKind) {
	var value py.Value
	if p.take(tValue) {
		merging := p.merging
		if key.special == "<<" {
			p.merging++
		}
		value, p.merging = p.value(p.optional(block, block, ends...)), merging
	}
	p.pairs = append(p.pairs, pair{key, value})
}

func (p *parser) value(n node) py.Value {
	if n.special != "" {
		panic(p.badValue(n.line, "%s needs quotes as a value", n.special))
	}
	return n.value
}

// badValue is a fault that Salt meets only if it builds the value, which below "<<" it may not.
func (p *parser) badValue(line int, format string, args ...any) fault {
	if p.merging > 0 {
		format, args = format+", in a map that is merged: %w", append(args, ErrUnsupported)
	}
	return faultAt(line, format, args...)
}
