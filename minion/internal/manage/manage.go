// Package manage has what the modules schedule and beacon share: their files, Salt's form
// of their functions' results, and the requests that Salt's own functions send over the minion's bus.
package manage

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"

	"github.com/saltwire/saltwire/config"
	"github.com/saltwire/saltwire/event"
	"github.com/saltwire/saltwire/internal/lookup"
	"github.com/saltwire/saltwire/internal/private"
	"github.com/saltwire/saltwire/internal/py"
	"github.com/saltwire/saltwire/internal/saltyaml"
	"github.com/saltwire/saltwire/minion/internal/system"
	"github.com/saltwire/saltwire/minion/internal/values"
	"github.com/saltwire/saltwire/payload"
)

// Place says where a module's entries are saved.
type Place struct {
	// File is empty if the minion has no folder.
	File string
	// Unread says that LoadConfig has not read it.
	Unread bool
}

// PlaceOf returns that of a file among those that Salt's configuration includes, or else in the minion's own folder.
func PlaceOf(options *config.Section, dir, name string) Place {
	if main := private.Open(options).File(); filepath.IsAbs(main) {
		include := "minion.d/*.conf"
		if patterns := options.Strings("default_include"); len(patterns) > 0 {
			include = patterns[0]
		}
		return Place{File: filepath.Join(lookup.JoinPaths(filepath.Dir(main), filepath.Dir(include)), name)}
	} else if dir != "" {
		return Place{filepath.Join(dir, "minion.d", name), true}
	}
	return Place{}
}

// Ignored is the error for a change to an option that the operator has chosen to do without.
func Ignored(option string) error {
	return fmt.Errorf("%s is listed under saltwire: {ignore: [...]}", option)
}

// Load returns the entries that are saved under an option, or nil.
func (p Place) Load(option string) (payload.Raw, error) {
	if p.File == "" {
		return nil, nil
	}
	saved, err := system.ReadYAML(p.File)
	return saved.Get(option), err
}

// Save replaces the file, if there is a place for one.
func (p Place) Save(option string, entries payload.Raw) error {
	if p.File == "" {
		return nil
	} else if err := os.MkdirAll(filepath.Dir(p.File), 0o755); err != nil {
		return err
	}
	return system.WriteYAML(p.File, values.With(nil, option, values.Overlay(entries)))
}

// YAML writes the entries under an option.
func YAML(option string, entries payload.Raw) (text string, _ error) {
	err := py.Try(func() { text = saltyaml.Dump(py.NewDict(option, py.FromRaw(entries)), saltyaml.Style{}) + "\n" })
	return text, err
}

// A Report is the result of a function that changes entries.
type Report struct {
	// Comment is a text, or in places a list of them.
	Comment any
	Result  bool
	Changes payload.Raw `json:"changes,omitempty"`
}

// Done reports a success.
func Done(format string, args ...any) Report {
	return Report{Comment: fmt.Sprintf(format, args...), Result: true}
}

// Failed reports that nothing has changed.
func Failed(format string, args ...any) Report { return Report{Comment: fmt.Sprintf(format, args...)} }

// Changing adds what has become of an entry. With no name it adds that nothing has.
func (r Report) Changing(name, how string) Report {
	if r.Changes = values.Overlay(r.Changes); name != "" {
		r.Changes = values.With(r.Changes, name, payload.Text(how))
	}
	return r
}

// Serve answers the requests of a subscription until ctx ends. Answer returns the end of the reply's tag, and its data. An empty tag sends none.
func Serve(ctx context.Context, requests *event.Subscription, bus *event.Bus, log *slog.Logger, answer func(event.Event) (string, payload.Raw, error)) {
	for e, err := range requests.Events(ctx) {
		var tag string
		var data payload.Raw
		if err == nil {
			tag, data, err = answer(e)
		}
		if tag != "" {
			err = errors.Join(err, bus.Fire(ctx, event.Event{Tag: "/salt/minion/minion_" + tag, Data: values.Overlay(values.With(nil, "complete", payload.Bool(true)), data)}))
		}
		if err != nil && ctx.Err() == nil {
			log.WarnContext(ctx, "a request on the minion's bus has failed", "tag", e.Tag, "error", err)
		}
	}
}
