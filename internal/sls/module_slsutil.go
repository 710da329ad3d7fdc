package sls

import (
	"os"
	"path"
	"slices"
	"strings"

	"github.com/saltwire/saltwire/internal/lookup"
	"github.com/saltwire/saltwire/internal/py"
	"github.com/saltwire/saltwire/internal/saltyaml"
)

func slsutilFunction(name string) function {
	switch name {
	case "update":
		return taking(func(_ *Session, p []py.Value) py.Value {
			if lazyFlag(p[2]) {
				return update(p[0], p[1], lazyFlag(p[3]))
			}
			py.NeedDict(p[0]).Update(py.NeedDict(p[1]))
			return p[0]
		}, "dest", py.Required, "upd", py.Required, "recursive_update", true, "merge_lists", false)
	case "merge":
		return taking(func(s *Session, p []py.Value) py.Value { return s.merge(p[0], p[1], p[2:]) },
			"obj_a", py.Required, "obj_b", py.Required, "strategy", "smart", "renderer", "yaml", "merge_lists", false)
	case "merge_all":
		return taking(func(s *Session, p []py.Value) py.Value {
			var merged py.Value = new(py.Dict)
			for next := range py.Each(p[0]) {
				merged = s.merge(merged, next, p[1:])
			}
			return merged
		}, "lst", py.Required, "strategy", "smart", "renderer", "yaml", "merge_lists", false)
	case "boolstr":
		return taking(func(_ *Session, p []py.Value) py.Value {
			if py.Truthy(p[0]) {
				return p[1]
			}
			return p[2]
		}, "value", py.Required, "true", "true", "false", "false")
	case "serialize":
		return serialize
	case "deserialize":
		return taking(func(s *Session, p []py.Value) py.Value {
			if s.minion.Site.decline("serializers", "json"); p[0] != "json" {
				panic(py.Decline("slsutil.deserialize of %s", py.Repr(p[0])))
			}
			return py.LoadJSON(py.NeedText(p[1]))
		}, "serializer", py.Required, "stream_or_string", py.Required)
	case "renderer":
		return renderOther
	case "banner":
		return taking(banner, "width", int64(72), "commentchar", "#", "borderchar", "#", "blockstart", nil, "blockend", nil, "title", nil, "text", nil, "newline", false)
	case "file_exists", "dir_exists", "path_exists":
		return taking(func(s *Session, p []py.Value) py.Value { return s.served(name, p[0], p[1]) }, "path", py.Required, "saltenv", "base")
	case "findup":
		return taking(findUp, "startpath", py.Required, "filenames", py.Required, "saltenv", "base")
	}
	return nil
}

// split takes the named arguments that are not among names out of a, and returns them.
func split(a *py.Args, names ...string) (rest *py.Dict) {
	rest, own := a.Keywords(), new(py.Dict)
	for _, name := range names {
		if value, ok := rest.Delete(name); ok {
			own.Set(name, value)
		}
	}
	a.Named = own
	return rest
}

func serialize(s *Session, a py.Args) py.Value {
	options := split(&a, "serializer", "obj")
	p := a.Bind("serializer", py.Required, "obj", py.Required)
	format := py.NeedText(p[0])
	if s.minion.Site.decline("serializers", format); format == "json" {
		return jsonOptions(py.JSON{}, options).Dump(p[1])
	}
	style, _ := options.Delete("default_flow_style")
	unicode, _ := options.Delete("allow_unicode")
	if format != "yaml" || options.Len() > 0 {
		panic(py.Decline("slsutil.serialize of %s with the options %s", format, py.Repr(py.NewList(options.Keys()...))))
	}
	eachPart(p[1], new(py.Walk), func(v py.Value) {
		if d, ok := v.(*py.Dict); ok && d.Ordered || py.TypeName(v) == "Markup" {
			panic(py.Decline("an OrderedDict or Markup in slsutil.serialize"))
		} else if u, ok := v.(*py.Undefined); ok {
			panic(u.Fault())
		}
	})
	return saltyaml.Dump(p[1], saltyaml.Style{Flow: flowStyle(style), ASCII: !py.Truthy(unicode)})
}

// renderOther is slsutil.renderer for a text, or a file on this host, that is no template. A text may have come
// from a minion, and a template would see other grains, pillar and files than its caller.
func renderOther(s *Session, a py.Args) py.Value {
	rest := split(&a, "path", "string", "default_renderer")
	p := a.Bind("path", nil, "string", nil, "default_renderer", "jinja|yaml")
	name, _ := p[0].(string)
	text, _ := p[1].(string)
	switch {
	case rest.Len() == 0 && !py.Truthy(p[1]) && path.IsAbs(name) && path.Clean(name) == name && !strings.ContainsAny(name, "?;\t\r\n"):
		text = readSmallFile(name)
		if strings.TrimFunc(text, py.IsSpace) == "" {
			return new(py.Dict)
		}
	case rest.Len() > 0 || py.Truthy(p[0]) || strings.TrimFunc(text, py.IsSpace) == "" || strings.Contains(text, "#!"):
		panic(py.Decline(`slsutil.renderer of anything but an absolute path, or a string without a "#!" line,`))
	}
	f := s.newFile(name, text, py.NeedText(p[2]))
	steps := s.pipelineOf(f)
	if steps.jinja && (name == "" || !f.form(s.keyFor("")).template.Static) {
		panic(py.Decline("slsutil.renderer with jinja"))
	} else if steps.format == "" && strings.Contains(text, "\r\n") {
		panic(py.Decline("slsutil.renderer of text with the line ends of Windows"))
	}
	data, _ := s.run(f, steps, Target{})
	return data
}

