//go:build salt

package interop

import (
	"fmt"
	"strings"
	"testing"

	"github.com/saltwire/saltwire/payload"
)

var devStates = map[string]string{
	"top.sls": "dev: {'*': [only]}\nbase: {'*': [never]}", "only.sls": "in-{{ saltenv }}: test.nop", "lent.sls": "lent: {test.show_notification: [text: '{{ saltenv }}']}",
}

var compilerStates = map[string]string{
	"top.sls": `include: [moretop]
base:
  '*': [web, {dev: lent}]
  'role:web': [{match: grain}, 'db.*']
  twins: [{match: nodegroup}, db.server]
  'G@role:none or I@app:name:nobody': [never]`,
	"moretop.sls": "base: {'L@real,ours': [shapes]}",
	"web/init.sls": `include: [.config, ..db.server, {dev: lent}]
{% from 'web/map.jinja' import port %}
web-{{ port }}:
  test.succeed_with_changes:
    - name: {{ sls }} {{ tpldir }} {{ opts.test or false }} {{ salt['pillar.get']('more', 'none') }}
    - require: [{sls: web.config}]
    - watch_in: [{test: lent}]
extend:
  config: {test.show_notification: [text: extended, {require: [{test: db-early}]}]}
  listed: {test: [name: one]}
exclude: [{id: unwanted}, {sls: 'db.ex*'}]`,
	"web/map.jinja":  "{% set port = pillar.app.ports[0] %}",
	"web/config.sls": "include: [db.server]\nconfig: {test.nop: [require: [{test: 'db-*'}]]}\nunwanted: test.fail_with_changes\nlisted: {test.nop: [names: [a, b]]}",
	"db/server.sls":  "db: test.nop\ndb-early: {test: [nop, order: first]}\ndb-late: {test.nop: [order: -5]}",
	"db/extra.sls":   "extra: test.fail_without_changes",
	"shapes.sls": "\ufeff" + strings.ReplaceAll(`model: {test.configurable_test_state: [changes: false, comment: lent, warnings: careful, order: last]}
user: {test.configurable_test_state: [use: [test: model], result: false, allow_test_mode_failure: true]}
many: {test.succeed_without_changes: [names: [z, {y: [comment: own]}, z], require_in: {test: user}]}
by-name: {test.nop: [name: a name, onchanges_in: [model]]}
again: {test.fail_without_changes: [retry: {attempts: 3, interval: 0}, require: [a name]]}
guarded: {test.succeed_with_changes: [onlyif: ['true', 'exit 1'], unless: 'false', retry: true, creates: /nowhere]}
asked: {test.succeed_with_changes: [unless: [{fun: pillar.get, args: [app], get_return: 'ports:0'}]]}
allowed: {test.succeed_with_changes: [onlyif: [{fun: test.echo, text: a}, true], unless: ['true', 'false'], creates: [/, /nowhere]]}
made: {test.fail_with_changes: [creates: /]}
checked: {test.succeed_with_changes: [check_cmd: ['true', 'false']]}
deaf: {test.nop: [listen: [test: nobody, nothing]]}
pillars: {test.check_pillar: [present: [app, none], boolean: 'app:True', integer: 'app:name', string: 'app:name', listing: app, dictionary: app, verbose: true]}
`, "\n", "\r\n"),
	"events.sls": "a: test.nop\nb: {test.fail_with_changes: [fire_event: true, name: the/name]}\nc: {test.nop: [fire_event: own/tag, require: [b]]}\nd: test.nop",
	"empty.sls":  "# nothing",

	"bad/doubled.sls": "include: [db.server, nowhere, ....up, {mars: x}]\ndb: test.nop\nword: text\ntwice: {test.nop: [], test.fail_with_changes: []}",
	"bad/jinja.sls":   "{{ nothing }}",
	"bad/cycle.sls":   "a: {test.nop: [require: [c], name: n]}\nb: {test.nop: [watch: [a]]}\nc: {test.nop: [onfail: [b]]}\nd: {test.nop: [require: [test: none]]}\ne: {test.nop: [require: [test: 5]]}",
	"bad/form.sls": `a: {test.nop: }
b: {test: [nop, two words], cmd: [name: x], file: text}
c: {test.nop: [require: x, names: x, watch: [[a], {test.nop: a}, {test: [a]}], {onfail: [a], x: 1}]}
extend: {ghost: {test.nop: []} }`,
	"bad/in.sls":   "a: {test.nop: [require_in: [test: ghost]]}",
	"bad/hard.sls": "a: {test.fail_without_changes: [failhard: true]}\nb: test.nop",
}

