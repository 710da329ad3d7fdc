package host

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/saltwire/saltwire/channel/message"
	"github.com/saltwire/saltwire/internal/match"
	"github.com/saltwire/saltwire/minion/internal/function"
	"github.com/saltwire/saltwire/minion/internal/system"
	"github.com/saltwire/saltwire/payload"
)

type nameArgs struct {
	Name string `salt:"required"`
}

// unitTypes are the endings that Salt takes for those of a unit.
var unitTypes = []string{"service", "socket", "device", "mount", "automount", "swap", "target", "path", "timer"}

// A unit is the name of one of systemd's, with its type.
type unit string

// unitOf declines what systemctl would take for a flag, and what is no unit's name.
func unitOf(name string) (unit, error) {
	if name == "" || name[0] == '-' || strings.ContainsAny(name, "/ \n") {
		return "", function.Decline("name", "want the name of a unit")
	} else if !slices.ContainsFunc(unitTypes, func(ending string) bool { return strings.HasSuffix(name, ending) }) {
		name += ".service"
	}
	return unit(name), nil
}

// shortName returns a unit's name as Salt lists it, or "" for a type that it leaves out.
func shortName(name string) string {
	if !slices.Contains(unitTypes, strings.TrimPrefix(path.Ext(name), ".")) {
		return ""
	}
	return strings.TrimSuffix(name, ".service")
}

func systemctl(ctx context.Context, args ...string) (system.Answer, error) {
	answer, err := ask(ctx, "systemctl", args...)
	if text := answer.Stderr; strings.Contains(text, "not been booted with systemd") || strings.Contains(text, "Running in chroot") {
		return answer, function.Lacks("systemd does not run on this host")
	}
	return answer, err
}

// available also has systemd read its files again if the unit's has changed, as Salt does before all else. Without HostAccess it only looks.
func (h *host) available(ctx context.Context, u unit) (bool, error) {
	status, err := systemctl(ctx, "status", string(u), "-n", "0")
	_, missing := os.Stat("/etc/systemd/system/" + string(u))
	known := status.Code >= 0 && status.Code < 4
	if err != nil || !h.Functions.HostAccess || (known || missing != nil) && !strings.Contains(strings.ToLower(status.Stdout+status.Stderr), "'systemctl daemon-reload'") {
		return known, err
	} else if _, err := reload(ctx, function.None{}); err != nil {
		return false, err
	}
	status, err = systemctl(ctx, "status", string(u), "-n", "0")
	return status.Code >= 0 && status.Code < 4, err
}

func reload(ctx context.Context, _ function.None) (bool, error) {
	answer, err := systemctl(ctx, "--system", "daemon-reload")
	if err == nil && answer.Code != 0 {
		err = errors.New("Problem performing systemctl daemon-reload: " + strings.TrimSpace(answer.Stdout+"\n"+answer.Stderr))
	}
	return true, err
}

// act runs systemctl in a scope of its own where that can be had, so that it outlasts a restart of the minion.
func (h *host) act(ctx context.Context, args ...string) (system.Answer, error) {
	scope, err := h.Setting(ctx, "systemd.scope")
	if err != nil {
		return system.Answer{}, err
	} else if scope != nil && !scope.Truthy() || !system.IsDir("/run/systemd/system") {
		return systemctl(ctx, args...)
	}
	answer, err := ask(ctx, "systemd-run", append([]string{"--scope", system.Which("systemctl")}, args...)...)
	lines := slices.DeleteFunc(strings.Split(answer.Stderr, "\n"), func(line string) bool { return strings.HasSuffix(line, ".scope") })
	answer.Stderr = strings.TrimSpace(strings.Join(lines, "\n"))
	return answer, err
}

type (
	stopArgs struct {
		nameArgs
		NoBlock payload.Raw
	}
	startArgs struct {
		stopArgs
		Unmask, UnmaskRuntime function.Lacking
	}
	maskArgs struct {
		nameArgs
		Runtime bool
	}
)

// change runs one of systemctl's verbs. After a failure stop and disable give false, and the others an error.
func (h *host) change(ctx context.Context, verb string, a stopArgs) (function.Result, error) {
	u, err := unitOf(a.Name)
	if err == nil && strings.HasSuffix(verb, "able") && slices.Contains(initScripts(), a.Name) {
		err = function.Decline("name", "it is a script of SysV init")
	}
	if err == nil {
		_, err = h.available(ctx, u)
	}
	if err != nil {
		return function.Result{}, err
	}
	args := append(strings.Fields(verb), string(u))
	if a.NoBlock.Truthy() || a.NoBlock == nil && verb == "force-reload" || a.NoBlock.IsNil() && u == "salt-minion.service" && (verb == "stop" || verb == "restart") {
		args = slices.Insert(args, 0, "--no-block")
	}
	answer, err := h.act(ctx, args...)
	if err == nil && answer.Code != 0 && verb != "stop" && verb != "disable" {
		err = errors.New(cmp.Or(answer.Stderr, fmt.Sprint("systemctl ended with ", answer.Code)))
	}
	result := function.Result{Value: answer.Code == 0}
	if verb == "stop" {
		result.Retcode = answer.Code
	}
	return result, err
}

func (a maskArgs) masked() bool {
	u, _ := unitOf(a.Name) // what is no unit is not masked
	next, _ := os.Readlink(map[bool]string{false: "/etc", true: "/run"}[a.Runtime] + "/systemd/system/" + string(u))
	return next == "/dev/null"
}

