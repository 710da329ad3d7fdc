package state_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/minion"
	"github.com/saltwire/saltwire/minion/state"
)

const first = "first: {file.managed: [name: $DIR/first, order: first]}\n"

// lacking has what keeps a run from starting, by the words that must name it.
var lacking = map[string]string{
	"pkg.installed (ID 'nginx' in SLS 'a'): this minion lacks the state": "nginx: pkg.installed",
	"the argument attrs":         "$DIR/a: {file.managed: [attrs: i]}",
	"the argument mode":          "$DIR/b: {file.managed: [mode: keep]}",
	"the argument template":      "$DIR/c: {file.managed: [source: salt://page.j2, template: mako]}",
	"the argument source_hash":   "$DIR/d: {file.managed: [source: 'http://127.0.0.1:1/d']}",
	"the argument parallel":      "e: {test.nop: [parallel: true]}",
	"the argument reload_pillar": "f: {test.nop: [reload_pillar: true]}",
	"has a slot":                 "g: {test.show_notification: [text: '__slot__:salt:test.echo(a)']}",
	"the argument env":           "h: {cmd.run: [name: 'true', env: text]}",
	"the argument runas":         "i: {module.run: [test.ping: , runas: nobody]}",
	"function pkg.version":       "j: {test.nop: [unless: [{fun: pkg.version}]]}",
	"function service.available": "k: service.running",
	"user.info":                  "$DIR/l: {file.managed: [source: salt://page.j2, template: jinja]}",
	"pkg.list_pkgs":              "$DIR/m: {file.recurse: [source: salt://tree, template: jinja]}",
	"the call of test.echo":      "n: {module.run: [test.echo: [colour: red]]}",
}

func lackingFiles(sls string) files {
	return files{"a.sls": first + sls, "page.j2": "{{ salt['user.info']('a') }}", "tree/a": "{{ salt['pkg.list_pkgs']() }}", "b.sls": "#!py\ndef run(): return {}"}
}

func TestARunThatLacksAnythingListsAllAndChangesNothing(t *testing.T) {
	sls := "include: [b]\n"
	for _, line := range lacking {
		sls += line + "\n"
	}
	r := newRig(t, lackingFiles(sls), nil)
	value, code := r.apply("a", nil)
	text := strings.Join(value.Strings(), "\n")
	for words := range lacking {
		if !strings.Contains(text, words) {
			t.Errorf("%q is not in\n%s", words, text)
		}
	}
	if code != 1 || r.names() != nil || !strings.Contains(text, "b.sls") {
		t.Errorf("it ends with %d, has made %v, and says\n%s", code, r.names(), text)
	}
}

func withSalt(cfg *minion.Config) {
	cfg.Fallback = func(_ context.Context, call job.Call) (any, error) { return "Salt has run " + call.Fun, nil }
}

func TestARunThatLacksAnythingGoesToSaltWhole(t *testing.T) {
	cases := map[string]files{"grains": {"a.sls": first, "_grains/site.py": ""}, "states": {"a.sls": first, "_states/file.py": ""}}
	for words, line := range lacking {
		cases[words] = lackingFiles(line)
	}
	for name, all := range cases {
		r := newRig(t, all, withSalt)
		if value, _ := r.apply("a", nil); value.String() != `"Salt has run state.apply"` || r.names() != nil {
			t.Errorf("%s: it has made %v, and returned %s", name, r.names(), value)
		}
	}
	r := newRig(t, files{"a.sls": first}, withSalt)
	if value, _ := r.apply("a", keywords{"mock": true}); value.String() != `"Salt has run state.apply"` || r.names() != nil {
		t.Errorf("an unknown keyword gives %s", value)
	}
	if value, code := r.apply("a", nil); code != 0 || len(r.names()) != 1 {
		t.Errorf("a run that lacks nothing gives %s", value)
	}
}

func TestARunWithAStateInGoNeverGoesToSalt(t *testing.T) {
	own := state.Handle("app.ready", func(context.Context, struct{}, bool) (state.Result, error) { return state.Result{}, nil })
	for _, more := range []string{"nginx: pkg.installed", "include: [b]", "include: [b]\nc: {test.nop: [require: [test: in-b]]}"} {
		r := newRig(t, lackingFiles("own: app.ready\n"+more), withSalt, own)
		if value, code := r.apply("a", nil); code != 1 || r.names() != nil {
			t.Errorf("%s: it ends with %d and %s", more, code, value)
		}
	}
}

