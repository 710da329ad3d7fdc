package output

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"slices"
	"strings"

	"github.com/saltwire/saltwire/client"
	"github.com/saltwire/saltwire/internal/py"
	"github.com/saltwire/saltwire/internal/pytext"
	"github.com/saltwire/saltwire/internal/saltyaml"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/payload"
)

// Format is a layout.
type Format string

// The formats. The zero value is the one that a result asks for, such as Highstate for a state run, and otherwise Nested.
const (
	Nested    Format = "nested"
	Highstate Format = "highstate"
	JSON      Format = "json"
	YAML      Format = "yaml"
	// Text puts the minion's id before each line.
	Text Format = "txt"
	// Table shows only lists, as Salt's does.
	Table Format = "table"
	// Raw is Python's notation.
	Raw   Format = "raw"
	Quiet Format = "quiet"
	// Keys is for a map from the states of keys to ids.
	Keys Format = "key"
)

// Set reads a format's name, for package flag.
func (f *Format) Set(name string) error {
	if *f = Format(strings.ToLower(name)); *f == "text" {
		*f = Text
	} else if !slices.Contains([]Format{Nested, Highstate, JSON, YAML, Text, Table, Raw, Quiet, Keys}, *f) {
		return errors.New("choose nested, highstate, json, yaml, txt, table, raw or quiet")
	}
	return nil
}

// Detail says which states of a run get a block of their own, and which one line. It is Salt's state_output.
// With "_id" at its end, a state is shown by its id and not by its name.
type Detail string

// The details. The zero value is Full.
const (
	Full  Detail = "full"
	Terse Detail = "terse"
	// Mixed has a block for each failure.
	Mixed Detail = "mixed"
	// Changes has a block for each failure and each change.
	Changes Detail = "changes"
)

// Set reads a detail's name, for package flag.
func (d *Detail) Set(name string) error {
	if *d = Detail(strings.ToLower(name)); !slices.Contains([]Detail{Full, Terse, Mixed, Changes}, d.kind()) {
		return errors.New("choose full, terse, mixed or changes, each also with _id")
	}
	return nil
}

func (d Detail) kind() Detail { return Detail(strings.TrimSuffix(string(d), "_id")) }

// Printer writes results.
type Printer struct {
	W      io.Writer
	Format Format
	// Color adds a terminal's colours to the formats that have some.
	Color  bool
	Detail Detail
	// HideClean leaves out the states that succeeded without a change, and HideTimes all times.
	HideClean, HideTimes bool
	// JID, if set, is named beside a silent minion, so that people can look the job up later.
	JID string
}

