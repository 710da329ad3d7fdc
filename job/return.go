package job

import (
	"bytes"
	"fmt"
	"strings"

	"github.com/saltwire/saltwire/payload"
)

// Return is one minion's answer to a job.
type Return struct {
	JID    string
	Minion string
	// Fun is the function's name; for several functions, their names joined by commas.
	Fun string
	// Args are the arguments as they were published.
	Args payload.Raw
	// Value is the function's result, or after a failure usually a text that describes it.
	Value payload.Raw
	// Retcode is not 0 after a failure. For several functions it is the first such code.
	Retcode int
	// Success is false if any function failed.
	Success bool
	// Out names the outputter that suits Value, such as "highstate". It is often empty.
	Out string
	// Raw is the whole load, with fields such as metadata.
	Raw payload.Raw
}

// ParseReturn reads the load of a return or the data of its event. The Return shares its memory.
func ParseReturn(load payload.Raw) (Return, error) {
	r := Return{Raw: load, Success: true}
	for key, value := range load.Fields() {
		switch name, _ := key.Bytes(); string(name) {
		case "jid":
			r.JID, _ = value.Text()
		case "id":
			r.Minion, _ = value.Text()
		case "fun":
			r.Fun = strings.Join(value.Strings(), ",")
		case "fun_args":
			r.Args = value
		case "return":
			r.Value = value
		case "out":
			r.Out, _ = value.Text()
		case "retcode":
			r.Retcode = 0
			perFunction(value, func(v payload.Raw) {
				if code, _ := v.Int(); r.Retcode == 0 {
					r.Retcode = int(code)
				}
			})
		case "success":
			r.Success = true
			perFunction(value, func(v payload.Raw) { r.Success = r.Success && (v.IsNil() || v.Truthy()) })
		}
	}
	if r.JID == "" || r.Minion == "" || r.Value == nil {
		return r, fmt.Errorf("%w: a return needs jid, id and return", ErrInvalid)
	}
	if r.Retcode == 0 && !r.Success {
		r.Retcode = 1
	}
	r.Success = r.Retcode == 0
	return r, nil
}

// Load is the reverse of [ParseReturn]. It keeps those fields of Raw that the Return has
// no name for or has not changed, and is Raw itself if nothing has changed.
func (r Return) Load() payload.Raw {
	old, _ := ParseReturn(r.Raw)
	var changed payload.Builder
	for _, field := range [][3]string{{"jid", r.JID, old.JID}, {"id", r.Minion, old.Minion}, {"fun", r.Fun, old.Fun}, {"out", r.Out, old.Out}} {
		if field[1] != field[2] {
			changed.Text(field[0], field[1])
		}
	}
	if !bytes.Equal(r.Args, old.Args) {
		changed.Raw("fun_args", r.Args)
	}
	if old.Value == nil || !bytes.Equal(r.Value, old.Value) {
		changed.Raw("return", r.Value)
	}
	if r.Raw == nil || r.Retcode != old.Retcode || r.Success != old.Success {
		changed.Int("retcode", int64(r.Retcode)).Bool("success", r.Success)
	}
	if fields := changed.Build(); fields.Len() > 0 {
		return payload.Overlay(r.Raw, fields)
	}
	return r.Raw
}

// perFunction visits a field that a job of several functions turns into a map or a list.
func perFunction(field payload.Raw, visit func(payload.Raw)) {
	switch field.Kind() {
	case payload.KindMap:
		for _, v := range field.Fields() {
			visit(v)
		}
	case payload.KindList:
		for v := range field.Items() {
			visit(v)
		}
	default:
		visit(field)
	}
}
