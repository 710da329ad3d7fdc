package output

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/saltwire/saltwire/internal/py"
)

// stateIndent is where the values of a state's block start.
const stateIndent = 14

// maxRuns bounds how deeply the runs of an orchestration nest.
const maxRuns = 10

// runs writes a map from minions to their state runs.
func (p *page) runs(value py.Value, depth int) {
	if text, ok := value.(string); ok {
		p.WriteString(block(text))
		return
	}
	for minion, run := range py.NeedDict(value).All() {
		p.run(py.Str(minion), run, depth)
	}
}

// tally sums up a run.
type tally struct {
	succeeded, failed, pending, changed, warned int
	serial, parallel                            float64
	heading                                     color
}

// run reports whether anything has changed.
func (p *page) run(minion string, value py.Value, depth int) bool {
	if depth > maxRuns {
		panic(py.Exceed("the runs nest too deeply"))
	}
	t := tally{heading: green}
	body := p.aside(func(p *page) {
		switch v := value.(type) {
		case string, int64, bool:
			t.heading, t.changed = cyan, 1
			for _, line := range py.Lines(py.Str(v), false) {
				p.line(0, green, "    "+Escape(line))
			}
		case *py.List:
			t.heading = lightRed
			p.line(4, lightRed, "Data failed to compile:")
			for _, problem := range v.Items {
				p.line(0, lightRed, "----------\n    "+block(py.Str(problem)))
			}
		case *py.Dict:
			keys := slices.DeleteFunc(v.Keys(), func(key py.Value) bool { s, ok := v.Get(key).(*py.Dict); return !ok || !s.Has("result") })
			py.Sort(keys, func(key py.Value) py.Value {
				return cmp.Or(py.NeedDict(v.Get(key)).Get("__run_num__"), py.Value(int64(0)))
			}, false)
			for _, key := range keys {
				p.state(strings.Split(py.NeedText(key), "_|-"), py.NeedDict(v.Get(key)), &t, depth)
			}
			p.summary(minion, t)
		}
	})
	if p.line(0, t.heading, Escape(minion)+":"); body != "" {
		p.WriteString(body + "\n")
	}
	return t.changed > 0
}

func need(s *py.Dict, key string) py.Value {
	if !s.Has(key) {
		panic(py.Raise(py.KeyError, "%s", key))
	}
	return s.Get(key)
}

func (t *tally) count(s *py.Dict) {
	switch s.Get("result") {
	case true:
		t.succeeded++
	case false:
		t.failed++
	case nil:
		t.pending++
	default:
		panic(py.Raise(py.TypeError, "a result is neither true, false nor null"))
	}
	took, _ := strconv.ParseFloat(strings.TrimSuffix(py.Str(s.Get("duration")), " ms"), 64)
	if s.Has("__parallel__") {
		t.parallel = max(t.parallel, took)
	} else {
		t.serial += took
	}
}

// changes returns what follows a state's label "Changes".
func (p *page) changes(s *py.Dict, depth int) (text string, changed bool) {
	changes := need(s, "changes")
	fields, isMap := changes.(*py.Dict)
	indent := "\n" + strings.Repeat(" ", stateIndent*depth)
	switch name := s.Get("name"); {
	case isMap && (name == "state.orch" || name == "state.orchestrate" || name == "state.sls"): // a runner's state
		for _, wrapper := range []string{"return", "data"} {
			if inner, ok := fields.Get(wrapper).(*py.Dict); ok {
				fields = inner
			}
		}
		fields = fields.Copy()
		fields.Delete("retcode")
		return indent[1:] + indent + strings.ReplaceAll(p.aside(func(p *page) { p.runs(fields, depth+1) }), "\n", indent), true
	case !py.Truthy(changes):
		return "", false
	case !isMap:
		return "Invalid Changes data: " + Escape(py.Str(changes)), true
	case fields.Get("ret") != nil && fields.Get("out") == "highstate":
		var all strings.Builder
		for minion, run := range py.NeedDict(fields.Get("ret")).All() {
			for line := range strings.Lines(p.aside(func(p *page) { changed = p.run(py.Str(minion), run, depth+1) || changed })) {
				all.WriteString(indent[:1+stateIndent] + strings.TrimSuffix(line, "\n"))
			}
		}
		return all.String(), changed
	}
	return "\n" + strings.TrimRightFunc(p.aside(func(p *page) { p.nested(changes, stateIndent, "") }), py.IsSpace), true
}

