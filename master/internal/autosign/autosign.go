// Package autosign is Salt's rules for accepting and rejecting keys without an operator.
package autosign

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/saltwire/saltwire/auth"
	"github.com/saltwire/saltwire/internal/filecache"
	"github.com/saltwire/saltwire/internal/logs"
	"github.com/saltwire/saltwire/internal/match"
	"github.com/saltwire/saltwire/internal/pytext"
	"github.com/saltwire/saltwire/internal/saltconfig"
	"github.com/saltwire/saltwire/internal/textfile"
)

type rules struct {
	all                    bool
	acceptFile, rejectFile string
	stubDir, grainsDir     string
	stubLife               time.Duration
	forbidden              fs.FileMode // write permissions that make a list untrustworthy
	lists                  filecache.Cache[string, []listEntry]
	log                    *slog.Logger
}

type listEntry struct {
	text       string
	expression *match.Regexp // nil unless the text is one
}

// Load returns the decision that the options describe.
func Load(c *saltconfig.Config, logger *slog.Logger) func(context.Context, auth.Applicant) auth.KeyState {
	a := &rules{
		all: c.Bool("auto_accept", false), acceptFile: c.Path("autosign_file", ""), rejectFile: c.Path("autoreject_file", ""),
		stubDir: filepath.Join(c.PKIDir(), "minions_autosign"), grainsDir: c.Path("autosign_grains_dir", ""),
		stubLife: c.Duration("autosign_timeout", time.Minute, 2*time.Hour), forbidden: 0o022,
		log: logs.Limited(logger),
	}
	if runtime.GOOS == "windows" {
		a.forbidden = 0
	} else if c.Bool("permissive_pki_access", false) {
		a.forbidden = 0o002
	}
	return a.decide
}

// decide leaves a key pending if the list of rejections cannot be used. Salt would go on and accept it.
func (a *rules) decide(ctx context.Context, who auth.Applicant) auth.KeyState {
	rejected, err := a.listed(a.rejectFile, who.ID)
	if rejected {
		return auth.Rejected
	}
	accepted := err == nil && a.all
	if err == nil && !accepted {
		accepted, err = a.listed(a.acceptFile, who.ID)
		if !accepted {
			var grainsErr error
			accepted, grainsErr = a.hasGrain(who)
			accepted, err = accepted || a.takeStub(who.ID), errors.Join(err, grainsErr)
		}
	}
	if err != nil {
		a.log.WarnContext(ctx, "autosign list not used", "error", err)
	}
	if accepted {
		return auth.Accepted
	}
	return auth.Pending
}

func (a *rules) read(path string) ([]listEntry, error) {
	info, err := os.Stat(path)
	switch {
	case path == "" || errors.Is(err, fs.ErrNotExist):
		return nil, nil
	case err != nil:
		return nil, err
	case info.Mode()&a.forbidden != 0:
		return nil, fmt.Errorf("others may write to %s", path)
	}
	return a.lists.Get(path, info, func() (entries []listEntry, err error) {
		text, err := textfile.Read(path)
		if !utf8.Valid(text) || slices.Contains(text, 0) {
			return nil, fmt.Errorf("%s is not UTF-8 text; save it as that", path)
		}
		for line := range strings.Lines(string(text)) {
			if line = strings.TrimSpace(line); line != "" && line[0] != '#' {
				expression, _ := match.CompileRegexp(line) // a glob need not be an expression
				entries = append(entries, listEntry{line, expression})
			}
		}
		return entries, err
	})
}

func (a *rules) listed(path, id string) (bool, error) {
	entries, err := a.read(path)
	for _, e := range entries {
		found := e.text == id || match.Glob(e.text, id)
		if !found && e.expression != nil && err == nil { // one match that is given up is all that an id may cost
			if found, err = e.expression.TryWhole(id); err != nil {
				err = fmt.Errorf("%s: %.80q against %q: %w", path, e.text, id, err)
			}
		}
		if found {
			return true, nil
		}
	}
	return false, err
}

// takeStub uses up the empty file that admits an id once.
func (a *rules) takeStub(id string) bool {
	path := filepath.Join(a.stubDir, id)
	info, err := os.Lstat(path)
	return err == nil && info.Mode().IsRegular() && os.Remove(path) == nil && (a.stubLife <= 0 || time.Since(info.ModTime()) < a.stubLife)
}

// hasGrain goes through the folder's files, so that a grain's name never becomes a path.
func (a *rules) hasGrain(who auth.Applicant) (bool, error) {
	if a.grainsDir == "" || !who.Grains.Truthy() {
		return false, nil
	}
	files, err := os.ReadDir(a.grainsDir)
	for _, file := range files {
		if value := who.Grains.Get(file.Name()); value != nil {
			entries, readErr := a.read(filepath.Join(a.grainsDir, file.Name()))
			if err = errors.Join(err, readErr); slices.ContainsFunc(entries, func(e listEntry) bool { return e.text == pytext.Str(value) }) {
				return true, err
			}
		}
	}
	return false, err
}
