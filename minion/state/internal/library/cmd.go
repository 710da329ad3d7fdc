package library

import (
	"strings"

	"github.com/saltwire/saltwire/internal/py"
	"github.com/saltwire/saltwire/minion/internal/system"
	"github.com/saltwire/saltwire/minion/state/internal/compile"
	"github.com/saltwire/saltwire/minion/state/internal/engine"
)

func cmdStates() table {
	return table{
		"cmd.run":   {Reacts: true, Prepare: func(a *args) step { return reacting(command(a), false) }},
		"cmd.wait":  {Reacts: true, Prepare: func(a *args) step { return reacting(command(a), true) }},
		"cmd.watch": {Reacts: true, Prepare: func(a *args) step { return reacting(command(a), true) }},
	}
}

// reacting is a step that reacts by doing its work. One that waits does nothing else.
func reacting(work func(bool) result, waits bool) step {
	s := step{Apply: work, Watch: func(dry bool, _ []*compile.Chunk) result { return work(dry) }}
	if waits {
		s.Apply = always(result{})
	}
	return s
}

func command(a *args) func(bool) result {
	names := strings.Fields("cwd runas shell env prepend_path timeout success_retcodes umask hide_output output_loglevel stdin")
	for _, name := range names {
		a.Value(name)
	}
	a.Only("stateful", false)
	a.Only("use_vt", false)
	options, cwd, ignoreTimeout := a.CommandOptions(names...), a.Text("cwd"), a.Flag("ignore_timeout", false)
	if strings.TrimFunc(a.Name, py.IsSpace) == "" {
		a.Refuse("name", "a command")
	}
	return func(dry bool) result {
		if dry {
			return say(pending, `Command "%s" would have been executed`, a.Name).With("cmd", a.Name)
		} else if cwd != "" && !system.IsDir(cwd) {
			return say(failed, `Desired working directory "%s" is not available`, cwd)
		}
		value, err := a.Run.Call(engine.RunAll, py.Args{Pos: []py.Value{a.Name}, Named: options})
		if err != nil {
			return say(failed, "%v", err)
		}
		done := py.NeedDict(value)
		if ignoreTimeout && done.Get("retcode") == int64(1) && strings.Contains(py.Str(done.Get("stdout")), "Timed out after") {
			done.Set("retcode", int64(0))
		}
		return result{Status: engine.StatusOf(!py.Truthy(done.Get("retcode"))), Comment: `Command "` + a.Name + `" run`, Changes: done}
	}
}