func readSmallFile(name string) string {
	info, err := os.Stat(name)
	if isAbsent(err) || err == nil && !info.Mode().IsRegular() {
		panic(py.Decline("slsutil.renderer of %.200q, which is no file,", name)) // Salt logs that, and takes it for empty
	}
	raise(err)
	py.CheckSize(int(min(info.Size(), py.MaxSize+1)))
	text, err := os.ReadFile(name)
	raise(err)
	return string(text)
}

// served asks the caller's cp.list_master and cp.list_master_dirs, once each.
func (s *Session) served(question string, name, env py.Value) bool {
	lists := []string{"cp.list_master", "cp.list_master_dirs"}
	switch question {
	case "file_exists":
		lists = lists[:1]
	case "dir_exists":
		lists = lists[1:]
	}
	return slices.ContainsFunc(lists, func(list string) bool {
		key := [2]string{list, py.NeedText(env)}
		if s.lists == nil {
			s.lists = map[[2]string]py.Bag{}
		}
		if s.lists[key] == nil {
			s.lists[key] = py.NewBag(py.Collect(s.function(list).Call(py.Args{Pos: []py.Value{env}})))
		}
		return s.lists[key].Has(name)
	})
}

func findUp(s *Session, p []py.Value) py.Value {
	dir, names := "", p[1]
	if py.Truthy(p[0]) {
		if dir = lookup.NormalPath(needPath(p[0])); !s.served("", dir, p[2]) {
			panic(py.Raise("SaltInvocationError", "starting path not found in the state tree: %s", dir))
		}
	}
	if _, ok := py.AsText(names); ok {
		names = py.NewList(names)
	} else if _, ok := names.(*py.List); !ok {
		panic(py.Raise("SaltInvocationError", "filenames must be a string or a list of strings"))
	}
	for ; ; dir = lookup.DirName(dir) {
		for name := range py.Each(names) {
			if full := pathJoin(dir, name); s.served("", full, p[2]) {
				return full
			}
		}
		if dir == "" || path.IsAbs(dir) {
			panic(py.Raise("CommandExecutionError", "no such file in the path's ancestry"))
		}
	}
}

func banner(_ *Session, p []py.Value) py.Value {
	comment, border := needPath(p[1]), py.Str(py.Slice(needPath(p[2]), nil, int64(1), nil))
	left, right := strings.TrimRightFunc(comment, py.IsSpace), strings.TrimFunc(comment, py.IsSpace)
	width := py.NeedInt(p[0])
	room := width - py.Len(left) - py.Len(right) - 2
	if room <= 0 {
		panic(py.Raise("ArgumentValueError", "the width is too small for a banner"))
	}
	rule := comment + py.Repeat(border, room+2) + right
	space := comment + py.Repeat(" ", width-2*py.Len(comment)) + comment
	lines := []py.Value{p[3], rule, space}
	add := func(text py.Value, pad string) {
		for _, line := range wrap(needPath(text), room) {
			lines = append(lines, left+" "+py.Str(py.CallMethod(line, pad, int64(room)))+" "+right)
		}
	}
	add(orElse(p[5], "THIS FILE IS MANAGED BY SALT - DO NOT EDIT"), "center")
	lines = append(lines, space)
	add(orElse(p[6], "The contents of this file are managed by Salt. Any changes to this file may be overwritten automatically and without warning."), "ljust")
	lines = slices.DeleteFunc(append(lines, rule, p[4]), func(v py.Value) bool { return v == nil })
	if py.Truthy(p[7]) {
		lines = append(lines, "")
	}
	return py.JoinText("\n", py.NewList(lines...), py.NeedText)
}

// wrap is Python's textwrap for words that single spaces separate, and that need not be broken.
func wrap(text string, width int) (lines []string) {
	for word := range strings.SplitSeq(text, " ") {
		last := len(lines) - 1
		switch {
		case text == "":
		case word == "" || py.Len(word) > width || strings.ContainsFunc(word, py.IsSpace) || word != "-" && strings.Contains(word, "-") && py.Len(text) > width:
			panic(py.Decline("wrapping a text with hyphens, long words or wide gaps"))
		case last >= 0 && py.Len(lines[last])+1+py.Len(word) <= width:
			lines[last] += " " + word
		default:
			lines = append(lines, word)
		}
	}
	return lines
}
