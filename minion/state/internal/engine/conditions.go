package engine

import (
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/saltwire/saltwire/internal/py"
	"github.com/saltwire/saltwire/job/target"
	"github.com/saltwire/saltwire/minion/internal/system"
)

// RunAll is the function that runs the commands of states.
const RunAll = "cmd.run_all"

// conditions decide whether a state runs, and check_cmd whether it has succeeded.
type conditions struct {
	onlyIf, unless []py.Value
	creates        py.Value
	hasCreates     bool
	checkCmd       []string
	// options are the keywords for the commands of onlyIf and unless, and checkOptions for those of checkCmd.
	options, checkOptions *py.Dict
}

// CommandOptions returns the keywords with which a state's command runs in a shell: those of the named arguments that it has.
// It does not mark them as read.
func (a *Args) CommandOptions(names ...string) *py.Dict {
	options := py.NewDict("python_shell", true)
	if shell := a.Run.Parts.Grains.All().Get("shell"); shell != nil {
		options.Set("shell", py.FromRaw(shell))
	}
	for _, name := range names {
		if value := a.Data.Get(name); value != nil {
			options.Set(name, value)
		}
	}
	for key, value := range options.All() {
		if want := commandWants(py.Str(key), value); want != "" {
			a.Refuse(py.Str(key), want)
		}
	}
	a.Vet(RunAll, py.Args{Pos: []py.Value{"true"}, Named: options})
	return options
}

// commandWants describes the values of an option that the command would not decline when it is too late, unless this is one.
func commandWants(name string, value py.Value) string {
	switch name {
	case "timeout":
		if _, isBool := value.(bool); isBool || !py.IsNumber(value) || py.ToFloat(value) < 0 {
			return "a number of seconds"
		}
	case "umask":
		if mask, err := strconv.ParseUint(py.Str(value), 8, 9); err != nil || mask == 0 {
			return "up to three octal digits that are not all 0"
		}
	case "shell":
		if shell, _ := value.(string); !system.IsShell(shell) {
			return "the path of a program that is there before the run"
		}
	case "success_retcodes":
		if slices.ContainsFunc(listed(value), func(item py.Value) bool { _, ok := item.(int64); return !ok }) {
			return "whole numbers"
		}
	case "env":
		_, isList := value.(*py.List)
		for _, item := range listed(value) {
			d, ok := item.(*py.Dict)
			if !ok || isList && d.Len() != 1 || slices.ContainsFunc(d.Keys(), func(key py.Value) bool { s, ok := key.(string); return !ok || strings.Contains(s, "=") }) {
				return "a map, or a list of maps of one entry"
			}
		}
	}
	return ""
}

func readConditions(a *Args, ownCheckCmd bool) (c conditions) {
	read := func(name string) []py.Value {
		if !a.Has(name) {
			return nil
		}
		// The copy is for [Run.ask].
		entries := listed(py.DeepCopy(a.Value(name)))
		if len(entries) == 0 {
			a.Refuse(name, "one or more conditions")
		}
		for _, entry := range entries {
			if command, ok := entry.(string); ok && strings.TrimSpace(command) == "" {
				a.Refuse(name, "commands that are not empty")
			} else if ok && c.options == nil {
				c.options = a.CommandOptions("cwd", "root", "runas", "env", "prepend_path", "timeout", "success_retcodes", "shell")
				c.options.Set("ignore_retcode", true)
			} else if d, ok := entry.(*py.Dict); ok && d.Has("fun") {
				fun, args, _ := takeCall(d.Copy())
				a.Vet(fun, args)
			}
		}
		return entries
	}
	c.onlyIf, c.unless = read("onlyif"), read("unless")
	if c.creates, c.hasCreates = a.Value("creates"), a.Has("creates"); a.List("creates") != nil {
		a.Texts("creates")
	}
	if a.Has("check_cmd") && !ownCheckCmd {
		if c.checkCmd = a.Texts("check_cmd"); len(c.checkCmd) == 0 || slices.Contains(c.checkCmd, "") {
			a.Refuse("check_cmd", "one or more commands")
		}
		c.checkOptions = a.CommandOptions("runas")
		c.checkOptions.Set("ignore_retcode", true)
	}
	return c
}

