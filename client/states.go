package client

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/saltwire/saltwire/payload"
)

// StateRun is the result of state.apply and its kin. Use it as the T of [Results].
type StateRun struct {
	// States are in the order in which they ran.
	States []State
	// Errors say why no state ran, as when a file does not render.
	Errors []string
}

// State is the outcome of one state.
type State struct {
	// Fun is the state function, such as "pkg.installed".
	ID, Fun, Name, SLS string
	// Failed and Pending are both false after a success. A state is pending if a
	// test run finds that it would change something.
	Failed, Pending bool
	Comment         string
	// Changes is an empty map if there were none.
	Changes payload.Raw
	// Started is the time of day on the minion, as Salt writes it.
	Started  string
	Duration time.Duration

	order int64
}

// UnmarshalPayload reads a minion's return. Anything but states or their errors is an error.
func (r *StateRun) UnmarshalPayload(value payload.Raw) error {
	*r = StateRun{}
	if value.Kind() != payload.KindMap {
		if r.Errors = value.Strings(); len(r.Errors) == 0 {
			return fmt.Errorf("%.80s is not the result of states", value)
		}
		return nil
	}
	for key, fields := range slices.Clone(value).Fields() {
		name, _ := key.Text()
		parts, result := strings.Split(name, "_|-"), fields.Get("result")
		if len(parts) < 4 || result == nil {
			return fmt.Errorf("%.80s is not the result of a state", key)
		}
		text := func(key string) string { return strings.Join(fields.Get(key).Strings(), "\n") }
		s := State{
			ID: cmp.Or(text("__id__"), parts[1]), Fun: parts[0] + "." + parts[len(parts)-1], Name: cmp.Or(text("name"), parts[2]), SLS: text("__sls__"),
			Pending: result.IsNil(), Failed: !result.IsNil() && !result.Truthy(),
			Comment: text("comment"), Changes: fields.Get("changes"), Started: text("start_time"),
		}
		millis, ok := fields.Get("duration").Float()
		if !ok { // a state that ran in parallel, in some releases
			millis, _ = strconv.ParseFloat(strings.TrimSuffix(text("duration"), " ms"), 64)
		}
		s.Duration = time.Duration(millis * float64(time.Millisecond))
		s.order, _ = fields.Get("__run_num__").Int()
		r.States = append(r.States, s)
	}
	slices.SortStableFunc(r.States, func(a, b State) int { return cmp.Compare(a.order, b.order) })
	return nil
}

// StateSummary counts a run's states. Changed overlaps with the others.
type StateSummary struct {
	Succeeded, Pending, Changed int
	Failures                    []State
	Duration                    time.Duration
}

// Summary counts the states, and lists those that failed.
func (r StateRun) Summary() StateSummary {
	var sum StateSummary
	for _, s := range r.States {
		switch {
		case s.Failed:
			sum.Failures = append(sum.Failures, s)
		case s.Pending:
			sum.Pending++
		default:
			sum.Succeeded++
		}
		if s.Changes.Truthy() {
			sum.Changed++
		}
		sum.Duration += s.Duration
	}
	return sum
}
