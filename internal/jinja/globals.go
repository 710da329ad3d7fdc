package jinja

import "github.com/saltwire/saltwire/internal/py"

// maxRange is the sandbox's limit.
const maxRange = 100_000

var dictFunction py.Value = &py.Func{Name: "dict", Do: func(a py.Args) py.Value { return new(py.Dict).Absorb(a) }}

var globals = map[string]py.Value{
	"range": &py.Func{Name: "range", Do: newRange},
	"dict":  dictFunction,
	"namespace": &py.Func{Name: "namespace", Do: func(a py.Args) py.Value {
		ns := new(namespace)
		ns.attrs.Absorb(a)
		return ns
	}},
	"cycler": &py.Func{Name: "cycler", Do: func(a py.Args) py.Value { return &cycler{items: py.NewTuple(a.Only(1, len(a.Pos))...)} }},
	"joiner": &py.Func{Name: "joiner", Do: newJoiner},
	"lipsum": Lacking("lipsum"),
}

// Lacking returns a function that exists, and whose call is declined.
func Lacking(name string) *py.Func {
	return &py.Func{Name: name, Do: func(py.Args) py.Value { panic(lacking("function", name)) }}
}

func newRange(a py.Args) py.Value {
	p, r := a.Only(1, 3), py.Range{Step: 1}
	if r.Stop = py.NeedInt(p[0]); len(a.Pos) > 1 {
		r.Start, r.Stop = r.Stop, py.NeedInt(p[1])
	}
	if len(a.Pos) > 2 {
		r.Step = py.NeedInt(p[2])
	}
	if r.Step == 0 {
		panic(py.Raise(py.ValueError, "the step of a range must not be zero"))
	} else if r.Len() > maxRange {
		panic(py.Raise(py.OverflowError, "the sandbox blocks ranges larger than %d", maxRange))
	}
	return r
}

func newJoiner(a py.Args) py.Value {
	separator, used := a.Bind("sep", ", ")[0], false
	return &py.Func{Name: "joiner", Do: func(a py.Args) py.Value {
		if a.Only(0, 0); used {
			return separator
		}
		used = true
		return ""
	}}
}

type namespace struct{ attrs py.Dict }

func (*namespace) TypeName() string { return "Namespace" }

func (n *namespace) Attr(name string) (py.Value, bool) { return n.attrs.Lookup(name) }

type cycler struct {
	items *py.Tuple
	at    int
}

func (*cycler) TypeName() string { return "Cycler" }

func (c *cycler) Attr(name string) (py.Value, bool) {
	switch name {
	case "current":
		return c.items.Items[c.at], true
	case "items":
		return c.items, true
	case "pos":
		return int64(c.at), true
	case "next", "reset":
		return &py.Func{Name: name, Do: func(a py.Args) py.Value {
			a.Only(0, 0)
			current := c.items.Items[c.at]
			if c.at = (c.at + 1) % len(c.items.Items); name == "reset" {
				c.at, current = 0, nil
			}
			return current
		}}, true
	}
	return nil, false
}
