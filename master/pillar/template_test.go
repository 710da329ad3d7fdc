package pillar_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"testing/fstest"
	"time"

	"github.com/saltwire/saltwire/master/pillar"
	"github.com/saltwire/saltwire/payload"
	"github.com/saltwire/saltwire/retry"
)

func TestTemplatedTrees(t *testing.T) {
	for _, test := range []struct {
		name    string
		files   files
		options payload.Map
		want    string
	}{
		{"a top file", files{"top.sls": "base: {'*': [{{ grains.id[:3] }}]}", "web.sls": "x: {{ sls }}"}, nil, `{"x":"web"}`},
		{"imports", files{"a.sls": "{% from 'lib/map.jinja' import m %}x: {{ m }}", "lib/map.jinja": "{% import_yaml './d.yaml' as m %}", "lib/d.yaml": "k: 010"}, nil, `{"x":{"k":10}}`},
		{"defaults", files{"a.sls": "include: [{b: {defaults: {v: 1} } }, c]", "b.sls": "b: {{ v }}", "c.sls": "c: {{ v }}"}, nil, `{"b":1,"c":1}`},
		{"the variable pillar", files{"top.sls": "base: {'*': [a, b]}", "a.sls": "{% do pillar.update(p=1) %}", "b.sls": "q: {{ salt['pillar.get']('p') }}"}, nil, `{"p":1,"q":1}`},
		{"options", files{"a.sls": "x: {{ [opts.id, opts.site, opts.get('other'), salt['config.get']('site:name'), opts.test] | json }}"},
			payload.Map{{Key: "site", Value: map[string]string{"name": "s"}}}, `{"x":["web1",{"name":"s"},null,"s",false]}`},
		{"files that exist", files{"a.sls": "x: [{{ salt['pillar.file_exists']('a.sls') }}, {{ salt.pillar.file_exists('b.sls') }}]"}, nil, `{"x":[true,false]}`},
		{"Jinja's settings", files{"a.sls": "x: <% 1 %>"}, payload.Map{{Key: "jinja_sls_env", Value: map[string]string{"variable_start_string": "<%", "variable_end_string": "%>"}}}, `{"x":1}`},
	} {
		tree, _ := test.files.tree(t, pillar.Config{Options: test.options})
		if got := compile(t, tree, pillar.Request{}); got != test.want {
			t.Errorf("%s: got %s", test.name, got)
		}
	}
}

func TestNoMinionSeesWhatAnothersTemplateHasChanged(t *testing.T) {
	tree, _ := files{
		"a.sls": "include: [{b: {defaults: {given: []} } }]", "map.jinja": "{% set shared = [] %}", "data.yaml": "[]",
		"b.sls": `{% from 'map.jinja' import shared %}{% import_yaml 'data.yaml' as data %}
			{%- for list in given, shared, data, grains.roles, pillar.setdefault('p', []) %}{% do list.append(grains.id) %}{{ '\n' }}l{{ loop.index }}: {{ list }}{% endfor %}`,
	}.tree(t, pillar.Config{})
	grains := new(payload.Builder).Raw("roles", payload.List()).Build()
	var group sync.WaitGroup
	for i := range 8 {
		group.Go(func() {
			for range 5 {
				id := fmt.Sprint("m", i)
				got, err := tree.Pillar(t.Context(), pillar.Request{Minion: id, Grains: grains})
				if want := fmt.Sprintf(`{"p":[%q],"l1":[%[1]q],"l2":[%[1]q],"l3":[%[1]q],"l4":[%[1]q],"l5":[%[1]q]}`, id); got.String() != want {
					t.Errorf("got %s, %v", got, err)
				}
				time.Sleep(20 * time.Millisecond) // so that the files come to be kept
			}
		})
	}
	group.Wait()
}

func TestStatsAndTheLogSayWhichWayAPillarWent(t *testing.T) {
	var log strings.Builder
	tree, dir := files{"a.sls": "x: 1\n{% if grains.id == 'db1' %}{{ salt['cmd.run']('id') }}{% endif %}"}.
		tree(t, pillar.Config{Logger: slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: slog.LevelDebug}))})
	for _, id := range []string{"web1", "db1", "db1"} {
		_, _ = tree.Pillar(t.Context(), pillar.Request{Minion: id})
	}
	want := pillar.Stats{InGo: 1, BySalt: 2, Failed: 2, Reasons: map[string]uint64{dir + `/a.sls:2: the function salt["cmd.run"] is not supported`: 2}}
	if got := tree.Stats(); fmt.Sprint(got) != fmt.Sprint(want) {
		t.Errorf("got %v", got)
	}
	for _, line := range []string{`made in Go" minion=web1`, `compiler" minion=db1 failed=true reason="` + dir + "/a.sls:2"} {
		if !strings.Contains(log.String(), line) {
			t.Errorf("the log lacks %s:\n%s", line, &log)
		}
	}
}

