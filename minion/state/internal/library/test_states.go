package library

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"strings"

	"github.com/saltwire/saltwire/internal/py"
	"github.com/saltwire/saltwire/job/target"
	"github.com/saltwire/saltwire/minion/state/internal/compile"
	"github.com/saltwire/saltwire/minion/state/internal/engine"
)

func testStates() table {
	all := table{}
	for name, prepare := range map[string]func(*args) func(bool) result{
		"nop":                     func(a *args) func(bool) result { a.RestDict(); return always(say(succeeded, "Success!")) },
		"succeed_without_changes": pretend(succeeded, false, ""),
		"succeed_with_changes":    pretend(succeeded, true, "successful with changes"),
		"fail_without_changes":    pretend(failed, false, "a failure!"),
		"fail_with_changes":       pretend(failed, true, "failed with changes"),
		"configurable_test_state": configurable,
		"show_notification":       notification,
		"check_pillar":            checkPillar,
	} {
		all["test."+name] = engine.Definition{Reacts: true, Prepare: func(a *args) step {
			return step{Apply: prepare(a), Watch: testReaction(a)}
		}}
	}
	return all
}

// commentOf takes a list of lines too.
func commentOf(a *args, absent string) string {
	if !a.Has("comment") {
		return absent
	} else if a.Value("comment") == nil {
		a.Refuse("comment", "a text")
	}
	return strings.Join(a.Texts("comment"), "\n")
}

func pretended() *py.Dict {
	return py.NewDict("testing", py.NewDict("old", "Unchanged", "new", "Something pretended to change"))
}

func pretend(status engine.Status, changes bool, wouldBe string) func(*args) func(bool) result {
	return func(a *args) func(bool) result {
		comment := commentOf(a, map[engine.Status]string{succeeded: "Success!", failed: "Failure!"}[status])
		a.RestDict()
		return func(dry bool) result {
			r := result{Status: status, Comment: comment}
			if dry && wouldBe != "" {
				r.Comment = "If we weren't testing, this would be " + wouldBe
			}
			if changes {
				if r.Changes = pretended(); dry {
					r.Status = pending
				}
			}
			return r
		}
	}
}

func configurable(a *args) func(bool) result {
	choice := func(name string) func() bool {
		value := a.Value(name)
		if _, isBool := value.(bool); !isBool && a.Has(name) && py.Lower(py.Str(value)) != "random" {
			a.Refuse(name, "True, False or Random")
		}
		return func() bool { return value != false && (value == nil || value == true || rand.IntN(2) == 0) }
	}
	changes, succeeds, comment, mayFail := choice("changes"), choice("result"), commentOf(a, ""), a.Flag("allow_test_mode_failure", false)
	var warnings *py.List
	if a.Value("warnings") != nil {
		warnings = py.Texts(a.Texts("warnings"))
	}
	return func(dry bool) result {
		r := result{Status: engine.StatusOf(succeeds()), Comment: comment, Warnings: warnings}
		if changes() {
			r.Changes = pretended()
		}
		if dry {
			if r.Status, r.Comment = pending, cmp.Or(comment, "This is a test"); mayFail && a.Data.Get("result") == false {
				r.Status = failed
			} else if a.Data.Get("changes") == false {
				r.Status = succeeded
			}
		}
		return r
	}
}

func notification(a *args) func(bool) result {
	text := strings.Join(a.Texts("text"), "\n")
	if a.RestDict(); text == "" {
		a.Refuse("text", "a text that is not empty")
	}
	return always(result{Comment: text})
}

func checkPillar(a *args) func(bool) result {
	kinds := []struct{ argument, class, types string }{
		{"present", "None", ""}, {"boolean", "<class 'bool'>", "bool"}, {"integer", "<class 'int'>", "int bool"},
		{"string", "(<class 'str'>,)", "str"}, {"listing", "<class 'list'>", "list"}, {"dictionary", "<class 'dict'>", "dict"},
	}
	bad, fine, verbose, total := new(py.Dict), new(py.Dict), a.Flag("verbose", false), 0
	data := a.Run.Parts.Pillars.Get(a.Run.Ctx)
	for _, kind := range kinds {
		for _, key := range a.Texts(kind.argument) {
			total++
			if value := py.FromRaw(target.Lookup(data, key, target.DefaultDelimiter)); value == nil {
				bad.Set(key, "missing")
			} else if kind.types != "" && !strings.Contains(kind.types, py.TypeName(value)) {
				bad.Set(key, "not "+kind.class)
			} else if verbose {
				fine.Set(key, kind.class)
			}
		}
	}
	if total == 0 {
		a.Lack("it names no key")
	}
	var comment strings.Builder
	for key, fault := range bad.All() {
		fmt.Fprintf(&comment, "Pillar key \"%s\" is %s.\n", key, fault)
	}
	if fine.Len() > 0 {
		comment.WriteString("Those keys passed the check:\n")
	}
	for key, class := range fine.All() {
		fmt.Fprintf(&comment, "- %s (%s)\n", key, class)
	}
	return always(result{Status: engine.StatusOf(bad.Len() == 0), Comment: comment.String()})
}

// testReaction takes its result, its comment and its changes from the arguments of those names, as Salt's does.
func testReaction(a *args) func(bool, []*compile.Chunk) result {
	return func(_ bool, changed []*compile.Chunk) result {
		var names []string
		for _, c := range changed {
			names = append(names, c.Module+": "+c.ID)
		}
		r := result{Comment: commentOf(a, "Watch statement fired."), Changes: py.NewDict("Requisites with changes", py.Texts(names))}
		if value, ok := a.Data.Lookup("result"); ok && value == nil {
			r.Status = pending
		} else if ok {
			r.Status = engine.StatusOf(py.Truthy(value))
		}
		if value, ok := a.Data.Lookup("changes"); ok {
			if r.Changes, ok = value.(*py.Dict); !ok {
				return say(failed, "An exception occurred in this state: 'Changes' should be a dictionary.")
			}
		}
		return r
	}
}