func (w twins) compareCompilers(t *testing.T) {
	w.same(t, "state.show_highstate", nil)
	w.same(t, "state.show_lowstate", nil)
	if all := w.same(t, "state.apply", keywords{"pillar": keywords{"more": "given"}}); all.Len() < 20 {
		t.Errorf("the highstate: %s", all)
	}
	w.same(t, "state.test", keywords{"exclude": "db.server,web*"}, "shapes,web")
	w.same(t, "state.sls_id", nil, "config", "web")
	w.same(t, "state.single", keywords{"text": "hi", "onlyif": "true"}, "test.show_notification", "n")
	w.same(t, "state.sls", nil, []string{"bad.doubled", "bad.jinja", "bad.none"})
	for _, name := range []string{"bad.cycle", "bad.form"} {
		w.same(t, "state.apply", nil, name)
	}
	if !soak() {
		return
	}
	for _, name := range []string{"bad.in", "bad.hard", "empty"} {
		w.same(t, "state.apply", nil, name)
	}
	for _, fun := range []string{"show_top", "show_states", "running"} {
		w.same(t, "state."+fun, nil)
	}
	for _, fun := range []string{"show_sls", "show_low_sls", "sls_exists"} {
		w.same(t, "state."+fun, nil, "web,shapes")
		w.same(t, "state."+fun, nil, "bad.none")
	}
	w.same(t, "state.highstate", keywords{"saltenv": "dev"})
	w.same(t, "state.highstate", keywords{"saltenv": "mars"})
	w.same(t, "state.sls", keywords{"saltenv": "mars"}, "web")
	w.same(t, "state.top", nil, "moretop.sls")
	w.same(t, "state.sls_id", nil, "nobody", "web")
	w.same(t, "state.apply", keywords{"pillar": "text"}, "web")
}

// requisiteGroup makes some states whose requisites have no cycle, and lists them in another order.
func (d dice) requisiteGroup(prefix string, mayFailHard bool) string {
	n := 3 + d.IntN(6)
	args, hasPrereq := make([][]string, n), make([]bool, n)
	id := func(i int) string { return fmt.Sprint(prefix, "s", i) }
	name := func(i int) string { return d.of(id(i), "{test: "+id(i)+"}", "{id: "+id(i)+"}") }
	for i := 1; i < n; i++ {
		if hasPrereq[i-1] = d.oneIn(5); hasPrereq[i-1] {
			args[i-1] = append(args[i-1], "prereq: ["+name(i)+"]")
		}
	}
	for i := 1; i < n; i++ {
		// The target of a prereq cannot depend on the chain of prereqs that leads to it.
		earlier := i
		for earlier > 0 && hasPrereq[earlier-1] {
			earlier--
		}
		kinds := strings.Fields("require require_any watch watch_any onchanges onchanges_any onfail onfail_any onfail_all listen")
		for _, k := range d.Perm(len(kinds))[:d.IntN(3)*min(earlier, 1)] {
			if from := d.IntN(earlier); !strings.Contains(kinds[k], "_") && d.oneIn(3) && !strings.Contains(strings.Join(args[from], ""), kinds[k]+"_in") {
				args[from] = append(args[from], kinds[k]+"_in: [test: "+id(i)+"]")
			} else {
				args[i] = append(args[i], kinds[k]+": ["+strings.Join(d.some(3, func() string { return name(d.IntN(earlier)) }), ", ")+"]")
			}
		}
	}
	var text strings.Builder
	for _, i := range d.Perm(n) {
		if d.oneIn(4) {
			args[i] = append(args[i], "order: "+d.of("first", "last", "1", "2", "-1", "10003", "2.5", "soon"))
		}
		if d.oneIn(8) {
			args[i] = append(args[i], fmt.Sprintf("names: [%[1]s-b, %[1]s-a]", id(i)))
		}
		if mayFailHard && d.oneIn(30) {
			args[i] = append(args[i], "failhard: true")
		}
		fun := d.of("succeed_with_changes", "succeed_with_changes", "succeed_without_changes", "nop", "fail_with_changes", "fail_without_changes")
		fmt.Fprintf(&text, "%s: {test.%s: [%s]}\n", id(i), fun, strings.Join(args[i], ", "))
	}
	return text.String()
}

func generatedStates() map[string]string {
	files := map[string]string{}
	for i, text := range generate(3, func(d dice) (text string) {
		mayFailHard := d.oneIn(3)
		for group := range 50 {
			text += d.requisiteGroup(fmt.Sprint("g", group), mayFailHard)
		}
		return text
	}) {
		files[fmt.Sprintf("generated/t%d.sls", i)] = text
	}
	return files
}

func (w twins) compareRequisites(t *testing.T) {
	total := 0
	for i := range len(generatedStates()) {
		name := fmt.Sprint("generated.t", i)
		value := w.same(t, "state.apply", nil, name)
		if total += value.Len(); value.Kind() != payload.KindMap {
			t.Errorf("%s has not run: %s", name, value)
		}
		if i == 0 || soak() {
			w.same(t, "state.apply", keywords{"test": true}, name)
		}
	}
	t.Logf("compared %d results", total)
}
