package library

import (
	"fmt"
	"slices"
	"strings"

	"github.com/saltwire/saltwire/internal/py"
	"github.com/saltwire/saltwire/job/target"
	"github.com/saltwire/saltwire/minion/state/internal/engine"
)

func grainsStates() table {
	all := table{}
	for name, prepare := range map[string]func(grain) func(bool) result{
		"exists": grain.exists, "present": grain.present, "absent": grain.absent, "append": grain.append,
		"list_present": grain.listPresent, "list_absent": grain.listAbsent,
	} {
		all["grains."+name] = engine.Definition{Prepare: func(a *args) step {
			g := grain{args: a, path: a.Name}
			if delimiter := a.Text("delimiter"); a.Has("delimiter") {
				// To Salt it is a regular expression.
				if g.path = strings.ReplaceAll(a.Name, delimiter, ":"); delimiter == "" || strings.ContainsAny(delimiter, `.^$*+?{}[]\|()`) {
					a.Refuse("delimiter", "a text that has no meaning in a regular expression")
				}
			}
			if name != "exists" && name != "absent" {
				if g.value = a.Value("value"); !a.Has("value") {
					a.Lack("the argument value is missing")
				}
			}
			top, _, _ := strings.Cut(g.path, ":")
			if err := a.Run.Parts.Grains.Check(top); a.Needs("grains.set", "grains.setval", "grains.append", "grains.remove") && err != nil {
				a.Lack("%v", err)
			}
			apply := prepare(g)
			return step{Apply: func(dry bool) result {
				r := apply(dry)
				r.Name = g.path
				return r
			}}
		}}
	}
	return all
}

type grain struct {
	*args
	path  string
	value py.Value
}

func (g grain) get() (py.Value, bool) {
	raw := target.Lookup(g.Run.Parts.Grains.All(), g.path, target.DefaultDelimiter)
	return py.FromRaw(raw), raw != nil
}

func (g grain) set(value py.Value, options ...py.Value) result {
	return reported(g.Run.Must("grains.set", py.Args{Pos: []py.Value{g.path, value}, Named: py.NewDict(options...)}))
}

func (g grain) exists() func(bool) result {
	return func(bool) result {
		if _, ok := g.get(); !ok {
			return say(failed, "Grain does not exist")
		}
		return say(succeeded, "Grain exists")
	}
}

func (g grain) present() func(bool) result {
	force := g.Flag("force", false)
	return func(dry bool) result {
		switch old, ok := g.get(); {
		case ok && py.Equal(old, g.value):
			return say(succeeded, "Grain is already set")
		case dry && !ok:
			return say(pending, "Grain %s is set to be added", g.path).With("new", g.path)
		case dry:
			return say(pending, "Grain %s is set to be changed", g.path).With("changed", py.NewDict(g.path, g.value))
		}
		r := g.set(g.value, "force", force)
		if r.Status == succeeded && r.Changed() {
			r.Comment = fmt.Sprintf("Set grain %s to %s", g.path, py.Str(g.value))
		}
		return r
	}
}

func (g grain) absent() func(bool) result {
	destructive, force := g.Value("destructive"), g.Flag("force", false)
	if _, ok := destructive.(bool); !ok && destructive != nil {
		g.Refuse("destructive", "True or False")
	}
	return func(dry bool) result {
		old, ok := g.get()
		if !ok {
			return say(succeeded, "Grain %s does not exist", g.path)
		}
		r, is := result{Status: pending}, "is set to be"
		if !dry {
			r, is = g.set(nil, "destructive", destructive == true, "force", force), "was"
		}
		switch {
		case r.Status == failed:
		case destructive == true:
			r.Comment, r.Changes = fmt.Sprintf("Grain %s %s deleted", g.path, is), py.NewDict("deleted", g.path)
		case old != nil && dry:
			r.Comment, r.Changes = "Value for grain "+g.path+" is set to be deleted (None)", py.NewDict("grain", g.path, "value", nil)
		case old != nil:
			r.Comment, r.Changes = "Value for grain "+g.path+" was set to None", py.NewDict("grain", g.path, "value", nil)
		}
		return r
	}
}

