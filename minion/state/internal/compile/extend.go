package compile

import (
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/saltwire/saltwire/internal/match"
	"github.com/saltwire/saltwire/internal/py"
)

// A ref names the arguments that one id has for one state module.
type ref struct {
	id     py.Value
	module string
}

func (r ref) args(high *py.Dict) *py.List {
	return listOf(py.NeedDict(high.Get(r.id)).Get(r.module), "the state "+py.Str(r.id))
}

// states yields all of high data's.
func states(high *py.Dict) iter.Seq2[ref, *py.List] {
	return func(yield func(ref, *py.List) bool) {
		for id, value := range high.All() {
			body, ok := value.(*py.Dict)
			if !ok || isOwn(id) {
				continue
			}
			for module, value := range body.All() {
				if args, ok := value.(*py.List); ok && !isOwn(module) && !yield(ref{id, py.NeedText(module)}, args) {
					return
				}
			}
		}
	}
}

func firstModule(body py.Value) string {
	for key := range py.NeedDict(body).All() {
		if !isOwn(key) {
			return py.NeedText(key)
		}
	}
	panic(malformed("an id has no state"))
}

func has(high *py.Dict, r ref) bool {
	body, ok := high.Get(r.id).(*py.Dict)
	return ok && body.Has(r.module)
}

// findNamed finds a state by its id, or else by the value of any argument.
func findNamed(high *py.Dict, r ref, strict bool) (found []ref) {
	if has(high, r) || !strict && high.Has(r.id) {
		return []ref{r}
	} else if r.module == "sls" {
		panic(malformed("sls stands for a state module"))
	}
	for other, args := range states(high) {
		for _, arg := range args.Items {
			if d, ok := arg.(*py.Dict); ok && other.module == r.module && d.Len() == 1 {
				if _, value := first(d); py.Equal(value, r.id) {
					found = append(found, other)
				}
			}
		}
	}
	return found
}

// Extend applies the extend declarations.
func Extend(high *py.Dict) (errs []string) {
	if all, ok := high.Delete(keyExtend); ok {
		for _, ext := range listOf(all, keyExtend).Items {
			errs = append(errs, extend(high, py.NeedDict(ext), false)...)
		}
	}
	return errs
}

func extend(high, extensions *py.Dict, strict bool) (errs []string) {
	excluded, _ := exclusions(high)
	for id, value := range extensions.All() {
		body := py.NeedDict(value)
		sls, _ := body.Get(keySLS).(string)
		if r := (ref{id, firstModule(body)}); !has(high, r) {
			found := findNamed(high, r, strict)
			if len(found) != 1 {
				errs = append(errs, fmt.Sprintf("Cannot extend ID '%s' in '%s:%s'. It is not part of the high state.\n"+
					"This is likely due to a missing include statement or an incorrectly typed ID.\n"+
					"Ensure that a state with an ID of '%[1]s' is available\nin environment '%[2]s' and to SLS '%[3]s'", py.Str(id), py.Str(body.Get(keyEnv)), sls))
				continue
			}
			id = found[0].id
		}
		if slices.Contains(excluded, sls) {
			continue
		}
		for module, args := range body.All() {
			if into := py.NeedDict(high.Get(id)); isOwn(module) {
				continue
			} else if !into.Has(module) {
				into.Set(module, args)
			} else {
				for _, arg := range slices.Clone(listOf(args, "an extension of "+py.Str(id)).Items) {
					extendArgs(listIn(into, module), arg)
				}
			}
		}
	}
	return errs
}

// extendArgs adds to a requisite, and replaces a function or any other argument.
func extendArgs(args *py.List, arg py.Value) {
	_, isFunction := arg.(string)
	key, found := keyOf(arg), false
	for i, old := range args.Items {
		_, wasFunction := old.(string)
		switch oldKey := keyOf(old); {
		case key != "" && key == oldKey && isRequisite(key):
			add(listIn(py.NeedDict(old), key), listIn(py.NeedDict(arg), key).Items...)
			found = true
		case key != "" && key == oldKey, isFunction && wasFunction:
			args.Items[i], found = arg, true
		case key == "name" && oldKey == "names":
			args.Items[i] = arg
		}
	}
	if !found {
		add(args, arg)
	}
}

func exclusions(high *py.Dict) (files []string, ids []py.Value) {
	if !high.Has(keyExclude) {
		return nil, nil
	}
	for _, item := range listIn(high, keyExclude).Items {
		if name, ok := item.(string); ok {
			files = append(files, name)
		} else if d := py.NeedDict(item); d.Len() != 1 {
			panic(malformed("an exclude has not one entry"))
		} else if d.Has("sls") {
			files = append(files, py.NeedText(d.Get("sls")))
		} else if d.Has("id") {
			ids = append(ids, d.Get("id"))
		}
	}
	return files, ids
}

// AddExclusions adds SLS names, or maps with an id or an sls, to what [Exclude] takes out.
func AddExclusions(high *py.Dict, items []py.Value) {
	if len(items) > 0 {
		add(listIn(high, keyExclude), items...)
	}
}

