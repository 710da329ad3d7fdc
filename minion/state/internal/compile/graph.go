package compile

import (
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/saltwire/saltwire/internal/match"
	"github.com/saltwire/saltwire/internal/py"
)

// The kinds of requisite.
const (
	OnFail       = "onfail"
	OnFailAny    = "onfail_any"
	OnFailAll    = "onfail_all"
	Require      = "require"
	RequireAny   = "require_any"
	OnChanges    = "onchanges"
	OnChangesAny = "onchanges_any"
	Watch        = "watch"
	WatchAny     = "watch_any"
	Prereq       = "prereq"
	Listen       = "listen"
)

// Requisites has them by their weight in the order of states, the lightest first.
var Requisites = []string{OnFail, OnFailAny, OnFailAll, Require, RequireAny, OnChanges, OnChangesAny, Watch, WatchAny, Prereq, "prerequired", Listen}

// linkOrder has those that make edges, in the order in which Salt adds them.
var linkOrder = []string{Require, RequireAny, Watch, WatchAny, Prereq, OnFail, OnFailAny, OnFailAll, OnChanges, OnChangesAny}

// A node is a state, or its dry run for a prereq.
type node struct {
	tag     string
	chunk   *Chunk
	trial   *node
	in, out []*edge
	waits   int
	rank    rank
}

// An edge says that one node comes before another, for one or more kinds of requisite.
type edge struct {
	from, to *node
	kinds    []string
}

type graph struct {
	nodes []*node
	edges map[[2]*node]*edge
	// named finds nodes by a kind, such as "file", "id" or "sls", and a name. names has the names of each kind in order.
	named map[[2]string][]*node
	names map[string][]string
}

// Needs yields the states that this one waits for, each with the kind of requisite.
func (c *Chunk) Needs() iter.Seq2[string, *Chunk] {
	n := c.node
	if c.Trial && n != nil {
		n = n.trial
	}
	return func(yield func(string, *Chunk) bool) {
		for i := 0; n != nil && i < len(n.in); i++ {
			for _, kind := range n.in[i].kinds {
				if !yield(kind, n.in[i].from.chunk) {
					return
				}
			}
		}
	}
}

// Order links states by their requisites, and sorts them. The target of a prereq comes twice: first for its dry run.
// Reacts says whether a state does more for a watch than for a require.
func Order(chunks []*Chunk, reacts func(*Chunk) bool) (sorted []*Chunk, errs []string) {
	g, byTag := &graph{edges: map[[2]*node]*edge{}, named: map[[2]string][]*node{}, names: map[string][]string{}}, map[string]*node{}
	for _, c := range chunks {
		if byTag[c.Tag] == nil {
			byTag[c.Tag] = &node{tag: c.Tag}
			g.nodes = append(g.nodes, byTag[c.Tag])
		}
		c.node = byTag[c.Tag]
		c.node.chunk = c
		for _, key := range [][2]string{{c.Module, c.Name}, {c.Module, c.ID}, {"id", c.ID}, {"id", c.Name}, {"sls", py.Str(c.SLS())}} {
			g.index(key, c.node)
		}
		for _, sls := range c.List(keyIncluded) {
			g.index([2]string{"sls", py.Str(sls)}, c.node)
		}
	}
	unordered := int64(1)
	for _, c := range chunks {
		if (c.Data.Has(Watch) || c.Data.Has(WatchAny)) && !reacts(c) {
			c.requireInstead()
		}
		if err := g.linkAll(c); err != "" {
			errs = append(errs, err)
		} else if order, ok := py.AsInt(c.Data.Get("order")); ok && order >= unordered {
			unordered = order + 100
		}
	}
	if sorted = g.sort(unordered); len(sorted) < len(g.nodes) {
		errs = append(errs, "Recursive requisites were found: "+g.describeCycle())
	}
	return sorted, errs
}

func (g *graph) index(key [2]string, n *node) {
	nodes := g.named[key]
	if nodes == nil {
		g.names[key[0]] = append(g.names[key[0]], key[1])
	}
	if len(nodes) == 0 || nodes[len(nodes)-1] != n {
		g.named[key] = append(nodes, n)
	}
}

