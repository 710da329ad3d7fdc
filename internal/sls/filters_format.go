package sls

import (
	"strings"

	"github.com/saltwire/saltwire/internal/jinja"
	"github.com/saltwire/saltwire/internal/py"
	"github.com/saltwire/saltwire/internal/saltyaml"
)

// formatFilters read and write YAML and JSON.
func formatFilters() map[string]jinja.Filter {
	return map[string]jinja.Filter{
		"yaml": defined(with(func(v py.Value, p []py.Value) py.Value { return toYAML(v, p[0]) }, "flow_style", true)),
		"json": defined(with(func(v py.Value, p []py.Value) py.Value {
			return py.Markup(py.JSON{SortKeys: lazyFlag(p[0]), Indent: p[1]}.Dump(v))
		}, "sort_keys", true, "indent", nil)),
		"python": defined(jinja.Plain(func(v py.Value) py.Markup { return py.Markup(jinja.Pretty(v)) })),
		"tojson": defined(toJSON),
		"dict_to_sls_yaml_params": defined(with(func(v py.Value, p []py.Value) py.Value {
			params := py.NewList()
			for key, value := range py.NeedDict(v).All() {
				params.Items = append(params.Items, py.NewDict(key, value))
			}
			return toYAML(params, p[0])
		}, "flow_style", false)),

		"load_text": defined(jinja.Plain(moduleText)),
		"load_json": defined(loader(func(v py.Value) py.Value { return py.LoadJSON(py.NeedText(v)) })),
		"load_yaml": defined(loader(func(v py.Value) py.Value {
			if _, ok := v.(py.Markup); ok {
				panic(py.Raise(py.TypeError, "load_yaml does not take what the filters json and yaml return"))
			}
			return decoded(loadYAML(py.NeedText(v), false, false), new(py.Walk))
		})),

		"yaml_dquote": jinja.Plain(func(v py.Value) string { return saltyaml.DoubleQuoted(py.Str(v), true) }),
		"yaml_squote": jinja.Plain(singleQuoted),
		"yaml_encode": jinja.Plain(func(v py.Value) string {
			switch v := v.(type) {
			case string:
				return saltyaml.DoubleQuoted(v, true)
			case *py.List, *py.Tuple, *py.Dict, py.Markup, *py.Undefined:
				panic(py.Raise(py.TypeError, "yaml_encode only works with YAML scalar data, not %s", py.TypeName(v)))
			}
			return saltyaml.Scalar(v)
		}),
	}
}

// eachPart visits a value and all within it.
func eachPart(v py.Value, w *py.Walk, visit func(py.Value)) {
	visit(v)
	if d, ok := v.(*py.Dict); ok {
		w.Enter(d.Len())
		for key, value := range d.All() {
			eachPart(key, w, visit)
			eachPart(value, w, visit)
		}
		w.Leave()
	} else if items, ok := py.AsItems(v); ok {
		w.Enter(len(items))
		for _, item := range items {
			eachPart(item, w, visit)
		}
		w.Leave()
	}
}

// defined makes a filter give undefined, and not fail, if any part of its value is that.
func defined(filter jinja.Filter) jinja.Filter {
	return func(r *jinja.Run, v py.Value, a py.Args) py.Value {
		var found *py.Undefined
		eachPart(v, new(py.Walk), func(part py.Value) {
			if u, ok := part.(*py.Undefined); ok && !u.Lenient && found == nil {
				found = u
			}
			py.Known(part)
		})
		if found != nil {
			return &py.Undefined{Hint: found.Hint}
		}
		return filter(r, v, a)
	}
}

func flowStyle(v py.Value) saltyaml.Flow {
	switch v {
	case nil:
		return saltyaml.FlowLeaves
	case true:
		return saltyaml.FlowAll
	case false:
		return saltyaml.FlowNone
	}
	panic(py.Decline("the flow style %s", py.Repr(v)))
}

func toYAML(v, flow py.Value) py.Value {
	return py.Markup(strings.TrimFunc(saltyaml.Dump(v, saltyaml.Style{Flow: flowStyle(flow)}), py.IsSpace))
}

func jsonOptions(j py.JSON, options *py.Dict) py.JSON {
	for name, value := range options.All() {
		switch name {
		case "indent":
			j.Indent = value
		case "separators":
			j.Separators = value
		case "sort_keys":
			j.SortKeys = lazyFlag(value)
		case "ensure_ascii":
			j.ASCII = lazyFlag(value)
		default:
			panic(py.Decline("the option %s of JSON", py.Str(name)))
		}
	}
	return j
}

var htmlInJSON = strings.NewReplacer("<", `\u003c`, ">", `\u003e`, "&", `\u0026`, "'", `\u0027`)

func toJSON(_ *jinja.Run, v py.Value, a py.Args) py.Value {
	options := split(&a, "indent")
	text := htmlInJSON.Replace(jsonOptions(py.JSON{ASCII: true, Indent: a.Bind("indent", nil)[0]}, options).Dump(v))
	py.CheckSize(len(text))
	return text
}

func moduleText(v py.Value) py.Value {
	if text, ok := jinja.ModuleText(v); ok {
		return text
	}
	return v
}

func loader(load func(py.Value) py.Value) jinja.Filter {
	return jinja.With(func(r *jinja.Run, v py.Value, _ []py.Value) py.Value {
		text, _ := py.AsText(moduleText(v))
		r.Budget().Spend(parsedSize * len(text))
		return load(moduleText(v))
	})
}

// decoded is Salt's data.decode: a copy in which nothing is shared, and bytes have become text.
func decoded(v py.Value, w *py.Walk) py.Value {
	switch v := v.(type) {
	case *py.List:
		w.Enter(len(v.Items))
		defer w.Leave()
		items := make([]py.Value, len(v.Items))
		for i, item := range v.Items {
			items[i] = decoded(item, w)
		}
		return py.NewList(items...)
	case *py.Dict:
		w.Enter(v.Len())
		defer w.Leave()
		d := new(py.Dict)
		d.Grow(v.Len())
		for key, value := range v.All() {
			d.Set(py.Decode(key), decoded(value, w))
		}
		return d
	}
	return py.Decode(v)
}

// singleQuoted writes what Python's emitter does: each run of line breaks gets one more, unless it starts with an unusual one.
func singleQuoted(v py.Value) string {
	var out strings.Builder
	out.WriteByte('\'')
	inBreaks := false
	for _, r := range py.Str(v) {
		if r == '\'' || r == '\n' && !inBreaks {
			out.WriteRune(r)
		}
		out.WriteRune(r)
		inBreaks = strings.ContainsRune("\n\u0085\u2028\u2029", r)
	}
	py.CheckSize(out.Len())
	return out.String() + "'"
}
