package compile

import (
	"slices"

	"github.com/saltwire/saltwire/internal/py"
)

// A Chunk is one state with its arguments.
type Chunk struct {
	// Data is the whole of it, as state.show_lowstate has it.
	Data                  *py.Dict
	Module, ID, Name, Fun string
	// Tag is the key of its result.
	Tag string
	// Trial says that another state has it as a prereq, and that its dry run is still to come.
	Trial bool
	// node is its place in the graph, if it has one.
	node *node
}

// NewChunk takes over data that has the keys state, __id__, name and fun.
func NewChunk(data *py.Dict) *Chunk {
	name, ok := data.Get("name").(string)
	if !ok {
		panic(py.Decline("the name %s, which is not a text,", py.Repr(data.Get("name"))))
	}
	c := &Chunk{Data: data, Module: py.NeedText(data.Get("state")), ID: py.NeedText(data.Get("__id__")), Name: name, Fun: py.NeedText(data.Get("fun"))}
	c.Tag = Tag(c.Module, c.ID, c.Name, c.Fun)
	return c
}

// Tag returns the key of a result.
func Tag(module, id, name, fun string) string {
	return module + "_|-" + id + "_|-" + name + "_|-" + fun
}

// SLS is the name of its file, or nil.
func (c *Chunk) SLS() py.Value { return c.Data.Get(keySLS) }

// List returns the items of an argument, or nil if it is no list.
func (c *Chunk) List(name string) []py.Value {
	items, _ := py.AsItems(c.Data.Get(name))
	return items
}

// Chunks returns the states of high data in the order of their ids, one for each of their names.
func Chunks(high *py.Dict) (chunks []*Chunk) {
	for r, args := range states(high) {
		data, body := py.NewDict("state", r.module, "name", r.id), py.NeedDict(high.Get(r.id))
		data.Grow(len(args.Items) + 5)
		for _, key := range []string{keySLS, keyEnv, keyIncluded} {
			if value, ok := body.Lookup(key); ok {
				data.Set(key, value)
			}
		}
		data.Set("__id__", r.id)
		fun, names := takeArguments(data, args, r.id)
		if fun == nil {
			continue
		} else if len(names) == 0 {
			data.Set("fun", fun)
			chunks = append(chunks, NewChunk(data))
		}
		for i, entry := range names {
			own := data.Copy()
			if d, ok := entry.(*py.Dict); ok {
				name, more := first(d)
				own.Set("name", name)
				for _, arg := range listOf(more, "an entry of names").Items {
					own.Update(py.NeedDict(arg))
				}
			} else {
				own.Set("name", entry)
			}
			own.Set("name_order", int64(i+1))
			own.Set("fun", fun)
			chunks = append(chunks, NewChunk(own))
		}
		py.CheckItems(len(chunks))
	}
	return chunks
}

func takeArguments(data *py.Dict, args *py.List, id py.Value) (fun py.Value, names []py.Value) {
	seen := py.Bag{}
	for _, arg := range args.Items {
		if _, ok := arg.(string); ok {
			fun = arg
		}
		d, ok := arg.(*py.Dict)
		if !ok {
			continue
		}
		for key, value := range d.All() {
			switch _, isText := value.(string); {
			case key == "names":
				for _, name := range listOf(value, "names").Items {
					if seen.Add(name) {
						names = append(names, name)
					}
				}
			case key == "name" && !isText:
				data.Set(key, id)
			case key != "state":
				data.Set(key, value)
			}
		}
	}
	return fun, names
}

// requireInstead turns the watch of a state that cannot react into a require.
func (c *Chunk) requireInstead() {
	for _, pair := range [][2]string{{Watch, Require}, {WatchAny, RequireAny}} {
		if watched, ok := c.Data.Delete(pair[0]); ok {
			c.Data.Set(pair[1], py.NewList(slices.Concat(c.List(pair[1]), listOf(watched, pair[0]).Items)...))
		}
	}
}