// Print writes results together: for JSON, YAML and Raw, as one object. A minion without a return gets a sentence as its value.
func (p Printer) Print(results ...client.Result[payload.Raw]) error {
	if p.Format != "" && p.Format != Nested && p.Format != Highstate {
		var all payload.Builder
		for _, r := range results {
			all.Raw(r.Minion, p.valueOf(r))
		}
		return p.print(all.Build(), p.Format, slices.ContainsFunc(results, func(r client.Result[payload.Raw]) bool { return r.Err != nil }))
	}
	for _, r := range results {
		value, asked := p.valueOf(r), Format(r.Return.Out)
		one := new(payload.Builder).Raw(r.Minion, value).Build()
		var err error
		switch {
		case p.Format == Nested:
			err = p.print(one, Nested, r.Err != nil)
		case r.Value == nil:
			err = p.print(one, absence, true)
		case asked == Highstate || p.Format == Highstate && value.Kind() == payload.KindMap && new(job.StateRun).UnmarshalPayload(value) == nil:
			err = p.print(one, Highstate, r.Err != nil)
		case asked == YAML || asked == Text || asked == JSON || asked == Raw: // a minion may not choose one that hides its result
			err = p.print(one, asked, false)
		default:
			err = p.print(one, Nested, r.Err != nil)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// PrintValue writes what a runner or a wheel function has returned. Unless the Printer has a Format, it uses
// the one that the value asks for, or else usual, or else Nested.
func (p Printer) PrintValue(value payload.Raw, usual Format) error {
	var asked Format
	if name, _ := value.Get("outputter").Text(); asked.Set(name) == nil {
		usual = asked
	}
	if data := value.Get("data"); data != nil && value.Get("outputter") != nil && (value.Len() == 2 && usual == asked || cmp.Or(p.Format, usual) == Highstate) {
		value = data
	}
	if p.Format != "" && (p.Format != Highstate || usual == Highstate) {
		usual = p.Format
	}
	return p.print(value, usual, false)
}

func (p Printer) valueOf(r client.Result[payload.Raw]) payload.Raw {
	why := "[No response]"
	switch {
	case r.Value != nil:
		return r.Value
	case errors.Is(r.Err, client.ErrNoKey):
		why = "[No key on the master]"
	case errors.Is(r.Err, client.ErrSkipped):
		why = "[Not sent the job]"
	case errors.Is(r.Err, client.ErrKilled):
		why = "[Killed]"
	case p.JID != "":
		why += "\nThe minions may not have all finished running and any remaining minions will return upon completion. " +
			"To look up the return data for this job later, run the following command:\n\nsalt-run jobs.lookup_jid " + p.JID
	}
	return payload.Text("Minion did not return. " + why)
}

// absence is the layout of a minion without a return.
const absence Format = "no_return"

// print falls back as Salt does: a value that does not suit its format is shown as Nested.
func (p Printer) print(value payload.Raw, format Format, failed bool) error {
	pg := &page{Printer: p, failed: failed}
	if py.Try(func() { pg.render(value, format) }) != nil {
		if pg.Reset(); py.Try(func() { pg.render(value, Nested) }) != nil {
			pg.Reset()
			pg.Write(JSONLine(value))
		}
	}
	text := bytes.TrimRightFunc(pg.Bytes(), py.IsSpace)
	if len(text) == 0 {
		return nil
	}
	_, err := p.W.Write(append(text, '\n'))
	return err
}

func (p *page) render(raw payload.Raw, format Format) {
	switch format {
	case Quiet:
	case JSON:
		if json.Indent(&p.Buffer, JSONLine(raw), "", "    ") != nil { // it is too deep
			p.Write(JSONLine(raw))
		}
	case YAML:
		value := py.FromRaw(raw)
		text := saltyaml.Dump(value, saltyaml.Style{})
		if strings.ContainsFunc(text, func(r rune) bool { return r != '\n' && unsafe(r) }) {
			text = saltyaml.Dump(value, saltyaml.Style{ASCII: true})
		}
		p.WriteString(text)
	case Raw:
		p.WriteString(hang(pytext.Str(raw), 0))
	case Text:
		p.text(raw)
	case Table:
		p.table(py.FromRaw(raw), 0)
	case Keys:
		p.keys(py.NeedDict(py.FromRaw(raw)))
	case Highstate:
		p.runs(py.FromRaw(raw), 1)
	case absence:
		for id, why := range py.DictFromRaw(raw).All() {
			p.WriteString(p.paint(cyan, Escape(py.Str(id))) + ":\n")
			for line := range strings.SplitSeq(py.Str(why), "\n") {
				p.line(0, red, "    "+Escape(line))
			}
		}
	default:
		p.nested(py.FromRaw(raw), 0, "")
	}
}

// A color is the parameters of a terminal's escape.
type color string

const (
	red, lightRed         color = "31", "1;31"
	green, lightGreen     color = "32", "1;32"
	blue, lightBlue       color = "34", "1;34"
	magenta, lightMagenta color = "35", "1;35"
	yellow, cyan          color = "1;33", "36"
	darkGray, gray, white color = "1;30", "37", "1;37"
)

// page collects lines. Its methods take text that is escaped already, and fail as package py does.
type page struct {
	Printer
	bytes.Buffer
	failed bool
}

func (p *page) paint(c color, text string) string {
	if !p.Color {
		return text
	}
	return "\x1b[0;" + string(c) + "m" + text + "\x1b[0;0m"
}

func (p *page) line(indent int, c color, text string) {
	p.WriteString(strings.Repeat(" ", indent) + p.paint(c, text) + "\n")
}

// aside returns what f writes, without the last line break.
func (p *page) aside(f func(*page)) string {
	side := &page{Printer: p.Printer}
	f(side)
	return strings.TrimSuffix(side.String(), "\n")
}
