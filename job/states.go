package job

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/saltwire/saltwire/payload"
)

// StateRun is the result of state.apply and its kin. Decode a return's value into it.
// It encodes in Salt's form too, so a stand-in for state.apply can return one.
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
	// Warnings are about the state's use, such as an argument that is deprecated.
	Warnings []string
	// Changes is an empty map if there were none.
	Changes payload.Raw
	// Started is the time of day on the minion, as Salt writes it.
	Started  string
	Duration time.Duration
	// Number counts the run's states from 0.
	Number int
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
	r.States = make([]State, 0, value.Len())
	for key, fields := range value.Fields() {
		s, err := ParseState(fields)
		if name, _ := key.Text(); err != nil || !s.setKey(name) {
			return fmt.Errorf("%.80s is not the result of a state", key)
		}
		r.States = append(r.States, s)
	}
	slices.SortStableFunc(r.States, func(a, b State) int { return cmp.Compare(a.Number, b.Number) })
	return nil
}

// MarshalPayload writes the run as a minion returns it.
func (r StateRun) MarshalPayload() (payload.Raw, error) {
	if len(r.Errors) > 0 {
		return payload.Texts(r.Errors), nil
	}
	var states payload.Builder
	for _, s := range r.States {
		module, function, _ := strings.Cut(s.Fun, ".")
		states.Raw(strings.Join([]string{module, s.ID, s.Name, function}, keySeparator), s.Load())
	}
	return states.Build(), nil
}

// Load is the reverse of [ParseState].
func (s State) Load() payload.Raw {
	result := payload.Bool(!s.Failed)
	if s.Pending && !s.Failed {
		result = payload.Nil()
	}
	if len(s.Changes) == 0 {
		s.Changes = payload.AppendMapHeader(nil, 0)
	}
	fields := new(payload.Builder).Text("name", s.Name).Raw("changes", s.Changes).Raw("result", result).Text("comment", s.Comment)
	if len(s.Warnings) > 0 {
		fields.Raw("warnings", payload.Texts(s.Warnings))
	}
	return fields.Text("__sls__", s.SLS).Int("__run_num__", int64(s.Number)).Text("start_time", s.Started).
		Float("duration", float64(s.Duration)/float64(time.Millisecond)).Text("__id__", s.ID).Build()
}

// ParseState reads the result of one state, which does not name its function.
func ParseState(fields payload.Raw) (s State, err error) {
	var result payload.Raw
	for key, value := range fields.Fields() {
		switch name, _ := key.Bytes(); string(name) {
		case "result":
			result = value
		case "__id__":
			s.ID = lines(value)
		case "name":
			s.Name = lines(value)
		case "__sls__":
			s.SLS = lines(value)
		case "comment":
			s.Comment = lines(value)
		case "warnings":
			s.Warnings = value.Strings()
		case "start_time":
			s.Started = lines(value)
		case "changes":
			s.Changes = slices.Clone(value)
		case "__run_num__":
			number, _ := value.Int()
			s.Number = int(number)
		case "duration":
			millis, ok := value.Float()
			if !ok { // a state that ran in parallel, in some releases
				millis, _ = strconv.ParseFloat(strings.TrimSuffix(lines(value), " ms"), 64)
			}
			s.Duration = time.Duration(math.Round(millis * float64(time.Millisecond)))
		}
	}
	if result == nil {
		return s, errors.New("the state has no result")
	}
	s.Pending, s.Failed = result.IsNil(), !result.IsNil() && !result.Truthy()
	return s, nil
}

func lines(value payload.Raw) string {
	if text, ok := value.Text(); ok {
		return text
	}
	return strings.Join(value.Strings(), "\n")
}

const keySeparator = "_|-"

// setKey takes what the fields left out from a key of the form module_|-id_|-name_|-function.
func (s *State) setKey(key string) bool {
	module, rest, _ := strings.Cut(key, keySeparator)
	id, rest, _ := strings.Cut(rest, keySeparator)
	end := strings.LastIndex(rest, keySeparator)
	if end < 0 {
		return false
	}
	s.ID, s.Name, s.Fun = cmp.Or(s.ID, id), cmp.Or(s.Name, rest[:end]), module+"."+rest[end+len(keySeparator):]
	return true
}

// StateSummary counts a run's states. Changed and Warned overlap with the others.
type StateSummary struct {
	Succeeded, Pending, Changed, Warned int
	Failures                            []State
	// Errors are the run's: if there are any, no state ran.
	Errors   []string
	Duration time.Duration
}

// Summary counts the states, and lists those that failed.
func (r StateRun) Summary() StateSummary {
	sum := StateSummary{Errors: r.Errors}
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
		if len(s.Warnings) > 0 {
			sum.Warned++
		}
		sum.Duration += s.Duration
	}
	return sum
}
