package library

import (
	"fmt"

	"github.com/saltwire/saltwire/internal/match"
	"github.com/saltwire/saltwire/internal/py"
	"github.com/saltwire/saltwire/minion/internal/function"
	"github.com/saltwire/saltwire/minion/state/internal/compile"
	"github.com/saltwire/saltwire/minion/state/internal/engine"
)

func serviceStates() table {
	define := func(run bool) engine.Definition {
		return engine.Definition{Reacts: true, Prepare: func(a *args) step { return newService(a, run) }}
	}
	return table{"service.running": define(true), "service.dead": define(false)}
}

// service works through the minion's functions of that name, whoever supplies them.
type service struct {
	*args
	// wanted is true for service.running. enable is nil, true or false.
	wanted        bool
	enable, delay py.Value
	reload, force bool
}

func newService(a *args, wanted bool) step {
	s := &service{a, wanted, a.Value("enable"), a.Value("init_delay"), a.Flag("reload", false), a.Flag("force", false)}
	a.Only("full_restart", false)
	if _, ok := s.enable.(bool); !ok && s.enable != nil {
		a.Refuse("enable", "True or False")
	}
	if s.delay != nil && (!py.IsNumber(s.delay) || py.ToFloat(s.delay) < 0) {
		a.Refuse("init_delay", "a number of seconds")
	}
	if !match.IsLiteral(a.Name) {
		a.Refuse("name", "the name of one service")
	}
	for _, verb := range []string{"available", "status", "enabled", "disabled", "enable", "disable", "start", "stop", "restart", "reload", "force_reload"} {
		if !a.Needs("service." + verb) {
			return step{}
		}
	}
	return step{Apply: s.apply, Watch: s.react, Check: s.check}
}

// check asks what has no effect, to learn whether the functions work on this host and for this name.
func (s *service) check() {
	if _, err := s.Run.Call("service.enabled", engine.Pos(s.Name)); engine.IsDeclined(err) {
		s.Lack("%v", err)
	}
}

func (s *service) ask(verb string) bool {
	return py.Truthy(s.Run.Must("service."+verb, engine.Pos(s.Name)))
}

func (s *service) act(verb string) (bool, error) {
	value, err := s.Run.Call("service."+verb, engine.Pos(s.Name))
	return py.Truthy(value), err
}

func (s *service) pause() {
	if py.Truthy(s.delay) {
		_ = function.Sleep(s.Run.Ctx, function.Seconds(py.ToFloat(s.delay)).Duration()) // the engine sees the end
	}
}

func (s *service) apply(dry bool) result {
	switch available, err := s.act("available"); {
	case err != nil:
		return say(failed, "%v", err)
	case !available && s.wanted && dry:
		return say(pending, "Service %s not present; if created in this state run, it would have been started", s.Name)
	case !available:
		return say(engine.StatusOf(!s.wanted), "The named service %s is not available", s.Name)
	}
	pick := func(running, dead string) string { return map[bool]string{true: running, false: dead}[s.wanted] }
	wasRunning, wasEnabled := s.ask("status"), s.ask("enabled")
	if wasRunning == s.wanted {
		r := say(succeeded, "The service %s is already %s", s.Name, pick("running", "dead"))
		if s.enable == !wasEnabled {
			return s.setBoot(r, nil, dry)
		}
		return r
	} else if dry {
		return say(pending, "Service %s is set to %s", s.Name, pick("start", "be killed"))
	}
	r := say(failed, "Service %s failed to %s", s.Name, pick("start", "die"))
	if ok, err := s.act(pick("start", "stop")); err != nil {
		return say(failed, "%v", err)
	} else if !ok {
		return s.setBoot(r, wasRunning, false)
	}
	s.pause()
	running := s.ask("status")
	if running == s.wanted {
		r = say(succeeded, pick("Started service %s", "Service %s was killed"), s.Name)
	}
	if s.ask("enabled") != wasEnabled || running != wasRunning {
		r = r.With(s.Name, running)
	}
	if r = s.setBoot(r, running, false); s.wanted && py.Truthy(s.delay) {
		r.Comment += fmt.Sprintf("\nDelayed return for %s seconds", py.Str(s.delay))
	}
	return r
}

// setBoot follows enable, and amends a result. Running is nil if the service has been left as it was.
func (s *service) setBoot(r result, running py.Value, dry bool) result {
	if s.enable == nil {
		return r
	}
	verb, start := "enable", "start"
	if s.enable == false {
		verb, start = "disable", "not start"
	}
	now := map[py.Value]string{true: "running", false: "dead", nil: "in the desired state"}[running]
	if s.ask(verb + "d") {
		r.Comment = fmt.Sprintf("Service %s is already %sd, and is %s", s.Name, verb, now)
		return r
	} else if dry {
		return say(pending, "Service %s set to be %sd", s.Name, verb)
	}
	ok, err := s.act(verb)
	if ok {
		r.Changes, r.Comment = nil, fmt.Sprintf("Service %s has been %sd, and is %s", s.Name, verb, now)
		if s.ask(verb + "d") {
			r = r.With(s.Name, true)
		}
		return r
	}
	rest := map[py.Value]string{true: "but the service is running", false: "and the service is dead", nil: "but the service was already running"}[running]
	if running == true && s.enable == false {
		rest = "and is running"
	}
	if r.Status, r.Comment = failed, fmt.Sprintf("Failed when setting service %s to %s at boot, %s", s.Name, start, rest); err != nil {
		r.Comment += ". Additional information follows:\n\n" + err.Error()
	}
	return r
}

func (s *service) react(dry bool, _ []*compile.Chunk) result {
	fun, verb, done := "restart", "restart", "restarted"
	switch running := s.ask("status"); {
	case !s.wanted && !running:
		return say(succeeded, "Service is already stopped")
	case !s.wanted:
		fun, verb, done = "stop", "stop", "stopped"
	case !running:
		fun, verb, done = "start", "start", "started"
	case s.reload && s.force:
		fun, verb, done = "force_reload", "forcefully reload", "forcefully reloaded"
	case s.reload:
		fun, verb, done = "reload", "reload", "reloaded"
	}
	if dry {
		return say(pending, "Service is set to be %s", done)
	} else if fun == "start" {
		s.ask("stop")
	}
	ok, err := s.act(fun)
	if err != nil {
		return say(failed, "%v", err)
	} else if s.pause(); !ok {
		return say(failed, "Failed to %s the service", verb).With(s.Name, false)
	}
	return say(succeeded, "Service %s", done).With(s.Name, true)
}
