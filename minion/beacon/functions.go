package beacon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/pmezard/go-difflib/difflib"

	"github.com/saltwire/saltwire/event"
	"github.com/saltwire/saltwire/internal/pytext"
	"github.com/saltwire/saltwire/minion/internal/function"
	"github.com/saltwire/saltwire/minion/internal/manage"
	"github.com/saltwire/saltwire/minion/internal/values"
	"github.com/saltwire/saltwire/payload"
)

// change replaces one of the minion's own beacons by what edit makes of it. A nil result removes it.
// The error, for one of the pillar, is Salt's comment.
func (w *watcher) change(name, refusal string, edit func(config payload.Raw) payload.Raw) error {
	if w.ignored {
		return manage.Ignored(option)
	} else if name != "enabled" && w.configured(true, false).Get(name) != nil {
		return fmt.Errorf(refusal, name)
	}
	defer w.poke()
	w.mu.Lock()
	defer w.mu.Unlock()
	if config := edit(w.own.Get(name)); config != nil {
		w.own = values.With(w.own, name, config)
	} else {
		w.own = values.Without(w.own, name)
	}
	return nil
}

// put takes "add" or "modify" for the verb.
func (w *watcher) put(verb, name string, config payload.Raw) error {
	refusal := "Cannot modify beacon item %s, it is configured in pillar."
	if verb == "add" {
		refusal = "Cannot update beacon item %s, because it is configured in pillar."
	}
	return w.change(name, refusal, func(payload.Raw) payload.Raw { return config })
}

func (w *watcher) remove(name string) error {
	return w.change(name, "Cannot delete beacon item %s, it is configured in pillar.", func(payload.Raw) payload.Raw { return nil })
}

func (w *watcher) switchOne(name string, on bool) error {
	verb := map[bool]string{true: "enable", false: "disable"}[on]
	return w.change(name, "Cannot "+verb+" beacon item %s, it is configured in pillar.", func(config payload.Raw) payload.Raw {
		if config.Kind() != payload.KindList {
			return config
		}
		items := slices.Collect(config.Items())
		i := slices.IndexFunc(items, func(item payload.Raw) bool { return item.Get("enabled") != nil })
		if i < 0 {
			i, items = len(items), append(items, nil)
		}
		items[i] = values.With(items[i], "enabled", payload.Bool(on))
		return payload.List(items...)
	})
}

func (w *watcher) switchAll(on bool) { _ = w.put("", "enabled", payload.Bool(on)) }

func (w *watcher) reset() {
	defer w.poke()
	w.mu.Lock()
	defer w.mu.Unlock()
	w.own = nil
}

func (w *watcher) available() payload.Raw { return payload.Texts(slices.Sorted(maps.Keys(w.kinds))) }

// answer serves a request of Salt's module beacons.
func (w *watcher) answer(e event.Event) (tag string, data payload.Raw, err error) {
	request := e.Data
	name, _ := request.Get("name").Text()
	verb, _ := request.Get("func").Text()
	switch config := request.Get("beacon_data"); verb {
	case "list":
		return "beacons_list_complete", values.With(nil, option, w.configured(request.Get("include_pillar").Truthy(), request.Get("include_opts").Truthy())), nil
	case "list_available":
		return "beacons_list_available_complete", values.With(nil, option, w.available()), nil
	case "validate_beacon":
		err := w.validate(w.parts.Host, name, config)
		return "beacon_validation_complete", new(payload.Builder).Bool("valid", err == nil).Text("vcomment", fmt.Sprint(cmp.Or(err, errors.New("Valid beacon configuration")))).Build(), nil //nolint:staticcheck // Salt's words
	case "add", "modify":
		tag, err = "beacon_"+verb, w.put(verb, name, config)
	case "delete":
		tag, err = "beacon_delete", w.remove(name)
	case "enable_beacon", "disable_beacon":
		tag, err = "beacon_"+strings.TrimSuffix(verb, "_beacon")+"d", w.switchOne(name, verb == "enable_beacon")
	case "enable", "disable":
		tag = "beacons_" + verb + "d"
		w.switchAll(verb == "enable")
	case "reset":
		tag = "beacon_reset"
		w.reset()
	default:
		return "", nil, fmt.Errorf("the request %.80q is unknown", verb)
	}
	reply := new(payload.Builder).Bool("complete", err == nil).Raw(option, w.configured(false, true))
	if err != nil {
		reply.Text("comment", err.Error())
	}
	return tag + "_complete", reply.Build(), nil
}

type (
	// howArgs are taken only by their names.
	howArgs struct {
		Rest    []function.None `salt:"args"`
		Test    bool
		Timeout payload.Raw // nothing is waited for
	}
	nameArgs struct {
		Name string `salt:"required"`
	}
	oneArgs struct {
		nameArgs
		howArgs
	}
	dataArgs struct {
		nameArgs
		BeaconData payload.Raw `salt:"required"`
		howArgs
	}
)

// orRefused turns an error of [watcher.change] into a report.
func orRefused(report manage.Report, err error) manage.Report {
	if err != nil {
		report.Result, report.Comment = false, err.Error()
	}
	return report
}

