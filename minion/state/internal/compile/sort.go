package compile

import (
	"cmp"
	"container/heap"
	"math"
	"slices"

	"github.com/saltwire/saltwire/internal/py"
)

// lastOffset is how far "order: last" comes after the states without an order.
const lastOffset = 1000000

// rank sorts the nodes that wait for no other.
type rank struct {
	// urgency is the lowest order among the node and those that wait for it.
	urgency, order float64
	label          string
}

// ready is a heap.
type ready []*node

func (r ready) Len() int      { return len(r) }
func (r ready) Swap(i, j int) { r[i], r[j] = r[j], r[i] }
func (r *ready) Push(n any)   { *r = append(*r, n.(*node)) }

func (r ready) Less(i, j int) bool {
	a, b := r[i], r[j]
	return cmp.Or(cmp.Compare(a.rank.urgency, b.rank.urgency), cmp.Compare(a.rank.order, b.rank.order), cmp.Compare(a.rank.label, b.rank.label), cmp.Compare(a.tag, b.tag)) < 0
}

func (r *ready) Pop() any {
	last := (*r)[len(*r)-1]
	*r = (*r)[:len(*r)-1]
	return last
}

// sort leaves out the nodes in or behind a cycle. Unordered is the order of a state that has none.
func (g *graph) sort(unordered int64) (sorted []*Chunk) {
	var next ready
	push := func(n *node) {
		if n.waits == 0 {
			n.rank = n.rankOf(unordered)
			heap.Push(&next, n)
		}
	}
	for _, n := range g.nodes {
		push(n)
	}
	for len(next) > 0 {
		n := heap.Pop(&next).(*node)
		sorted = append(sorted, n.chunk)
		for _, e := range n.out {
			e.to.waits--
			push(e.to)
		}
	}
	return sorted
}

// numericOrder replaces an order that is no number.
func (c *Chunk) numericOrder(unordered int64) py.Value {
	order := c.Data.Get("order")
	switch {
	case py.IsNumber(order):
		return order
	case order == "last":
		unordered += lastOffset
	case order == "first":
		unordered = 0
	}
	c.Data.Set("order", unordered)
	return unordered
}

// rankOf also settles the node's order. As in Salt, the orders of those that wait for it count as they are at this moment.
func (n *node) rankOf(unordered int64) rank {
	c := n.chunk
	order := c.numericOrder(unordered)
	if place, _ := c.Data.Delete("name_order"); py.Truthy(place) {
		order = py.ToFloat(order) + py.ToFloat(place)/10000
	}
	if py.ToFloat(order) < 0 {
		order = py.Binary("+", order, unordered+lastOffset)
	}
	c.Data.Set("order", order)
	urgency, heaviest := py.ToFloat(order), 0
	for _, e := range n.out {
		for _, kind := range e.kinds {
			if weight := slices.Index(Requisites, kind); weight >= heaviest {
				if heaviest = weight; e.to.chunk.Data.Has("order") {
					urgency = math.Min(urgency, py.ToFloat(e.to.chunk.numericOrder(unordered)))
				}
			}
		}
	}
	return rank{urgency, py.ToFloat(order), c.Module + c.Name + c.Fun}
}