// state takes the parts of the state's key: its module, id, name and function.
func (p *page) state(key []string, s *py.Dict, t *tally, depth int) {
	if len(key) < 4 {
		panic(py.Raise(py.KeyError, "a state's key lacks a part"))
	}
	t.count(s)
	changes, changed := p.changes(s, depth)
	c, word, result := green, "Clean", s.Get("result")
	if changed {
		c = cyan
		t.changed++
	}
	switch {
	case result == false:
		c, word, t.heading = red, "Failed", red
	case result == nil:
		c, word, t.heading = yellow, "Differs", yellow
	case p.HideClean && !changed:
		return
	case py.Truthy(s.Get("changes")):
		word = "Changed"
	}
	kind := p.Detail.kind()
	if kind != p.Detail {
		key[2] = key[1]
	}
	timed := !p.HideTimes && s.Has("start_time")
	started, took := Escape(py.Str(s.Get("start_time"))), Escape(py.Str(s.Get("duration")))+" ms"
	warnings := ""
	if s.Has("warnings") {
		warnings = py.JoinText("\n", s.Get("warnings"), py.NeedText)
	}
	if kind == Terse || kind == Mixed && result != false || kind == Changes && result == true && !changed {
		if s.Has("warnings") {
			p.WriteString(p.paint(lightRed, block("Warnings:\n"+warnings)))
		}
		line := fmt.Sprintf(" Name: %s - Function: %s.%s - Result: %s", block(key[2]), Escape(key[0]), Escape(key[len(key)-1]), word)
		if timed {
			line += " - Started: " + started + " - Duration: " + took
		}
		p.line(1, c, line)
		return
	}
	row := func(label, text string) { p.line(4, c, fmt.Sprintf("%8s: %s", label, text)) }
	p.line(0, c, "----------")
	row("ID", block(key[1]))
	row("Function", Escape(key[0]+"."+key[3]))
	if key[1] != key[2] {
		row("Name", block(key[2]))
	}
	row("Result", py.Str(result))
	row("Comment", hang(strings.TrimFunc(py.Str(need(s, "comment")), py.IsSpace), stateIndent)+remarks(s))
	if timed {
		if row("Started", started); !s.Has("duration") {
			took = ""
		}
		row("Duration", took)
	}
	if p.line(0, c, "     Changes:   "+changes); s.Has("warnings") {
		t.warned++
		p.line(3, lightRed, " Warnings: "+hang(strings.Join(fill(warnings, 80-stateIndent), "\n"), stateIndent))
	}
}

// remarks returns a state's "data", which Salt puts after the comment.
func remarks(s *py.Dict) string {
	var text strings.Builder
	switch data := s.Get("data").(type) {
	case *py.List:
		for _, item := range data.Items {
			text.WriteString(" " + block(py.Str(item)))
		}
	case *py.Dict:
		for key, item := range data.All() {
			text.WriteString("\n\t\t" + block(py.Str(key)+": "+py.Str(item)))
		}
	default:
		if s.Has("data") {
			text.WriteString(" " + block(py.Str(data)))
		}
	}
	return text.String()
}

func (p *page) summary(minion string, t tally) {
	width := 11
	if most := max(t.succeeded, t.failed, t.pending, t.warned); most > 0 {
		width += len(strconv.Itoa(most))
	}
	count := func(label string, n int) string { return fmt.Sprintf("%s: %*d", label, width-len(label)-2, n) }
	var notes []string
	if t.pending > 0 {
		notes = append(notes, p.paint(yellow, "unchanged="+strconv.Itoa(t.pending)))
	}
	if t.changed > 0 {
		notes = append(notes, p.paint(green, "changed="+strconv.Itoa(t.changed)))
	}
	p.line(0, cyan, "\nSummary for "+Escape(minion)+"\n"+strings.Repeat("-", width))
	if p.WriteString(p.paint(green, count("Succeeded", t.succeeded+t.pending))); notes != nil {
		p.WriteString(" (" + strings.Join(notes, ", ") + ")")
	}
	if p.WriteString("\n"); t.failed > 0 {
		p.line(0, red, count("Failed", t.failed))
	} else {
		p.line(0, cyan, count("Failed", 0))
	}
	if t.warned > 0 {
		p.line(0, lightRed, count("Warnings", t.warned))
	}
	p.line(0, cyan, fmt.Sprintf("%s\nTotal states run: %*d", strings.Repeat("-", width), width-7, t.succeeded+t.failed+t.pending))
	if took, unit := t.serial+t.parallel, "ms"; !p.HideTimes {
		if took > 999 {
			took, unit = took/1000, "s"
		}
		p.line(0, cyan, fmt.Sprintf("Total run time: %*.3f %s", width-5, took, unit))
	}
}
