package compile

import (
	"fmt"
	"slices"
	"strings"

	"github.com/saltwire/saltwire/internal/py"
)

// Verify returns Salt's errors for high data that is not well formed.
func Verify(high *py.Dict) (errs []string) {
	for key, value := range high.All() {
		if isOwn(key) {
			continue
		}
		body, ok := value.(*py.Dict)
		if !ok {
			errs = append(errs, fmt.Sprintf("The type %s in %s is not formatted as a dictionary", py.Str(key), py.Str(value)))
			continue
		}
		v := verifier{id: py.Str(key), sls: py.Str(body.Get(keySLS))}
		if _, ok := key.(string); !ok {
			v.fail("ID '%s' in SLS '%s' is not formed as a string, but is type %s. It may need to be quoted.", v.id, v.sls, py.TypeName(key))
		}
		for module, args := range body.All() {
			if !isOwn(module) {
				v.state(py.NeedText(module), args)
			}
		}
		errs = append(errs, v.errs...)
	}
	return errs
}

type verifier struct {
	id, sls string
	errs    []string
}

func (v *verifier) fail(format string, args ...any) {
	v.errs = append(v.errs, fmt.Sprintf(format, args...))
}

func (v *verifier) state(module string, value py.Value) {
	args, ok := value.(*py.List)
	if value == nil {
		v.fail("ID '%s' in SLS '%s' contains a short declaration (%s) with a trailing colon. When not passing any arguments to a state, the colon must be omitted.", v.id, v.sls, module)
		return
	} else if !ok {
		v.fail("State '%s' in SLS '%s' is not formed as a list", v.id, v.sls)
		return
	}
	var functions []string
	if _, fun, ok := strings.Cut(module, "."); ok {
		functions = append(functions, fun)
	}
	for _, arg := range args.Items {
		switch arg := arg.(type) {
		case string:
			if functions = append(functions, arg); strings.Contains(strings.TrimFunc(arg, py.IsSpace), " ") {
				v.fail(`The function "%s" in state "%s" in SLS "%s" has whitespace, a function with whitespace is not supported, perhaps this is an argument that is missing a ":"`, arg, v.id, v.sls)
			}
		case *py.Dict:
			v.argument(arg)
		}
	}
	if len(functions) == 0 {
		v.fail("No function declared in state '%s' in SLS '%s'", v.id, v.sls)
	} else if len(functions) > 1 {
		v.fail("Too many functions declared in state '%s' in SLS '%s'. Please choose one of the following: %s", v.id, v.sls, strings.Join(functions, ", "))
	}
}

// isRequisite reports whether Salt takes an argument for a list of other states.
func isRequisite(name string) bool { return slices.Contains(Requisites, name) || name == "onfail_stop" }

func (v *verifier) argument(arg *py.Dict) {
	key, value := first(arg)
	list, isList := value.(*py.List)
	if key == "names" && !isList {
		v.fail("The 'names' argument in state '%s' in SLS '%s' needs to be formed as a list", v.id, v.sls)
	}
	if !isRequisite(py.Str(key)) {
		return
	} else if !isList {
		v.fail("The %s statement in state '%s' in SLS '%s' needs to be formed as a list", key, v.id, v.sls)
		list = py.NewList()
	}
	for _, item := range list.Items {
		if _, ok := item.(string); ok {
			continue
		}
		d, ok := item.(*py.Dict)
		if !ok || d.Len() != 1 {
			v.fail("Requisite declaration %s in state %s in SLS %s is not formed as a single key dictionary", py.Str(item), v.id, v.sls)
			continue
		}
		kind, name := first(d)
		if module, _, dotted := strings.Cut(py.NeedText(kind), "."); dotted {
			v.fail("Invalid requisite type '%s' in state '%s', in SLS '%s'. Requisite types must not contain dots, did you mean '%s'?", kind, v.id, v.sls, module)
		}
		switch name.(type) {
		case *py.List, *py.Dict:
			v.fail("Illegal requisite \"%s\" in SLS \"%s\", please check your syntax.\n", py.Str(name), v.sls)
		}
	}
	if arg.Len() != 1 {
		v.fail("Multiple dictionaries defined in argument of state '%s' in SLS '%s'", v.id, v.sls)
	}
}
