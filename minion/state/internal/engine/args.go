package engine

import (
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/saltwire/saltwire/internal/py"
	"github.com/saltwire/saltwire/minion/state/internal/compile"
)

// runtimeKeys are the arguments that are the engine's, which no state gets.
var runtimeKeys = func() map[string]bool {
	keys := map[string]bool{}
	for _, key := range append(strings.Fields(`state fun name order name_order check_cmd failhard onlyif unless creates retry parallel reload_modules runas fire_event
		saltenv umask use use_in onchanges_in onfail_in prereq_in watch_in require_in listen_in __env__ __sls__ __id__ __sls_included_from__ __prereq__ __prerequiring__`),
		compile.Requisites...) {
		keys[key] = true
	}
	return keys
}()

// lackingKeys are those of Salt's engine that are lacking here.
var lackingKeys = strings.Fields(`aggregate beacon cmd_opts_exclude force_reload_modules no_log onfail_stop prerequired provider reload_grains reload_pillar runas_password`)

// Args hands a state its arguments before the run. Each that it does not read, or whose value it cannot treat as Salt does, is lacking.
type Args struct {
	*compile.Chunk
	Run *Run
	// Env is the environment of its files.
	Env  string
	read []string
}

// Lack records that something keeps the whole run from starting.
func (a *Args) Lack(format string, args ...any) {
	where := ""
	if a.SLS() != nil {
		where = " in SLS " + py.Repr(a.SLS())
	}
	a.Run.Lacking = append(a.Run.Lacking, fmt.Sprintf("%s.%s (ID %s%s): %s", a.Module, a.Fun, py.Repr(a.ID), where, fmt.Sprintf(format, args...)))
}

// Refuse records that an argument's value is not what is wanted. It leaves out the value, which may be a secret.
func (a *Args) Refuse(name, want string) {
	a.Lack("the argument %s is supported only as %s", name, want)
}

// Has reports whether an argument is given, even as null.
func (a *Args) Has(name string) bool { return a.Data.Has(name) }

// Value returns an argument, or nil.
func (a *Args) Value(name string) py.Value {
	value, ok := a.Data.Lookup(name)
	if ok {
		a.read = append(a.read, name)
	}
	return value
}

// Text returns "" for an argument that is absent or null.
func (a *Args) Text(name string) string {
	value := a.Value(name)
	text, ok := value.(string)
	if !ok && value != nil {
		a.Refuse(name, "a text")
	}
	return text
}

// Texts takes a list of texts, or one.
func (a *Args) Texts(name string) (texts []string) {
	for _, item := range listed(a.Value(name)) {
		text, ok := item.(string)
		if texts = append(texts, text); !ok {
			a.Refuse(name, "a text or a list of texts")
			return nil
		}
	}
	return texts
}

// listed takes what is no list for a list of one, and null for an empty one.
func listed(value py.Value) []py.Value {
	if list, ok := value.(*py.List); ok {
		return list.Items
	} else if value == nil {
		return nil
	}
	return []py.Value{value}
}

// Flag applies Python's test of truth.
func (a *Args) Flag(name string, absent bool) bool {
	if !a.Has(name) {
		return absent
	}
	return py.Truthy(a.Value(name))
}

// Dict returns an empty one for an argument that is absent or null.
func (a *Args) Dict(name string) *py.Dict {
	value := a.Value(name)
	if d, ok := value.(*py.Dict); ok {
		return d
	} else if value != nil {
		a.Refuse(name, "a map")
	}
	return new(py.Dict)
}

// Only accepts a switch that has its default value.
func (a *Args) Only(name string, value bool) {
	if a.Flag(name, value) != value {
		a.Refuse(name, py.Repr(value))
	}
}

// Rest yields the arguments that have not been read, which then have been.
func (a *Args) Rest() iter.Seq2[string, py.Value] {
	return func(yield func(string, py.Value) bool) {
		for key, value := range a.Data.All() {
			if name := py.Str(key); !runtimeKeys[name] && !slices.Contains(a.read, name) {
				if a.read = append(a.read, name); !yield(name, value) {
					return
				}
			}
		}
	}
}

// RestDict is [Args.Rest] as a dict.
func (a *Args) RestDict() *py.Dict {
	rest := new(py.Dict)
	for name, value := range a.Rest() {
		rest.Set(name, value)
	}
	return rest
}

// Needs records each of some functions that the minion lacks, and reports whether it has them all.
func (a *Args) Needs(functions ...string) bool {
	for _, name := range functions {
		if a.Run.Parts.Functions.Find(name) == nil {
			a.Lack("this minion lacks the function %s", name)
			return false
		}
	}
	return true
}

// Vet records it if the minion lacks a function, or declines these arguments.
func (a *Args) Vet(fun string, args py.Args) {
	if a.Needs(fun) {
		if err := a.Run.Parts.Functions.Vet(a.Run.Ctx, callOf(fun, args)); err != nil {
			a.Lack("the call of %s: %v", fun, err)
		}
	}
}

// hasSlot looks as deep as Salt does for a value that is to be computed when the state runs.
func hasSlot(value py.Value, depth int) bool {
	switch value := value.(type) {
	case string:
		return strings.HasPrefix(value, "__slot__:")
	case *py.List:
		return depth > 0 && slices.ContainsFunc(value.Items, func(item py.Value) bool { return hasSlot(item, depth-1) })
	case *py.Dict:
		for _, item := range value.All() {
			if depth > 0 && hasSlot(item, depth-1) {
				return true
			}
		}
	}
	return false
}
