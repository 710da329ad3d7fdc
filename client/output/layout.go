package output

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/saltwire/saltwire/internal/pytext"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/payload"
)

// maxIndent keeps the output of a deeply nested value in proportion to its size.
const maxIndent = 160

func (p *page) nested(value payload.Raw, indent int, prefix string, c color) {
	switch kind := value.Kind(); {
	case kind == payload.KindText:
		text, _ := value.Text()
		p.lines(indent, c, prefix, text)
	case kind == payload.KindExt, indent > maxIndent:
		p.line(indent, c, prefix+Escape(value.String()))
	case kind == payload.KindList:
		for item := range value.Items() {
			switch item.Kind() {
			case payload.KindMap:
				p.line(indent, c, "|_")
				p.nested(item, indent+2, "", c)
			case payload.KindList:
				p.line(indent, c, "|_")
				p.nested(item, indent+2, "- ", c)
			default:
				p.nested(item, indent, "- ", c)
			}
		}
	case kind == payload.KindMap:
		p.fields(value, indent, c)
	default:
		p.line(indent, yellow, prefix+pytext.Str(value))
	}
}

func (p *page) fields(value payload.Raw, indent int, c color) {
	type field struct {
		name  string
		value payload.Raw
	}
	var fields []field
	for key, item := range value.Fields() {
		name, isText := key.Text()
		if !isText {
			name = pytext.Str(key)
		}
		fields = append(fields, field{name, item})
	}
	slices.SortStableFunc(fields, func(a, b field) int { return cmp.Compare(a.name, b.name) })
	p.line(indent, cyan, "----------")
	for _, f := range fields {
		p.line(indent, cyan, Escape(f.name)+":")
		p.nested(f.value, indent+4, "", c)
	}
}

func millis(d time.Duration) float64 {
	return float64(d.Round(time.Microsecond)) / float64(time.Millisecond)
}

func (p *page) states(minion string, run job.StateRun) {
	sum := run.Summary()
	whole := green
	if len(sum.Failures) > 0 {
		whole = red
	}
	p.line(0, whole, Escape(minion)+":")
	for _, s := range run.States {
		p.state(s)
	}
	var notes []string
	if sum.Pending > 0 {
		notes = append(notes, "unchanged="+strconv.Itoa(sum.Pending))
	}
	if sum.Changed > 0 {
		notes = append(notes, "changed="+strconv.Itoa(sum.Changed))
	}
	succeeded := "Succeeded: " + strconv.Itoa(sum.Succeeded+sum.Pending)
	if notes != nil {
		succeeded += " (" + strings.Join(notes, ", ") + ")"
	}
	p.WriteString("\n")
	p.line(0, cyan, "Summary for "+Escape(minion))
	p.line(0, cyan, "------------")
	p.line(0, green, succeeded)
	p.line(0, whole, "Failed:    "+strconv.Itoa(len(sum.Failures)))
	if sum.Warned > 0 {
		p.line(0, red, "Warnings:  "+strconv.Itoa(sum.Warned))
	}
	p.line(0, cyan, "------------")
	p.line(0, cyan, fmt.Sprintf("Total states run: %5d", len(run.States)))
	p.line(0, cyan, fmt.Sprintf("Total run time: %7.3f ms", millis(sum.Duration)))
}

func (p *page) state(s job.State) {
	c, result := green, "True"
	switch {
	case s.Failed:
		c, result = red, "False"
	case s.Pending:
		c, result = yellow, "None"
	case s.Changes.Truthy():
		c = cyan
	}
	row := func(label, text string) { p.lines(0, c, fmt.Sprintf("%12s: ", label), text) }
	p.line(0, c, "----------")
	row("ID", s.ID)
	row("Function", s.Fun)
	if s.Name != s.ID {
		row("Name", s.Name)
	}
	row("Result", result)
	row("Comment", s.Comment)
	if s.Started != "" {
		row("Started", s.Started)
		row("Duration", fmt.Sprint(millis(s.Duration), " ms"))
	}
	if row("Changes", ""); s.Changes.Truthy() {
		p.nested(s.Changes, 14, "", c)
	}
	if c = red; len(s.Warnings) > 0 {
		row("Warnings", strings.Join(s.Warnings, "\n"))
	}
}
