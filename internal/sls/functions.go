package sls

import (
	"log/slog"
	"os"
	"path"
	"runtime"
	"strings"

	"github.com/saltwire/saltwire/internal/py"
)

type function func(s *Session, a py.Args) py.Value

// builtin returns the functions of a module that only compute, or nil.
func builtin(module string) func(name string) function {
	switch module {
	case "pillar":
		return pillarFunction
	case "grains":
		return grainsFunction
	case "config":
		return configFunction
	case "defaults":
		return defaultsFunction
	case "slsutil":
		return slsutilFunction
	case "match":
		return matchFunction
	case "log":
		return logFunction
	case "file":
		return fileFunction
	case "environ":
		return environFunction
	case "hashutil":
		return hashFunction
	case "network":
		return networkFunction
	}
	return nil
}

// modules is the variable salt, or with a name one of its modules. Salt has many that are
// lacking here, so merely asking for one that is not known is declined.
type modules struct {
	session *Session
	name    string
}

func (*modules) TypeName() string { return "LazyLoader" }

func (m *modules) Describe() string { return strings.TrimSuffix("salt."+m.name, ".") }

func (*modules) Truthy() bool { return true }

func (m *modules) Item(key py.Value) (py.Value, bool) {
	if m.name != "" || !strings.Contains(py.NeedText(key), ".") {
		return m.Attr(py.NeedText(key))
	}
	return m.session.function(py.Str(key)), true
}

func (m *modules) Contains(key py.Value) bool {
	if m.name != "" {
		py.Known(m)
	}
	return m.session.function(py.NeedText(key)) != nil
}

func (m *modules) Attr(name string) (py.Value, bool) {
	s := m.session
	switch {
	case m.name != "":
		return s.function(m.name + "." + name), true
	case name == "get":
		return &py.Func{Name: "salt.get", Do: func(a py.Args) py.Value { return s.function(py.NeedText(a.Only(1, 2)[0])) }}, true
	case s.guest(name):
	case builtin(name) == nil:
		panic(py.Decline("the module salt.%s", name))
	default:
		s.minion.Site.decline("modules", name)
	}
	return &modules{s, name}, true
}

func (s *Session) guest(name string) bool {
	return s.minion.Functions != nil && s.minion.Functions.Has(name)
}

func (s *Session) function(name string) *py.Func {
	module, short, dotted := strings.Cut(name, ".")
	if dotted && s.guest(name) {
		return &py.Func{Name: name, Do: func(a py.Args) py.Value {
			result, err := s.minion.Functions.Call(s.ctx, name, a)
			raise(err)
			return result
		}}
	}
	if find := builtin(module); find != nil {
		if f := find(short); f != nil {
			s.minion.Site.decline("modules", module)
			return &py.Func{Name: name, Do: func(a py.Args) py.Value { return f(s, a) }}
		}
	}
	panic(py.Decline("the function salt[%.200q]", name))
}

// taking makes a function of one that takes the values of parameters, which are given as to [py.Args.Bind].
func taking(f func(s *Session, p []py.Value) py.Value, params ...py.Value) function {
	return func(s *Session, a py.Args) py.Value { return f(s, a.Bind(params...)) }
}

// unary makes a function of one parameter.
func unary[T any](param string, f func(py.Value) T) function {
	return func(_ *Session, a py.Args) py.Value { return f(a.Bind(param, py.Required)[0]) }
}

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
	lookup := func(key py.Value) (value py.Value, isText, found bool) {
		text, isText := py.AsText(key)
		value, found = os.LookupEnv(text)
		return value, isText, found
	}
	switch name {
	case "get":
		return taking(func(_ *Session, p []py.Value) py.Value {
			if value, isText, found := lookup(p[0]); !isText {
				return false
			} else if found {
				return py.NeedText(py.TextOrBytes(py.Str(value)))
			}
			return p[1]
		}, "key", py.Required, "default", "")
	case "has_value":
		return taking(func(_ *Session, p []py.Value) py.Value {
			value, _, found := lookup(p[0])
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

func normalPath(name string) string {
	if strings.HasPrefix(name, "//") && !strings.HasPrefix(name, "///") {
		return "/" + path.Clean(name)
	}
	return path.Clean(name)
}

func joinPaths(joined string, more ...string) string {
	for _, part := range more {
		switch {
		case strings.HasPrefix(part, "/"):
			joined = part
		case joined == "" || strings.HasSuffix(joined, "/"):
			joined += part
		default:
			joined += "/" + part
		}
	}
	return joined
}

func dirName(name string) string {
	dir, _ := path.Split(name)
	if trimmed := strings.TrimRight(dir, "/"); trimmed != "" {
		return trimmed
	}
	return dir
}

func fileFunction(name string) function {
	switch name {
	case "normpath":
		return unary("path", func(v py.Value) string { return normalPath(needPath(v)) })
	case "dirname":
		return unary("path", func(v py.Value) string { return dirName(needPath(v)) })
	case "basename":
		return unary("path", func(v py.Value) string { _, base := path.Split(needPath(v)); return base })
	case "join":
		return func(_ *Session, a py.Args) py.Value {
			joined := ""
			for _, part := range a.Only(1, len(a.Pos)) {
				joined = joinPaths(joined, needPath(part))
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
