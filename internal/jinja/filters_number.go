package jinja

import (
	"maps"
	"math"

	"github.com/saltwire/saltwire/internal/py"
)

func addNumberFilters(l *Language) {
	maps.Copy(l.Filters, map[string]Filter{
		"abs":            Plain(func(v py.Value) py.Value { return py.Unary("abs", v) }),
		"int":            With(toInt, "default", int64(0), "base", int64(10)),
		"float":          With(toFloat, "default", 0.0),
		"round":          With(round, "precision", int64(0), "method", "common"),
		"filesizeformat": With(fileSize, "binary", false),
	})
}

func toInt(_ *Run, v py.Value, p []py.Value) (n py.Value) {
	if text, ok := py.AsText(v); ok {
		if base, ok := py.AsInt(p[1]); ok {
			n = py.ParseInt(text, int(min(max(base, -1), 99)))
		} else if py.TypeName(p[1]) == "Undefined" {
			panic(py.Decline("an undefined base"))
		}
	} else if v != nil {
		py.Catch(func() { n = py.ToInt(v) }, py.TypeError)
	}
	if n == nil && (v == nil || py.Catch(func() { n = py.ToInt(py.ToFloat(v)) }, py.TypeError, py.ValueError, py.OverflowError)) {
		return p[0]
	}
	return n
}

func toFloat(_ *Run, v py.Value, p []py.Value) py.Value {
	result := p[0]
	py.Catch(func() { result = py.ToFloat(v) }, py.TypeError, py.ValueError)
	return result
}

func round(_ *Run, v py.Value, p []py.Value) py.Value {
	way := math.Ceil
	switch method, _ := py.AsText(p[1]); method {
	case "common":
		return py.Round(v, p[0])
	case "floor":
		way = math.Floor
	case "ceil":
	default:
		panic(py.Raise("FilterArgumentError", "method must be common, ceil or floor"))
	}
	scale := py.Binary("**", int64(10), p[0])
	scaled := py.Unary("+", py.Binary("*", py.Unary("+", v), scale))
	if f, ok := scaled.(float64); ok {
		scaled = py.ToInt(way(f))
	}
	return py.Binary("/", scaled, scale)
}

func fileSize(_ *Run, v py.Value, p []py.Value) py.Value {
	size, base, units, suffix := py.ToFloat(v), int64(1000), "kMGTPEZY", "B"
	if py.Truthy(p[0]) {
		base, units, suffix = 1024, "KMGTPEZY", "iB"
	}
	if size == 1 {
		return "1 Byte"
	} else if size < float64(base) {
		return py.Str(py.ToInt(size)) + " Bytes"
	}
	for i := 0; ; i++ {
		if unit := py.Binary("**", base, int64(i+2)); i == len(units)-1 || py.Compare("<", size, unit) {
			return py.Binary("%", "%.1f "+units[i:i+1]+suffix, py.Binary("/", float64(base)*size, unit))
		}
	}
}
