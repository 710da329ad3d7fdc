package output

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/saltwire/saltwire/client"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/payload"
)

// Format is a layout.
type Format string

// The formats. The zero value is Highstate for the results of states, and otherwise Nested.
const (
	Nested    Format = "nested"
	Highstate Format = "highstate"
	JSON      Format = "json"
)

// Set reads a format's name, for package flag.
func (f *Format) Set(name string) error {
	if *f = Format(strings.ToLower(name)); !slices.Contains([]Format{Nested, Highstate, JSON}, *f) {
		return errors.New("choose nested, highstate or json")
	}
	return nil
}

// Printer writes results.
type Printer struct {
	W      io.Writer
	Format Format
	// Color adds a terminal's colours to every format but JSON.
	Color bool
}

// Print writes results together: for JSON, as one object. A minion without a return gets a sentence as its value.
func (p Printer) Print(results ...client.Result[payload.Raw]) error {
	page := page{color: p.Color}
	var all payload.Builder
	for _, r := range results {
		var states job.StateRun
		switch wanted := p.Format == Highstate || p.Format == "" && r.Return.Out == string(Highstate); {
		case p.Format == JSON:
			all.Raw(r.Minion, valueOf(r))
		case wanted && r.Value.Kind() == payload.KindMap && states.UnmarshalPayload(r.Value) == nil:
			page.states(r.Minion, states)
		case r.Err != nil:
			page.line(0, red, Escape(r.Minion)+":")
			page.nested(valueOf(r), 4, "", red)
		default:
			page.line(0, cyan, Escape(r.Minion)+":")
			page.nested(r.Value, 4, "", green)
		}
	}
	if p.Format == JSON {
		if err := json.Indent(&page.Buffer, JSONLine(all.Build()), "", "    "); err != nil {
			return err
		}
	}
	_, err := page.WriteTo(p.W)
	return err
}

func valueOf(r client.Result[payload.Raw]) payload.Raw {
	switch {
	case r.Value != nil:
		return r.Value
	case errors.Is(r.Err, client.ErrNoKey):
		return payload.Text("Minion did not return. [No key on the master]")
	case errors.Is(r.Err, client.ErrSkipped):
		return payload.Text("Minion did not return. [Not sent the job]")
	}
	return payload.Text("Minion did not return. [No response]")
}

// unsafe reports what a terminal would act on, or what reorders a line.
func unsafe(r rune) bool {
	return unicode.IsControl(r) && r != '\t' || unicode.In(r, unicode.Bidi_Control, unicode.Zl, unicode.Zp)
}

// Escape returns text as one line that is safe for a terminal.
func Escape(text string) string {
	var b strings.Builder
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		if unsafe(r) || r == utf8.RuneError && size == 1 {
			b.WriteString(strings.Trim(strconv.QuoteToASCII(text[:size]), `"`))
		} else {
			b.WriteString(text[:size])
		}
		text = text[size:]
	}
	return b.String()
}

// JSONLine returns a value as one line of JSON that is safe for a terminal, with its line break.
func JSONLine(value payload.Raw) []byte {
	var line []byte
	for _, r := range value.String() {
		if unsafe(r) {
			line = fmt.Appendf(line, `\u%04x`, r)
		} else {
			line = utf8.AppendRune(line, r)
		}
	}
	return append(line, '\n')
}

type color string

const (
	red    color = "31"
	green  color = "32"
	yellow color = "33"
	cyan   color = "36"
)

// page collects lines.
type page struct {
	bytes.Buffer
	color bool
}

// line takes text that is escaped already.
func (p *page) line(indent int, c color, text string) {
	if p.color {
		text = "\x1b[" + string(c) + "m" + text + "\x1b[0m"
	}
	p.WriteString(strings.Repeat(" ", indent) + text + "\n")
}

// lines writes a text with its later lines under the first.
func (p *page) lines(indent int, c color, prefix, text string) {
	for line := range strings.SplitSeq(strings.TrimSuffix(text, "\n"), "\n") {
		p.line(indent, c, prefix+Escape(strings.TrimSuffix(line, "\r")))
		prefix = strings.Repeat(" ", len(prefix))
	}
}