// linkAll returns Salt's error for the first requisite that leads nowhere.
func (g *graph) linkAll(c *Chunk) string {
	for _, kind := range linkOrder {
		if !py.Truthy(c.Data.Get(kind)) {
			continue
		}
		for _, item := range listOf(c.Data.Get(kind), kind).Items {
			module, value := py.Value("id"), item
			if _, ok := item.(string); !ok {
				module, value = first(py.NeedDict(item))
			}
			by, _, _ := strings.Cut(py.NeedText(module), ".")
			name, ok := value.(string)
			if value == nil {
				continue
			} else if !ok {
				return fmt.Sprintf("Requisite [%s: %s] in state [%s] in SLS [%s] must have a string as the value", kind, by, c.Name, py.Str(c.SLS()))
			}
			found, isGlob := g.named[[2]string{by, name}], strings.ContainsAny(name, "*?[]")
			if isGlob {
				found = nil
				for _, other := range g.names[by] {
					if match.Glob(name, other) {
						found = append(found, g.named[[2]string{by, other}]...)
					}
				}
			}
			if found == nil && (!isGlob || by != "sls") {
				return fmt.Sprintf("Referenced state does not exist for requisite [%s: (%s: %s)] in state [%s] in SLS [%s]", kind, by, name, c.Name, py.Str(c.SLS()))
			}
			for _, other := range found {
				if kind == Prereq {
					g.linkPrereq(c.node, other)
					continue
				} else if c.Trial {
					g.link(other, c.node.trial, kind)
				}
				g.link(other, c.node, kind)
			}
		}
	}
	return ""
}

func (g *graph) link(from, to *node, kind string) {
	e := g.edges[[2]*node{from, to}]
	if e == nil {
		py.CheckItems(len(g.edges))
		e = &edge{from: from, to: to}
		g.edges[[2]*node{from, to}], from.out, to.in = e, append(from.out, e), append(to.in, e)
		to.waits++
	}
	if !slices.Contains(e.kinds, kind) {
		e.kinds = append(e.kinds, kind)
	}
}

// linkPrereq puts a node between the dry run of its target and the target itself.
func (g *graph) linkPrereq(n, target *node) {
	n.chunk.Data.Set("__prerequiring__", true)
	target.chunk.Data.Set("__prereq__", true)
	if target.chunk.Trial = true; target.trial == nil {
		target.trial = &node{tag: target.tag + "_|-__prereq_test__", chunk: target.chunk}
		g.nodes = append(g.nodes, target.trial)
		for _, e := range target.in {
			for _, kind := range e.kinds {
				if kind != Prereq {
					g.link(e.from, target.trial, kind)
				}
			}
		}
	}
	g.link(target.trial, n, Prereq)
	g.link(n, target, Require)
	if n.trial != nil {
		g.link(target.trial, n.trial, Prereq)
	}
}

// describeCycle names the edges of the first cycle that a search in depth finds.
func (g *graph) describeCycle() string {
	var path []*edge
	open, done := map[*node]int{}, map[*node]bool{}
	var visit func(n *node) []*edge
	visit = func(n *node) []*edge {
		if at, ok := open[n]; ok {
			return path[at:]
		} else if done[n] {
			return nil
		}
		open[n], done[n] = len(path), true
		for _, e := range n.out {
			path = append(path, e)
			if cycle := visit(e.to); cycle != nil {
				return cycle
			}
			path = path[:len(path)-1]
		}
		delete(open, n)
		return nil
	}
	describe := func(c *Chunk) string {
		d := py.NewDict("SLS", c.SLS(), "ID", c.ID)
		if c.Name != c.ID {
			d.Set("NAME", c.Name)
		}
		return py.Repr(d)
	}
	var words []string
	for i := 0; i < len(g.nodes) && words == nil; i++ {
		for _, e := range visit(g.nodes[i]) {
			kind := e.kinds[0]
			if kind == Require && !e.to.chunk.Data.Has(Require) {
				kind = Prereq
			}
			words = append(words, fmt.Sprintf("(%s, '%s', %s)", describe(e.to.chunk), kind, describe(e.from.chunk)))
		}
	}
	return strings.Join(words, ", ")
}
