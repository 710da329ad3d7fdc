package job

import (
	"bytes"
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
	r.States = make([]State, value.Len())
	texts, i := new(arena), 0
	for key, fields := range value.Fields() {
		s := &r.States[i]
		if err := s.parse(fields, texts); err != nil || !s.setKey(key, texts) {
			return fmt.Errorf("%.80s is not the result of a state", key)
		}
		i++
	}
	r.States = r.States[:i]
	for i := 1; i < len(r.States); i++ {
		if r.States[i].Number < r.States[i-1].Number {
			slices.SortStableFunc(r.States, func(a, b State) int { return cmp.Compare(a.Number, b.Number) })
			break
		}
	}
	return nil
}

// An arena keeps many short texts in one allocation, and a text that repeats the state before it in none.
type arena struct {
	chunk             strings.Builder
	bytes             []byte
	fun, sls, comment string
}

// arenaSize is the most memory that a short text which is kept can hold on to.
const arenaSize = 4 << 10

func (a *arena) join(parts ...[]byte) string {
	size := 0
	for _, part := range parts {
		size += len(part)
	}
	if size > a.chunk.Cap()-a.chunk.Len() {
		grown := max(size, min(2*a.chunk.Cap()+128, arenaSize))
		a.chunk.Reset()
		a.chunk.Grow(grown)
	}
	for _, part := range parts {
		a.chunk.Write(part)
	}
	return a.chunk.String()[a.chunk.Len()-size:]
}

// lines returns a text, or a list of texts joined. It takes like if that is the same.
func (a *arena) lines(value payload.Raw, like string) string {
	text, ok := value.Bytes()
	switch {
	case !ok:
		return strings.Join(value.Strings(), "\n")
	case string(text) == like:
		return like
	}
	return a.join(text)
}

func (a *arena) clone(value payload.Raw) payload.Raw {
	if len(value) > cap(a.bytes)-len(a.bytes) {
		a.bytes = make([]byte, 0, max(len(value), 256))
	}
	a.bytes = append(a.bytes, value...)
	return slices.Clip(a.bytes[len(a.bytes)-len(value):])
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
	err = s.parse(fields, new(arena))
	return s, err
}

func (s *State) parse(fields payload.Raw, texts *arena) error {
	var result payload.Raw
	for key, value := range fields.Fields() {
		switch name, _ := key.Bytes(); string(name) {
		case "result":
			result = value
		case "__id__":
			s.ID = texts.lines(value, s.Name)
		case "name":
			s.Name = texts.lines(value, s.ID)
		case "__sls__":
			s.SLS = texts.lines(value, texts.sls)
			texts.sls = s.SLS
		case "comment":
			s.Comment = texts.lines(value, texts.comment)
			texts.comment = s.Comment
		case "warnings":
			s.Warnings = value.Strings()
		case "start_time":
			s.Started = texts.lines(value, "")
		case "changes":
			s.Changes = texts.clone(value)
		case "__run_num__":
			number, _ := value.Int()
			s.Number = int(number)
		case "duration":
			millis, ok := value.Float()
			if !ok { // a state that ran in parallel, in some releases
				millis, _ = strconv.ParseFloat(strings.TrimSuffix(texts.lines(value, ""), " ms"), 64)
			}
			s.Duration = time.Duration(math.Round(millis * float64(time.Millisecond)))
		}
	}
	if result == nil {
		return errors.New("the state has no result")
	}
	s.Pending, s.Failed = result.IsNil(), !result.IsNil() && !result.Truthy()
	return nil
}

const keySeparator = "_|-"

// setKey takes what the fields left out from a key of the form module_|-id_|-name_|-function.
func (s *State) setKey(raw payload.Raw, texts *arena) bool {
	key, _ := raw.Bytes()
	module, rest := cutKey(key)
	id, rest := cutKey(rest)
	end := len(rest) - len(keySeparator)
	for end >= 0 && string(rest[end:end+len(keySeparator)]) != keySeparator {
		end--
	}
	if end < 0 {
		return false
	}
	if s.Name == "" {
		s.Name = texts.join(rest[:end])
	}
	if s.ID == "" && string(id) == s.Name {
		s.ID = s.Name
	} else if s.ID == "" {
		s.ID = texts.join(id)
	}
	function, last := rest[end+len(keySeparator):], texts.fun
	if len(last) != len(module)+1+len(function) || last[:len(module)] != string(module) || last[len(module)] != '.' || last[len(module)+1:] != string(function) {
		texts.fun = texts.join(module, []byte("."), function)
	}
	s.Fun = texts.fun
	return true
}

// cutKey looks for the separator's middle, since underscores are common in names.
func cutKey(key []byte) (part, rest []byte) {
	for at := 1; at < len(key); at++ {
		next := bytes.IndexByte(key[at:], '|')
		if next < 0 {
			break
		} else if at += next; key[at-1] == '_' && at+1 < len(key) && key[at+1] == '-' {
			return key[:at-1], key[at+2:]
		}
	}
	return key, nil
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
