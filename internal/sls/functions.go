package sls

import (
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
