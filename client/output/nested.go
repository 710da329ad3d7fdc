package output

import (
	"strings"

	"github.com/saltwire/saltwire/internal/py"
	"github.com/saltwire/saltwire/internal/pytext"
	"github.com/saltwire/saltwire/payload"
)

// maxIndent keeps the output of a deeply nested value in proportion to its size.
const maxIndent = 160

func (p *page) nested(value py.Value, indent int, prefix string) {
	keys, bullets := cyan, green
	if p.failed {
		keys, bullets = red, red
	}
	if indent > maxIndent {
		value = py.Opaque(py.ToRaw(value))
	}
	switch v := value.(type) {
	case py.Opaque:
		p.line(indent, green, prefix+Escape(payload.Raw(v).String()))
	case py.Bytes: // Salt prints nothing
		p.line(indent, green, prefix+Escape(string(v)))
	case string:
		for _, line := range py.Lines(v, false) {
			p.line(indent, green, prefix+Escape(line))
			prefix = strings.Repeat(" ", len(prefix))
		}
	case *py.List:
		for _, item := range v.Items {
			switch item.(type) {
			case *py.Dict:
				p.line(indent, bullets, "|_")
				p.nested(item, indent+2, "")
			case *py.List:
				p.line(indent, bullets, "|_")
				p.nested(item, indent+2, "- ")
			default:
				p.nested(item, indent, "- ")
			}
		}
	case *py.Dict:
		if indent > 0 {
			p.line(indent, keys, "----------")
		}
		names := v.Keys()
		if py.Catch(func() { py.Sort(names, nil, false) }, py.TypeError) {
			names = v.Keys()
			py.Sort(names, func(name py.Value) py.Value { return py.Str(name) }, false)
		}
		for _, name := range names {
			p.WriteString(strings.Repeat(" ", indent) + p.paint(keys, Escape(py.Str(name))) + ":\n")
			p.nested(v.Get(name), indent+4, "")
		}
	default:
		p.line(indent, yellow, prefix+py.Str(v))
	}
}

func sorted(values []py.Value) []py.Value {
	py.Sort(values, nil, false)
	return values
}

func (p *page) text(value payload.Raw) {
	if value.Kind() != payload.KindMap {
		p.WriteString(hang(pytext.Str(value), 0))
	}
	for key, item := range value.Fields() {
		lines := []string{pytext.Str(item)}
		if item.Kind() == payload.KindText {
			lines = py.Lines(lines[0], false)
		}
		for _, line := range lines {
			p.WriteString(Escape(pytext.Str(key)) + ": " + Escape(line) + "\n")
		}
	}
}

func (p *page) keys(states *py.Dict) {
	for _, state := range sorted(states.Keys()) {
		look, known := map[py.Value]struct {
			title       string
			heading, id color
		}{
			"minions": {"Accepted", lightGreen, green}, "minions_pre": {"Unaccepted", lightRed, red}, "minions_rejected": {"Rejected", lightBlue, blue},
			"minions_denied": {"Denied", lightMagenta, magenta}, "local": {"Local", lightMagenta, magenta},
		}[state]
		if !known {
			panic(py.Raise(py.KeyError, "no state of a key"))
		}
		p.line(0, look.heading, look.title+" Keys:")
		for _, id := range sorted(py.Collect(states.Get(state))) {
			line := Escape(py.Str(id))
			if details, has := states.Get(state).(*py.Dict); has {
				line += ":  " + block(py.Str(details.Get(id)))
			}
			p.line(0, look.id, line)
		}
	}
}