func (g grain) append() func(bool) result {
	convert := g.Value("convert") == true
	return func(dry bool) result {
		old, _ := g.get()
		switch _, isList := old.(*py.List); {
		case !py.Truthy(old) && g.Run.Parts.Grains.All().Get(g.path) == nil:
			return say(failed, "Grain %s does not exist", g.path)
		case isList && py.Contains(old, g.value):
			return say(succeeded, "Value %s is already in the list for grain %s", py.Str(g.value), g.path)
		case isList && dry:
			return say(pending, "Value %s in grain %s is set to be added", py.Str(g.value), g.path).With("added", g.value)
		case isList:
			g.Run.Must("grains.append", engine.Pos(g.path, g.value))
		case !convert:
			return say(failed, "Grain %s is not a valid list", g.path)
		case dry:
			return say(pending, "Grain %s is set to be converted to list and value %s will be added", g.path, py.Str(g.value)).With("added", g.value)
		case old == nil:
			g.Run.Must("grains.setval", engine.Pos(g.path, py.NewList(g.value)))
		default:
			g.Run.Must("grains.setval", engine.Pos(g.path, py.NewList(old, g.value)))
		}
		return say(succeeded, "Value %s was added to grain %s", py.Str(g.value), g.path).With("added", g.value)
	}
}

// items takes a value that is no list for a list of one.
func (g grain) items() []py.Value {
	if list, ok := g.value.(*py.List); ok {
		return list.Items
	}
	return []py.Value{g.value}
}

// promised is the key of the values that earlier states of a run have added to a grain, or would have.
type promised string

func (g grain) listPresent() func(bool) result {
	earlier := engine.Shared[py.List](g.Run, promised(g.path))
	return func(dry bool) result {
		old, found := g.get()
		if !found {
			old = ""
		}
		_, isList := old.(*py.List)
		filled := py.Truthy(old)
		if filled && !isList {
			return say(failed, "Grain %s is not a valid list", g.path)
		}
		there, fresh := py.NewList(), py.NewList()
		for _, item := range g.items() {
			if filled && py.Contains(old, item) || py.Contains(earlier, item) {
				there.Items = append(there.Items, item)
			} else {
				fresh.Items, earlier.Items = append(fresh.Items, item), append(earlier.Items, item)
			}
		}
		value, note := g.value, ""
		if _, several := value.(*py.List); several && len(fresh.Items) > 0 {
			value = fresh
		}
		switch {
		case len(fresh.Items) == 0 && filled:
			return say(succeeded, "Value %s is already in grain %s (or pending)", py.Str(value), g.path)
		case len(fresh.Items) == 0:
			return say(succeeded, "Value %s is already pending in grain %s", py.Str(value), g.path)
		case dry && filled:
			return say(pending, "Value %s is set to be appended to grain %s", py.Str(value), g.path).With("new", old)
		case dry:
			return say(pending, "Grain %s is set to be added", g.path).With("new", old)
		case len(there.Items) > 0 && filled:
			note = fmt.Sprintf("Removed value %s from update due to value found in \"%s\" (or pending).\n", py.Str(there), g.path)
		case len(there.Items) > 0:
			note = fmt.Sprintf("Removed value %s from update due to value already pending in \"%s\".\n", py.Str(there), g.path)
		}
		grains := g.Run.Must("grains.append", engine.Pos(g.path, value))
		if now, _ := g.get(); slices.ContainsFunc(fresh.Items, func(item py.Value) bool { return now == nil || !py.Contains(now, item) }) {
			return say(failed, "Failed append value %s to grain %s", py.Str(value), g.path)
		}
		return say(succeeded, "%sAppend value %s to grain %s", note, py.Str(value), g.path).With("new", grains)
	}
}

func (g grain) listAbsent() func(bool) result {
	return func(dry bool) (r result) {
		old, _ := g.get()
		if _, isList := old.(*py.List); !py.Truthy(old) {
			return say(succeeded, "Grain %s does not exist", g.path)
		} else if !isList {
			return say(failed, "Grain %s is not a valid list", g.path)
		}
		var lines []string
		deleted := py.NewList()
		for _, item := range g.items() {
			format := "Value %s is absent from grain %s"
			if now, _ := g.get(); py.Contains(now, item) {
				deleted.Items = append(deleted.Items, item)
				if r = r.With("deleted", deleted); dry {
					r.Status, format = pending, "Value %s in grain %s is set to be deleted"
				} else {
					g.Run.Must("grains.remove", engine.Pos(g.path, item))
					format = "Value %s was deleted from grain %s"
				}
			}
			lines = append(lines, fmt.Sprintf(format, py.Str(item), g.path))
		}
		r.Comment = strings.Join(lines, "\n")
		return r
	}
}