func (w *watcher) add(_ context.Context, a dataArgs) manage.Report {
	if _, known := w.kinds[kindIn(a.Name, a.BeaconData)]; w.configured(true, true).Get(a.Name) != nil {
		return manage.Done("Beacon %s is already configured.", a.Name)
	} else if !known || a.Name == "enabled" {
		return manage.Failed(`Beacon "%s" is not available.`, kindIn(a.Name, a.BeaconData))
	} else if a.Test {
		return manage.Done("Beacon: %s would be added.", a.Name)
	} else if err := w.validate(w.parts.Host, a.Name, a.BeaconData); err != nil {
		return manage.Failed("Beacon %s configuration invalid, not adding.\n%v", a.Name, err)
	}
	return orRefused(manage.Done("Added beacon: %s.", a.Name), w.put("add", a.Name, a.BeaconData))
}

func (w *watcher) modify(_ context.Context, a dataArgs) manage.Report {
	old := w.configured(true, true).Get(a.Name)
	if old == nil {
		return manage.Done("Beacon %s is not configured.", a.Name)
	} else if a.Test {
		return manage.Done("Beacon: %s would be modified.", a.Name)
	} else if err := w.validate(w.parts.Host, a.Name, a.BeaconData); err != nil {
		return manage.Failed("Beacon %s configuration invalid, not modifying.\n%v", a.Name, err)
	} else if values.Equal(old, a.BeaconData) {
		return manage.Done("Job %s in correct state", a.Name)
	}
	lines := func(config payload.Raw) (lines []string) {
		for item := range config.Items() {
			for key, value := range item.Fields() {
				lines = append(lines, pytext.Str(key)+":"+pytext.Str(value)+"\n")
			}
		}
		return lines
	}
	diff, _ := difflib.GetUnifiedDiffString(difflib.UnifiedDiff{A: lines(old), B: lines(a.BeaconData), Context: 3})
	if diff != "" {
		diff = "--- \n+++ \n" + diff
	}
	return orRefused(manage.Done("Modified beacon: %s.", a.Name).Changing("diff", diff), w.put("modify", a.Name, a.BeaconData))
}

// switches defines the functions for "enable" or "disable".
func switches(verb, done string) function.Table {
	on := verb == "enable"
	return function.Table{
		"beacons." + verb: function.Simple(done[:len(done)-1]+"s all beacons.", func(w *watcher, _ context.Context, a howArgs) manage.Report {
			if a.Test {
				return manage.Done("Beacons would be %sd.", verb)
			}
			w.switchAll(on)
			return manage.Done("%s beacons on minion.", done)
		}),
		"beacons." + verb + "_beacon": function.Simple(done[:len(done)-1]+"s a beacon.", func(w *watcher, _ context.Context, a oneArgs) manage.Report {
			switch {
			case a.Test && on:
				return manage.Done("Beacon %s would be enabled.", a.Name)
			case a.Test:
				return manage.Done("Beacons would be disabled.")
			case w.configured(true, true).Get(a.Name) == nil:
				return manage.Failed("Beacon %s is not currently configured.", a.Name)
			}
			return orRefused(manage.Done("%s beacon %s on minion.", done, a.Name), w.switchOne(a.Name, on))
		}),
	}
}

func show(asYAML bool, value payload.Raw) (any, error) {
	if asYAML {
		return manage.YAML(option, value)
	}
	return value, nil
}

var functions = sync.OnceValue(func() function.Table {
	type yamlArgs struct {
		ReturnYAML bool `default:"true"`
	}
	type availableArgs struct {
		yamlArgs
		howArgs
	}
	type listArgs struct {
		yamlArgs
		IncludePillar, IncludeOpts bool `default:"true"`
		howArgs
	}
	return function.Ours(function.Join(switches("enable", "Enabled"), switches("disable", "Disabled"), function.Table{
		"beacons.add":    function.Simple("Adds a beacon.", (*watcher).add),
		"beacons.modify": function.Simple("Replaces a beacon's configuration.", (*watcher).modify),
		"beacons.list": function.Define("Lists the beacons that are configured.", func(w *watcher, _ context.Context, a listArgs) (any, error) {
			return show(a.ReturnYAML, w.configured(a.IncludePillar, a.IncludeOpts))
		}),
		"beacons.list_available": function.Define("Lists the kinds of beacon.", func(w *watcher, _ context.Context, a availableArgs) (any, error) {
			return show(a.ReturnYAML, w.available())
		}),
		"beacons.delete": function.Simple("Removes a beacon.", func(w *watcher, _ context.Context, a oneArgs) manage.Report {
			if a.Test {
				return manage.Done("Beacon: %s would be deleted.", a.Name)
			}
			return orRefused(manage.Done("Deleted beacon: %s.", a.Name), w.remove(a.Name))
		}),
		"beacons.reset": function.Simple("Removes all beacons but the pillar's.", func(w *watcher, _ context.Context, a howArgs) manage.Report {
			if a.Test {
				return manage.Done("Beacons would be reset.")
			}
			w.reset()
			return manage.Done("Beacon configuration reset.")
		}),
		"beacons.save": function.Define("Saves the beacons that are not the pillar's.", func(w *watcher, _ context.Context, a howArgs) (manage.Report, error) {
			if a.Test {
				return manage.Done("Beacons would be saved."), nil
			} else if w.ignored {
				return manage.Report{}, manage.Ignored(option)
			} else if w.place.File == "" {
				return manage.Report{}, errors.New("the minion has no folder")
			}
			return manage.Done("Beacons saved to %s.", w.place.File), w.place.Save(option, w.configured(false, true))
		}),
	}))
})