// Exclude applies the exclude declarations.
func Exclude(high *py.Dict) {
	files, ids := exclusions(high)
	high.Delete(keyExclude)
	for id, value := range high.All() {
		if body, ok := value.(*py.Dict); ok && slices.ContainsFunc(files, func(glob string) bool { return match.Glob(glob, py.Str(body.Get(keySLS))) }) {
			ids = append(ids, id)
		}
	}
	for _, id := range ids {
		high.Delete(id)
	}
}

// inverted are the arguments that [Invert] handles.
var inverted = []string{"require_in", "watch_in", "onfail_in", "onchanges_in", "prereq_in", "use", "use_in"}

// inverter turns arguments such as require_in into extensions of the states that they name.
type inverter struct {
	high, extensions *py.Dict
	errs             []string
	// named has the first state with each name. It is made when it is needed.
	named map[string]ref
}

// Invert applies use, and the requisites that end in _in.
func Invert(high *py.Dict) []string {
	v := &inverter{high: high, extensions: new(py.Dict)}
	for from, args := range states(high) {
		for _, arg := range args.Items {
			if key := keyOf(arg); slices.Contains(inverted, key) {
				v.invert(from, key, py.NeedDict(arg).Get(key))
			}
		}
	}
	return append(v.errs, extend(high, v.extensions, true)...)
}

func (v *inverter) invert(from ref, key string, value py.Value) {
	kind, _, _ := strings.Cut(key, "_")
	sls := py.Str(py.NeedDict(v.high.Get(from.id)).Get(keySLS))
	if d, ok := value.(*py.Dict); ok {
		for module, id := range d.All() {
			if strings.Contains(py.NeedText(module), ".") {
				panic(malformed("%s in %s has a dot in its module", key, sls))
			}
			v.link(from, kind, ref{id, py.NeedText(module)})
		}
	}
	list, ok := value.(*py.List)
	if !ok {
		return
	}
	// Salt keeps those of the earlier items, and so links them again, until an item names an SLS.
	var targets []ref
	for _, item := range list.Items {
		to, ok := v.target(item)
		if !ok {
			continue
		} else if to.module != "sls" {
			targets = append(targets, to)
		} else {
			targets = nil
			for r := range states(v.high) {
				if py.Equal(py.NeedDict(v.high.Get(r.id)).Get(keySLS), to.id) {
					targets = append(targets, r)
				}
			}
		}
		if module, _, dotted := strings.Cut(to.module, "."); dotted {
			v.errs = append(v.errs, fmt.Sprintf("Invalid requisite in %s: %s for %s, in SLS '%s'. Requisites must not contain dots, did you mean '%s'?",
				kind, to.module, py.Str(to.id), sls, module))
		}
		for _, to := range targets {
			if kind != "use" {
				v.link(from, kind, to)
				continue
			}
			for _, other := range findNamed(v.high, to, true) {
				if key == "use" {
					v.lend(other, from)
				} else {
					v.lend(from, other)
				}
			}
		}
	}
}

// target reads one item, which may be a bare id or name. Salt ignores one that it does not find.
func (v *inverter) target(item py.Value) (ref, bool) {
	if d, ok := item.(*py.Dict); ok {
		module, id := first(d)
		return ref{id, py.NeedText(module)}, true
	} else if body, ok := v.high.Lookup(item); ok {
		return ref{item, firstModule(body)}, true
	}
	if v.named == nil {
		v.named = map[string]ref{}
		for r, args := range states(v.high) {
			for _, arg := range args.Items {
				if d, ok := arg.(*py.Dict); ok {
					if name, ok := d.Get("name").(string); ok && v.named[name].id == nil {
						v.named[name] = r
					}
				}
			}
		}
	}
	r, ok := v.named[py.NeedText(item)]
	return r, ok
}

func (v *inverter) extension(r ref) (body *py.Dict, args *py.List) {
	if !v.extensions.Has(r.id) {
		v.extensions.Set(r.id, new(py.Dict))
	}
	body = py.NeedDict(v.extensions.Get(r.id))
	return body, listIn(body, r.module)
}

// link gives a state a requisite on another.
func (v *inverter) link(from ref, kind string, to ref) {
	body, args := v.extension(to)
	source, found := py.NeedDict(v.high.Get(from.id)), false
	body.Set(keyEnv, source.Get(keyEnv))
	body.Set(keySLS, source.Get(keySLS))
	for _, arg := range args.Items {
		if keyOf(arg) == kind {
			add(listIn(py.NeedDict(arg), kind), py.NewDict(from.module, from.id))
			found = true
		}
	}
	if !found {
		add(args, py.NewDict(kind, py.NewList(py.NewDict(from.module, from.id))))
	}
}

// lend gives a state those arguments of another that it lacks.
func (v *inverter) lend(from, to ref) {
	_, args := v.extension(to)
	kept := append(strings.Fields("name names require watch prereq onfail onfail_stop onchanges"), inverted...)
	for _, arg := range to.args(v.high).Items {
		if d, ok := arg.(*py.Dict); ok && d.Len() == 1 {
			kept = append(kept, keyOf(d))
		}
	}
	for _, arg := range from.args(v.high).Items {
		if d, ok := arg.(*py.Dict); ok && d.Len() == 1 && !slices.Contains(kept, keyOf(d)) {
			add(args, d)
		}
	}
}