func TestStatesOfTheHostNeedHostAccess(t *testing.T) {
	for _, sls := range []string{first, "touch $DIR/a: cmd.run", "a: {test.nop: [unless: touch $DIR/a]}", "a: {test.nop: [check_cmd: touch $DIR/a]}", "a: {grains.present: [value: 1]}"} {
		r := newRig(t, files{"a.sls": sls}, func(cfg *minion.Config) { cfg.HostAccess = false })
		if value, code := r.apply("a", nil); code != 1 || r.names() != nil {
			t.Errorf("%s: it ends with %d and %s", sls, code, value)
		}
	}
}

func TestAGrainThatOnlySaltHasGoesToSalt(t *testing.T) {
	for use, toSalt := range map[string]bool{"grains.pythonversion": true, "grains['pythonversion']": true, `grains.get("pythonversion", 2)`: true, "grains.get('role', 2)": false} {
		r := newRig(t, files{"a.sls": "a: {test.nop: [x: {{ " + use + " }}]}"}, func(cfg *minion.Config) { withSalt(cfg); cfg.GrainSources.NoCore = false })
		if value, code := r.apply("a", nil); code != 0 || strings.Contains(value.String(), "Salt has run") != toSalt {
			t.Errorf("%s gives %s", use, value)
		}
	}
}

func TestADisabledModuleHasNoStates(t *testing.T) {
	r := newRig(t, files{"a.sls": first}, func(cfg *minion.Config) { cfg.Disabled = []string{"file"} })
	if value, code := r.apply("a", nil); code != 1 || r.names() != nil {
		t.Errorf("it ends with %d and %s", code, value)
	}
}

func TestARunThatStartsItselfEnds(t *testing.T) {
	r := newRig(t, files{"b.sls": "a: {module.run: [name: state.apply, mods: b]}"}, nil)
	if value, code := r.apply("b", nil); code != 2 || !strings.Contains(value.String(), "nested more than 20 deep") {
		t.Errorf("it ends with %d and %.500s", code, value)
	}
}

func TestTheCheckCallsNothingThatMayHaveAnEffect(t *testing.T) {
	r := newRig(t, files{"a.sls": "$DIR/a: {file.managed: [source: salt://a.j2, template: jinja]}\nnginx: pkg.installed", "a.j2": "{{ salt['cmd.run']('touch $DIR/b') }}"}, nil)
	if value, code := r.apply("a", nil); code != 1 || r.names() != nil {
		t.Errorf("it has made %v, and returned %s", r.names(), value)
	}
}

func TestATemplateSeesWhatEarlierStatesHaveDone(t *testing.T) {
	r := newRig(t, files{
		"a.sls": first + "b: {file.managed: [name: $DIR/b, source: salt://a.j2, template: jinja]}\nsame: {cmd.run: [name: grep -x True $DIR/b]}",
		"a.j2":  "{{ salt['file.file_exists']('$DIR/first') }}\n",
	}, nil)
	if value, code := r.apply("a", nil); code != 0 {
		t.Errorf("it returns %s", value)
	}
}

// FuzzApply wants no panic of Go's for any SLS file. Without HostAccess none can touch the host.
func FuzzApply(f *testing.F) {
	f.Add("a: {test.nop: [names: [x, {y: [order: -1]}], prereq: [b], listen_in: [test: b]]}\nb: test.succeed_with_changes")
	f.Add("include: [.a, {base: 'a*'}]\nextend: {a: {test: [watch: [sls: a]]} }\nexclude: [id: b]\na: {test.nop: [use: [b], onfail_in: {test: b}]}\nb: test.nop")
	f.Add("a: {test.nop: [prereq: [b], require: [c]]}\nb: {test.nop: [prereq: [c], unless: [1, {}]]}\nc: {test: [nop, {}, [], 1]}\n5: []")
	f.Fuzz(func(t *testing.T, sls string) {
		if strings.Contains(sls, "retry") || strings.Contains(sls, "sleep") {
			return
		}
		r := newRig(t, files{"a.sls": sls}, func(cfg *minion.Config) { cfg.HostAccess = false })
		if _, _, err := r.try(t.Context(), "state.apply", nil, "a"); err != nil && strings.Contains(err.Error(), "panic") {
			t.Error(err)
		}
	})
}

func BenchmarkNothingToChange(b *testing.B) {
	for _, size := range []int{200, 2000, 20000} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			sls := "s0: test.nop\n"
			for i := 1; i < size; i++ {
				sls += fmt.Sprintf("s%d: {file.absent: [name: $DIR/%[1]d, require: [s%d], require_in: [last]]}\n", i, i-1)
			}
			r := newRig(b, files{"a.sls": sls + "last: test.nop"}, nil)
			for b.ReportAllocs(); b.Loop(); {
				if value, code := r.apply("a", nil); code != 0 {
					b.Fatalf("%.500s", value)
				}
			}
		})
	}
}
