package library

import (
	"fmt"

	"github.com/saltwire/saltwire/internal/py"
	"github.com/saltwire/saltwire/minion/state/internal/engine"
)

// timerStates are those of schedule and beacon. Both hand their arguments on to the minion's functions.
func timerStates() table {
	const noJob = "Job %s not present in schedule"
	return table{
		"schedule.present":  {Prepare: jobPresent},
		"schedule.absent":   {Prepare: onEntry("schedule.delete", "Removed job %s from schedule", noJob)},
		"schedule.enabled":  {Prepare: onEntry("schedule.enable_job", "Enabled job %s from schedule", noJob)},
		"schedule.disabled": {Prepare: onEntry("schedule.disable_job", "Disabled job %s from schedule", noJob)},
		"beacon.present":    {Prepare: saving(beaconPresent)},
		"beacon.absent":     {Prepare: saving(onEntry("beacons.delete", "Removed %s from beacons", "%s not configured in beacons"))},
		"beacon.enabled":    {Prepare: onEntry("beacons.enable_beacon", "Enabled %s from beacons", "%s not a configured beacon")},
		"beacon.disabled":   {Prepare: onEntry("beacons.disable_beacon", "Disabled beacon %s.", "Job %s is not configured.")},
	}
}

// entry returns the job or the beacon of a state's name, or nil.
func entry(a *args) py.Value {
	fun, options := "beacons.list", py.NewDict("return_yaml", false)
	if a.Module == "schedule" {
		fun = "schedule.list"
		options.Set("show_all", true)
	}
	if all, ok := a.Run.Must(fun, py.Args{Named: options}).(*py.Dict); ok {
		return all.Get(a.Name)
	}
	return nil
}

// manage calls a function that changes an entry. In a dry run only its comment counts.
func manage(a *args, dry bool, fun string, call py.Args) result {
	if dry {
		call.Named = call.Named.Copy()
		call.Named.Set("test", true)
	}
	r := reported(a.Run.Must(fun, call))
	if dry {
		r.Status = succeeded
	} else if r.Status == failed {
		r.Changes = nil
	}
	return r
}

func onEntry(fun, done, missing string) func(*args) step {
	return func(a *args) step {
		call := py.Args{Pos: []py.Value{a.Name}, Named: a.RestDict()}
		a.Vet(fun, call)
		return step{Apply: func(dry bool) result {
			if entry(a) == nil {
				return say(succeeded, missing, a.Name)
			}
			r := manage(a, dry, fun, call)
			if dry || fun != "schedule.delete" {
				r.Changes = nil
			}
			if !dry && r.Status == succeeded {
				r.Comment = fmt.Sprintf(done, a.Name)
			}
			return r
		}}
	}
}

func jobPresent(a *args) step {
	call := py.Args{Pos: []py.Value{a.Name}, Named: a.RestDict()}
	a.Vet("schedule.add", call)
	return step{
		Check: func() {
			if _, err := a.Run.Call("schedule.build_schedule_item", call); engine.IsDeclined(err) {
				a.Lack("%v", err)
			}
		},
		Apply: func(dry bool) result {
			fun, done := "schedule.add", "Adding new job %s to schedule"
			old := entry(a)
			if old != nil {
				item := py.NeedDict(a.Run.Must("schedule.build_schedule_item", call))
				if !item.Has("enabled") {
					item.Set("enabled", true)
				}
				if item.Has("result") && !py.Truthy(item.Get("result")) {
					return say(failed, "%s", py.Str(item.Get("comment")))
				} else if py.Equal(item, old) {
					return say(succeeded, "Job %s in correct state", a.Name)
				}
				fun, done = "schedule.modify", "Modifying job %s in schedule"
			}
			r := manage(a, dry, fun, call)
			if dry && old == nil {
				r.Changes = py.NewDict(a.Name, "added")
			} else if !dry && r.Status == succeeded {
				r.Comment = fmt.Sprintf(done, a.Name)
			}
			return r
		},
	}
}

func beaconPresent(a *args) step {
	data := py.NewList()
	for name, value := range a.Rest() {
		data.Items = append(data.Items, py.NewDict(name, value))
	}
	call := py.Args{Pos: []py.Value{a.Name, data}, Named: new(py.Dict)}
	a.Vet("beacons.add", call)
	return step{
		Check: func() {
			kinds, err := a.Run.Call("beacons.list_available", py.Args{Named: py.NewDict("return_yaml", false)})
			if kind := a.Data.Get("beacon_module"); err == nil && !py.Contains(kinds, a.Name) && (kind == nil || !py.Contains(kinds, kind)) {
				a.Lack("this minion lacks the kind of beacon")
			}
		},
		Apply: func(dry bool) result {
			fun, done := "beacons.add", "Adding %s to beacons"
			old := entry(a)
			if py.Equal(old, data) {
				return say(succeeded, "Job %s in correct state", a.Name)
			} else if old != nil {
				fun, done = "beacons.modify", "Modifying %s in beacons"
			}
			r := manage(a, dry, fun, call)
			if old == nil {
				r.Changes = nil
			}
			if !dry && r.Status == succeeded && (old == nil || r.Changes != nil) {
				r.Comment = fmt.Sprintf(done, a.Name)
			}
			return r
		},
	}
}

// saving adds the argument save to a state of beacon.
func saving(prepare func(*args) step) func(*args) step {
	return func(a *args) step {
		save := a.Flag("save", false)
		s := prepare(a)
		apply := s.Apply
		s.Apply = func(dry bool) result {
			r := apply(dry)
			if save && dry {
				r.Comment += "\nBeacon " + a.Name + " would be saved"
			} else if save && r.Status == succeeded {
				a.Run.Must("beacons.save", py.Args{})
				r.Comment += "\nBeacon " + a.Name + " saved"
			}
			return r
		}
		return s
	}
}
