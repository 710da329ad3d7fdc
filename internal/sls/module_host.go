package sls

import (
	"log/slog"
	"os"
	"path"
	"runtime"

	"github.com/saltwire/saltwire/internal/lookup"
	"github.com/saltwire/saltwire/internal/py"
)

func logFunction(name string) function {
	level, ok := map[string]slog.Level{
		"debug": slog.LevelDebug, "info": slog.LevelInfo, "warning": slog.LevelWarn,
		"error": slog.LevelError, "critical": slog.LevelError, "exception": slog.LevelError,
	}[name]
	if !ok {
		return nil
	}
	return taking(func(s *Session, p []py.Value) py.Value {
		if _, ok := p[0].(*py.Undefined); ok {
			panic(py.Decline("logging what is undefined")) // whether that fails depends on Salt's log level
		}
		if log := s.minion.Logger; log.Enabled(s.ctx, level) {
			text := "(a " + py.TypeName(p[0]) + ")"
			_ = py.Try(func() { text = py.Str(p[0]) }) // nothing but the log depends on it
			log.Log(s.ctx, level, "a template logs", "minion", s.minion.ID, "text", text)
		}
		return true
	}, "message", py.Required)
}

func environFunction(name string) function {
	variable := func(key py.Value) (value py.Value, isText, found bool) {
		text, isText := py.AsText(key)
		value, found = os.LookupEnv(text)
		return value, isText, found
	}
	switch name {
	case "get":
		return taking(func(_ *Session, p []py.Value) py.Value {
			if value, isText, found := variable(p[0]); !isText {
				return false
			} else if found {
				return py.NeedText(py.TextOrBytes(py.Str(value)))
			}
			return p[1]
		}, "key", py.Required, "default", "")
	case "has_value":
		return taking(func(_ *Session, p []py.Value) py.Value {
			value, _, found := variable(p[0])
			return found && (p[1] == nil || py.Equal(value, p[1]))
		}, "key", py.Required, "value", nil)
	}
	return nil
}

// needPath returns a path on a system that writes them with slashes.
func needPath(v py.Value) string {
	if _, ok := v.(py.Markup); ok || runtime.GOOS == "windows" {
		panic(py.Decline("a path that is Markup, or one on Windows,"))
	}
	return py.NeedText(v)
}

func fileFunction(name string) function {
	switch name {
	case "normpath":
		return unary("path", func(v py.Value) string { return lookup.NormalPath(needPath(v)) })
	case "dirname":
		return unary("path", func(v py.Value) string { return lookup.DirName(needPath(v)) })
	case "basename":
		return unary("path", func(v py.Value) string { _, base := path.Split(needPath(v)); return base })
	case "join":
		return func(_ *Session, a py.Args) py.Value {
			joined := ""
			for _, part := range a.Only(1, len(a.Pos)) {
				joined = lookup.JoinPaths(joined, needPath(part))
			}
			return joined
		}
	case "file_exists", "directory_exists":
		return unary("path", func(v py.Value) bool {
			file := needPath(v)
			if !path.IsAbs(file) && file != "" {
				panic(py.Decline("file.%s of a path that is not absolute", name))
			}
			info, err := os.Stat(file)
			if err != nil && !isAbsent(err) {
				panic(py.Decline("file.%s where the system reports %q", name, err))
			}
			return err == nil && (name == "file_exists" && info.Mode().IsRegular() || name != "file_exists" && info.IsDir())
		})
	}
	return nil
}