func (a maskArgs) verb(verb string) string {
	if a.Runtime {
		return verb + " --runtime"
	}
	return verb
}

func (h *host) isActive(ctx context.Context, name string) (bool, error) {
	u, err := unitOf(name)
	if err == nil {
		_, err = h.available(ctx, u)
	}
	if err != nil {
		return false, err
	}
	answer, err := systemctl(ctx, "is-active", string(u))
	return answer.Code == 0, err
}

type statusArgs struct {
	nameArgs
	Sig payload.Raw // has no effect in Salt either
}

func (h *host) status(ctx context.Context, a statusArgs) (_ any, err error) {
	if match.IsLiteral(a.Name) {
		return h.isActive(ctx, a.Name)
	}
	all := map[string]bool{}
	for _, name := range allServices() {
		if match.Glob(a.Name, name) && err == nil {
			all[name], err = h.isActive(ctx, name)
		}
	}
	return all, err
}

func isEnabled(ctx context.Context, a nameArgs) (bool, error) {
	u, err := unitOf(a.Name)
	if err != nil {
		return false, err
	}
	answer, err := systemctl(ctx, "is-enabled", string(u))
	switch {
	case err != nil || answer.Code == 0 && answer.Stdout != "alias":
		return true, err
	case answer.Stdout == "alias":
		if answer, err = systemctl(ctx, "show", string(u), "-P", "Id"); err == nil {
			answer, err = systemctl(ctx, "is-enabled", answer.Stdout)
		}
		return answer.Code == 0, err
	case strings.Contains(a.Name, "@"): // an instance, which old releases of systemd do not know as enabled
		links, _ := filepath.Glob("/etc/systemd/system/*/" + a.Name)
		return links != nil, nil
	}
	return slices.Contains(initScripts(), a.Name) && startsAtBoot(a.Name), nil
}

// parseProperties reads "systemctl show".
func parseProperties(text string) map[string]any {
	all := map[string]any{}
	for line := range strings.Lines(text) {
		name, value, _ := strings.Cut(strings.TrimSuffix(line, "\n"), "=")
		switch {
		case strings.HasPrefix(value, "{"):
			inner := map[string]string{}
			for item := range strings.SplitSeq(strings.NewReplacer("{", "", "}", "").Replace(value), " ; ") {
				parts := append(strings.Split(item, "="), "")
				inner[strings.TrimSpace(parts[0])] = strings.TrimSpace(parts[1])
			}
			all[name] = inner
		case name == "Before" || name == "After" || name == "Wants":
			all[name] = message.Names(strings.Fields(value))
		default:
			all[name] = value
		}
	}
	return all
}

func serviceFunctions() function.Table {
	available := func(doc string, wanted bool) *function.Function {
		return function.Define(doc, func(h *host, ctx context.Context, a nameArgs) (known bool, _ error) {
			u, err := unitOf(a.Name)
			if err == nil {
				known, err = h.available(ctx, u)
			}
			return known == wanted, err
		})
	}
	table := function.Table{
		"service.status":           function.Define("Says whether a service runs, or each that a glob finds.", (*host).status),
		"service.available":        available("Says whether systemd knows a service.", true),
		"service.missing":          available("Says whether systemd lacks a service.", false),
		"service.enabled":          fact("Says whether a service starts at boot.", isEnabled),
		"service.masked":           fact("Says whether a service is masked.", func(_ context.Context, a maskArgs) (bool, error) { return a.masked(), nil }),
		"service.systemctl_reload": function.OnHost(fact("Has systemd read its files again.", reload)),
		"service.disabled": fact("Says whether a service does not start at boot.", func(ctx context.Context, a nameArgs) (bool, error) {
			enabled, err := isEnabled(ctx, a)
			return !enabled, err
		}),
		"service.show": fact("Returns a service's properties.", func(ctx context.Context, a nameArgs) (map[string]any, error) {
			u, err := unitOf(a.Name)
			if err != nil {
				return nil, err
			}
			answer, err := systemctl(ctx, "show", string(u))
			return parseProperties(answer.Stdout), err
		}),
		"service.mask": function.OnHost(function.Define("Masks a service.", func(h *host, ctx context.Context, a maskArgs) (function.Result, error) {
			return h.change(ctx, a.verb("mask"), stopArgs{nameArgs: a.nameArgs})
		})),
		"service.unmask": function.OnHost(function.Define("Unmasks a service.", func(h *host, ctx context.Context, a maskArgs) (function.Result, error) {
			if !a.masked() {
				return function.Result{Value: true}, nil
			}
			return h.change(ctx, a.verb("unmask"), stopArgs{nameArgs: a.nameArgs})
		})),
	}
	for _, verb := range []string{"start", "restart", "reload", "force-reload", "enable"} {
		table["service."+strings.ReplaceAll(verb, "-", "_")] = function.OnHost(function.Define("Has systemd "+verb+" a service.",
			func(h *host, ctx context.Context, a startArgs) (function.Result, error) {
				return h.change(ctx, verb, a.stopArgs)
			}))
	}
	for _, verb := range []string{"stop", "disable"} {
		table["service."+verb] = function.OnHost(function.Define("Has systemd "+verb+" a service.",
			func(h *host, ctx context.Context, a stopArgs) (function.Result, error) { return h.change(ctx, verb, a) }))
	}
	return function.Join(table, serviceLists())
}
