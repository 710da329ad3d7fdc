//go:build linux

package main

import (
	"fmt"
	"strings"

	"github.com/saltwire/saltwire/client"
	"github.com/saltwire/saltwire/internal/lab/saltlab"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/job/target"
	"github.com/saltwire/saltwire/payload"
)

// tenStates is one application's SLS file, in about the mix that public trees have. Each application has sources of its own.
const tenStates = `{% set dir = pillar.work ~ '/' ~ sls %}
{{ dir }}: {file.directory: [mode: 755]}
{{ dir }}/logs: {file.directory: [mode: 750, require: [file: {{ dir }}]]}
{{ dir }}/plain.conf: {file.managed: [source: 'salt://{{ sls }}/plain.conf', mode: 644, require: [file: {{ dir }}]]}
{{ dir }}/run.sh: {file.managed: [source: 'salt://{{ sls }}/run.sh', mode: 755]}
{{ dir }}/app.conf: {file.managed: [source: 'salt://{{ sls }}/app.j2', template: jinja, context: {port: 8080}, mode: 640]}
{{ dir }}/name: {file.managed: [contents: {{ sls }}]}
{{ dir }}/current: {file.symlink: [target: logs]}
{{ dir }}/old: file.absent
{{ sls }}-install: {cmd.run: [name: touch installed, cwd: {{ dir }}, creates: {{ dir }}/installed]}
{{ sls }}-reload: {cmd.run: [name: 'true', onchanges: [file: {{ dir }}/app.conf]]}
`

// measureStates times runs that have nothing to change, from the publish to the return. Our master serves both subjects, so that only the minions differ.
func measureStates(l *lab) {
	m := saltlab.NewMaster(l.t, saltlab.Latest, nil)
	m.Program = l.starter("master")
	saltlab.WriteFiles(l.t, m.PillarDir, map[string]string{"top.sls": "base: {'*': [a]}", "a.sls": "work: " + saltlab.TempDir(l.t)})
	sizes, files := []int{200, 2000}, map[string]string{}
	for _, size := range sizes {
		var names []string
		for i := range size / 10 {
			app := fmt.Sprint("app", i)
			names, files[app+"/init.sls"], files[app+"/run.sh"] = append(names, app), tenStates, "#!/bin/sh\nexec "+app+"\n"
			files[app+"/plain.conf"] = strings.Repeat(app+" = on\n", 100)
			files[app+"/app.j2"] = "# " + app + "\nhost = {{ grains.id }}\n{% for n in range(20) %}listen{{ n }} = {{ port + n }}\n{% endfor %}"
		}
		files[fmt.Sprintf("all%d.sls", size)] = "include: [" + strings.Join(names, ", ") + "]"
	}
	saltlab.WriteFiles(l.t, m.StatesDir, files)
	minion := m.NewMinion(l.release(), "m", saltlab.Options{"log_level": "warning"})
	minion.Program = l.program("minion")
	m.Start()
	minion.Launch()
	c := l.connect(m)
	l.awaitPing(c, "m")
	for _, size := range sizes {
		apply := func(mayChange bool) {
			run, err := c.Start(l.ctx, job.Request{Target: target.List("m"), Fun: "state.apply", Args: []any{fmt.Sprint("all", size)}})
			l.check(err)
			values, err := client.Collect[payload.Raw](l.ctx, run)
			l.check(err)
			for tag, result := range values["m"].Fields() {
				if values["m"].Len() != size || !mayChange && result.Get("changes").Truthy() {
					l.t.Fatalf("of %d states, %s has given %s", values["m"].Len(), tag, result)
				}
			}
		}
		apply(true)
		took := l.measure(minion, 1, func() { apply(false) })
		l.report(work{fmt.Sprintf("%d states with nothing to change", size), wall, map[int]float64{200: 30}[size]}, ms(took.wall))
		l.report(work{fmt.Sprintf("A minion's CPU for those %d states", size), cpu, 0}, ms(took.cpu))
	}
}