// takeCall takes the function, its arguments and the path into its result out of a condition.
func takeCall(entry *py.Dict) (fun string, args py.Args, path py.Value) {
	path, _ = entry.Delete("get_return")
	name, _ := entry.Delete("fun")
	if list, ok := entry.Delete("args"); ok {
		args.Pos = py.Collect(list)
	}
	args.Named = entry
	return py.NeedText(name), args, path
}

// ask reports whether a condition's function gives something true. Like Salt it uses the condition up, so that it is no obstacle a second time.
func (r *Run) ask(entry *py.Dict) bool {
	fun, args, path := takeCall(entry)
	value := r.Must(fun, args)
	if py.Truthy(path) {
		value = py.FromRaw(target.Lookup(py.ToRaw(value), py.Str(path), target.DefaultDelimiter))
	}
	return r.retcode == 0 && py.Truthy(value)
}

// succeeds runs a command. One that cannot be started gives unstarted.
func (r *Run) succeeds(command string, options *py.Dict, unstarted bool) bool {
	value, err := r.Call(RunAll, py.Args{Pos: []py.Value{command}, Named: options})
	if IsDeclined(err) || err != nil && r.Ctx.Err() != nil {
		panic(py.Interrupt(err))
	} else if err != nil {
		return unstarted
	}
	return !py.Truthy(py.NeedDict(value).Get("retcode"))
}

// judge returns the verdict of each kind of condition, and whether any keeps the state from running.
func (r *Run) judge(c *conditions) (verdicts []string, skip bool) {
	note := func(verdict string, skips bool) { verdicts, skip = append(verdicts, verdict), skip || skips }
	if c.onlyIf != nil {
		note(r.judgeOnlyIf(c))
	}
	if c.unless != nil {
		note(r.judgeUnless(c))
	}
	isMissing := func(path py.Value) bool { _, err := os.Stat(py.Str(path)); return err != nil }
	if path, ok := c.creates.(string); ok && !isMissing(path) {
		note(path+" exists", true)
	} else if paths, ok := c.creates.(*py.List); ok && !slices.ContainsFunc(paths.Items, isMissing) {
		note("All files in creates exist", true)
	} else if c.hasCreates {
		note("Creates files not found", false)
	}
	return verdicts, skip
}

func (r *Run) judgeOnlyIf(c *conditions) (verdict string, skip bool) {
	for _, entry := range c.onlyIf {
		command, isCommand := entry.(string)
		switch d, isCall := entry.(*py.Dict); {
		case isCall && !d.Has("fun"):
			return "no `fun` argument in onlyif: " + py.Repr(d), false
		case !isCall && !isCommand:
			return "onlyif execution failed, bad type passed", false
		case isCall && !r.ask(d), isCommand && !r.succeeds(command, c.options, false):
			return "onlyif condition is false", true
		}
	}
	return "onlyif condition is true", false
}

func (r *Run) judgeUnless(c *conditions) (verdict string, skip bool) {
	for _, entry := range c.unless {
		command, isCommand := entry.(string)
		switch d, isCall := entry.(*py.Dict); {
		case isCall && !d.Has("fun"):
			return "no `fun` argument in unless: " + py.Repr(d), skip
		case !isCall && !isCommand:
			verdict, skip = "unless condition is false, bad type passed", false
		case isCall && !r.ask(d), isCommand && !r.succeeds(command, c.options, true):
			return "unless condition is false", false
		default:
			verdict, skip = "unless condition is true", true
		}
	}
	return verdict, skip
}

// check lets check_cmd overrule a result.
func (r *Run) check(c *conditions, rec *record) {
	rec.Status, rec.Comment, rec.conditions, rec.Name = Succeeded, "check_cmd determined the state succeeded", nil, rec.of.Name
	if slices.ContainsFunc(c.checkCmd, func(command string) bool { return !r.succeeds(command, c.checkOptions, false) }) {
		rec.Status, rec.Comment = Failed, "check_cmd determined the state failed"
	}
}
