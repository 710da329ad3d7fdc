package library

import (
	"fmt"
	"slices"
	"strings"

	"github.com/saltwire/saltwire/internal/py"
	"github.com/saltwire/saltwire/minion/state/internal/engine"
)

func moduleStates() table {
	return table{
		"module.run":   {Reacts: true, Prepare: func(a *args) step { return reacting(calls(a), false) }},
		"module.wait":  {Reacts: true, Prepare: func(a *args) step { return reacting(calls(a), true) }},
		"module.watch": {Reacts: true, Prepare: func(a *args) step { return reacting(calls(a), true) }},
	}
}

// calls takes Salt's two forms: arguments that are named after functions, or the older one with the function as the name.
func calls(a *args) func(bool) result {
	given := a.RestDict()
	if given.Len() == 0 || slices.ContainsFunc(given.Keys(), func(key py.Value) bool { return !strings.Contains(py.Str(key), ".") }) {
		return namedCall(a, given)
	}
	var functions []string
	var arguments []py.Args
	for key, value := range given.All() {
		fun, _, _ := strings.Cut(py.Str(key), ":")
		items, isList := py.AsItems(value)
		if value != nil && !isList {
			a.Refuse(py.Str(key), "a list of arguments")
		}
		call := py.Args{Named: new(py.Dict)}
		for _, item := range slices.Backward(items) {
			if d, ok := item.(*py.Dict); ok {
				call.Named.Update(d)
			} else {
				call.Pos = append(call.Pos, item)
			}
		}
		slices.Reverse(call.Pos)
		a.Vet(fun, call)
		functions, arguments = append(functions, fun), append(arguments, call)
	}
	return func(dry bool) result {
		r := result{Name: py.NewList(given.Keys()...), Changes: new(py.Dict)}
		if dry {
			// Salt puts its test for a plural where the letter belongs.
			r.Status, r.Comment = pending, fmt.Sprintf("Function%s %s to be executed.", map[bool]string{true: "True"}[len(functions) > 1], strings.Join(functions, ", "))
			return r
		}
		var failures, successes []string
		for i, key := range given.Keys() {
			value := a.Run.Must(functions[i], arguments[i])
			text, ok := py.Str(value), isSuccess(value)
			if d, isDict := value.(*py.Dict); isDict && d.Has("comment") {
				text = py.Str(d.Get("comment"))
			} else if isDict {
				text = map[bool]string{true: "Success", false: "(error message N/A)"}[ok]
			}
			switch {
			case ok:
				r.Changes.Set(key, value)
				successes = append(successes, py.Str(key)+": "+text)
			case value == false:
				failures = append(failures, fmt.Sprintf("'%s': False", key))
			default:
				failures = append(failures, fmt.Sprintf("'%s' failed: %s", key, text))
			}
		}
		r.Status, r.Comment = engine.StatusOf(failures == nil), strings.Join(append(failures, successes...), ", ")
		return r
	}
}

func namedCall(a *args, given *py.Dict) func(bool) result {
	call := py.Args{Named: new(py.Dict)}
	if a.Needs(a.Name) {
		signature := a.Run.Parts.Functions.Find(a.Name).Signature
		for key, value := range given.All() {
			name := py.Str(key)
			if own, ok := strings.CutPrefix(name, "m_"); ok && slices.Contains([]string{"name", "fun", "state", "saltenv"}, own) {
				name = own
			}
			// Salt drops what is not among the parameters that can be given by position.
			if field := signature.Named.Find([]byte(name)); field == nil || field.Key != name {
				a.Lack("the argument %s is not supported", key)
			}
			call.Named.Set(name, value)
		}
		a.Vet(a.Name, call)
	}
	return func(dry bool) result {
		if dry {
			return say(pending, "Module function %s is set to execute", a.Name)
		}
		value, err := a.Run.Call(a.Name, call)
		if err != nil {
			return say(failed, "Module function %s threw an exception. Exception: %v", a.Name, err)
		}
		return say(engine.StatusOf(isSuccess(value)), "Module function %s executed", a.Name).With("ret", value)
	}
}

// isSuccess looks for a false result, or a retcode that is not 0, in maps of any depth.
func isSuccess(value py.Value) bool {
	d, ok := value.(*py.Dict)
	if !ok {
		return value != false
	}
	for key, value := range d.All() {
		if _, isDict := value.(*py.Dict); key == "result" && value == false || key == "retcode" && !py.Equal(value, int64(0)) || isDict && !isSuccess(value) {
			return false
		}
	}
	return true
}