func TestATreeInAFileSystem(t *testing.T) {
	fsys := fstest.MapFS{"top.sls": {Data: []byte("base: {'*': ['app.*']}")}, "app/a.sls": {Data: []byte("x: {{ 1 }}")}}
	tree, err := pillar.NewTree(pillar.Config{Roots: []pillar.Root{{Env: "base", FS: fsys}}})
	if err != nil {
		t.Fatal(err)
	}
	defer tree.Close()
	for _, step := range [][2]string{{"x: {{ 1 }}", `{"x":1}`}, {"x: {{ 2 }}", `{"x":2}`}, {"#!py\n", `base/app/a.sls: the renderer "py" is not supported in Go, and Salt's compiler cannot read`}} {
		fsys["app/a.sls"].Data = []byte(step[0])
		if got := compile(t, tree, pillar.Request{}); !strings.Contains(got, step[1]) {
			t.Errorf("%s gave %s", step[0], got)
		}
	}
}

func TestExternalsComeAfterTheFilesAndBeforeTheOverride(t *testing.T) {
	tree, _ := files{"top.sls": "base: {'*': [a, gone]}", "a.sls": "m: {a: 1, b: 1, c: 1}"}.tree(t, pillar.Config{})
	tree.AddExternal(func(context.Context, pillar.Request, payload.Raw) (any, error) { return nil, nil })
	tree.AddExternal(func(_ context.Context, _ pillar.Request, before payload.Raw) (any, error) {
		return map[string]any{"m": map[string]any{"b": before.Get("m").Len(), "c": 2}, "_errors": nil}, nil
	})
	override, _ := payload.FromJSON([]byte(`{"m": {"c": 9}}`))
	if got := compile(t, tree, pillar.Request{Override: override}); !strings.HasPrefix(got, `{"m":{"c":9,"a":1,"b":3},"_errors":["Specified`) {
		t.Errorf("got %s", got)
	}
}

func TestAGuestThatFailsStallsOrPanicsCostsOneRequest(t *testing.T) {
	down, stuck := errors.New("the database is down"), make(chan struct{})
	defer close(stuck)
	guest := func(minion string) (any, error) {
		switch minion {
		case "fails":
			return nil, down
		case "refuses":
			return nil, retry.Mark(down, retry.Permanent)
		case "stalls":
			<-stuck
		case "panics":
			panic("oh")
		case "returns a channel":
			return stuck, nil
		}
		return map[string]int{"x": 1}, nil
	}
	config := pillar.Config{Timeout: 500 * time.Millisecond}
	function, _ := files{"a.sls": "{{ salt.db.get() | default({}) | json }}"}.tree(t, config)
	if err := function.Define("db.get", func(_ context.Context, r pillar.Request, _, _ payload.Raw) (any, error) { return guest(r.Minion) }); err != nil {
		t.Fatal(err)
	}
	external, _ := files{"a.sls": ""}.tree(t, config)
	external.AddExternal(func(_ context.Context, r pillar.Request, _ payload.Raw) (any, error) { return guest(r.Minion) })
	for _, tree := range []*pillar.Tree{function, external} {
		for minion, class := range map[string]retry.Class{
			"fails": retry.Transient, "stalls": retry.Transient, "refuses": retry.Permanent, "panics": retry.Permanent, "returns a channel": retry.Permanent,
		} {
			if got, err := tree.Pillar(t.Context(), pillar.Request{Minion: minion}); err == nil || retry.Classify(err) != class {
				t.Errorf("a guest that %s gave %s, %v", minion, got, err)
			}
		}
		if got := compile(t, tree, pillar.Request{}); got != `{"x":1}` {
			t.Errorf("got %s", got)
		}
	}
	if function.Define("nodot", nil) == nil {
		t.Error("a bad name was taken")
	}
}
