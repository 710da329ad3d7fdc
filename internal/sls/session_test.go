package sls_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/saltwire/saltwire/internal/py"
	"github.com/saltwire/saltwire/internal/sls"
	"github.com/saltwire/saltwire/payload"
)

func Example() {
	renderer := sls.New(nil, nil)
	file := renderer.File("/srv/reactor/start.sls", "greet:\n  local.test.echo:\n    - tgt: {{ data.id | yaml_encode }}\n")
	event := py.NewDict("tag", "salt/minion/web1/start", "data", py.NewDict("id", "{{ web1 }}"))
	data, err := renderer.NewSession(sls.Minion{}).Render(context.Background(), file, sls.Target{Env: "base", Vars: event})
	fmt.Println(py.ToRaw(data), err)
	// Output: {"greet":{"local.test.echo":[{"tgt":"{{ web1 }}"}]}} <nil>
}

func json(text string) payload.Raw {
	raw, _ := payload.FromJSON([]byte(text))
	return raw
}

var errDown = errors.New("the master is down")

// host is a minion's files and functions.
type host struct{ *sls.Renderer }

func (h host) Open(_ context.Context, _, name string) (*sls.File, error) {
	switch name {
	case "web/map.yaml":
		return h.File(name, "port: {{ 40 * 2 }}\n"), nil
	case "down":
		return nil, errDown
	}
	return nil, nil
}

func (host) Has(name string) bool {
	return name == "cp" || name == "cp.list_master" || name == "cp.list_master_dirs" || name == "cp.fail"
}

func (host) Call(_ context.Context, name string, a py.Args) (py.Value, error) {
	switch a.Bind("saltenv", "base"); name {
	case "cp.list_master":
		return py.NewList("web/map.yaml"), nil
	case "cp.list_master_dirs":
		return py.NewList("web", "web/files"), nil
	}
	return nil, errDown
}

func render(ctx context.Context, options string, site *sls.Site, text string) (string, error) {
	r := sls.New(json(options), nil)
	session := r.NewSession(sls.Minion{
		ID: "web1", Grains: json(`{"os": "Debian", "evil": "{{ 7 * 7 }}", "roles": []}`), Pillar: json(`{"a": {"b": 1}}`), Files: host{r}, Functions: host{r}, Site: site,
	})
	data, err := session.Render(ctx, r.File("/srv/web/init.sls", text), sls.Target{Env: "base", SLS: "web"})
	if err != nil {
		return "", err
	}
	return py.ToRaw(data).String(), nil
}

func TestFilesRender(t *testing.T) {
	for _, test := range [][3]string{
		{"", "\t\n", `{}`},
		{"", "\ufeff{% set a = 1 %}\r\nz: |\r\n  {{ a }}\r\ny: 2\r\n", `{"z":"1\n","y":2}`},
		{"", "#!yaml\nx: '{{ a }}'", `{"x":"{{ a }}"}`},
		{"", "#!jinja | json\r\n{\"x\": {{ salt.pillar.get('a') | json }}}", `{"x":{"b":1}}`},
		{`{"renderer": "json_jinja"}`, "[{{ 1e3 }}]", `[1000.0]`},
		{`{"jinja_sls_env": {"line_statement_prefix": "%"}, "jinja_env": {"line_statement_prefix": "!"}}`, "% if 1\nx: 1\n% endif", `{"x":1}`},
		{"", "x: {{ [sls, slspath, tpldir, tplfile, tplpath, saltenv] }}", `{"x":["web","web","web","web/init.sls","/srv/web/init.sls","base"]}`},
		{"", "{% import_yaml './map.yaml' as m %}x: {{ m }}", `{"x":{"port":80}}`},
		{"", "x: {{ salt['slsutil.findup']('web/files', 'map.yaml') }}", `{"x":"web/map.yaml"}`},
		{"", "x: {{ [grains.evil, salt['grains.get']('evil'), salt['slsutil.renderer'](string=grains.evil | tojson, default_renderer='yaml')] | unique }}", `{"x":["{{ 7 * 7 }}"]}`},
		{"", "{% do salt['grains.get']('roles').append(1) %}x: {{ [grains.roles, salt['grains.get']('roles')] }}", `{"x":[[],[1]]}`},
	} {
		if got, err := render(t.Context(), test[0], nil, test[1]); got != test[2] {
			t.Errorf("%q gave %s, %v", test[1], got, err)
		}
	}
}

func TestWhatIsLackingIsNeverTakenForUndefined(t *testing.T) {
	for text, want := range map[string]string{
		"{{ salt['cmd.run'] | default(1) }}":                     `:1: the function salt["cmd.run"] is not supported`,
		"\n{{ salt.mine is defined }}":                           ":2: the module salt.mine",
		"{{ salt.pillar.items is defined }}":                     `salt["pillar.items"]`,
		"{{ 'mine.get' in salt }}":                               `salt["mine.get"]`,
		"{{ salt.get('mine.get', 1) }}":                          `salt["mine.get"]`,
		"{{ opts.get('cachedir', 1) }}":                          "the option 'cachedir'",
		"{{ salt['config.get']('cachedir', 1) }}":                "the option 'cachedir'",
		"{{ opts | length }}{{ opts.keys() }}":                   "this use of opts",
		"{{ [] | random_sample(1) | default(1) }}":               "the filter random_sample",
		"{{ 'ab' | unique | join }}":                             "the order of a set",
		"{{ salt['match.compound']('a and') }}":                  "the target",
		"{{ salt['slsutil.renderer'](string=grains.evil) }}":     "slsutil.renderer with jinja",
		"{% do pillar.a.clear() %}{{ salt['pillar.get']('a') }}": "changed that variable",
		"{% include '/etc/passwd' ignore missing %}":             "importing",
		"{% include 'web/../../x' ignore missing %}":             "importing",
		"#!jinja|jinja|yaml\nx: {{ grains.evil }}":               "the renderer",
		"#!py\n":                               `the renderer "py"`,
		"x: !!set {a}":                         "tag !!set",
		"#jinja2: {\"default_filters\": {}}\n": "default_filters",
		"{% set f = salt['grains.items']() %}{% do f.roles.append(1) %}": "grains.items",
	} {
		if _, err := render(t.Context(), "", nil, text); !sls.Unsupported(err) || !strings.Contains(err.Error(), want) || !strings.HasPrefix(err.Error(), "/srv/web/init.sls:") {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}

func TestWhatSaltRefusesIsToldApart(t *testing.T) {
	for text, want := range map[string]string{
		"{% for i in 1, 2 %}\nid: {{ i }}{% endfor %}": `the template makes: yaml: line 3: key "id" is given twice`,
		"{{ raise('no such role') }}":                  "no such role",
		"{{ salt.cp.list_master(other=1) }}":           "unexpected keyword argument 'other'",
		"{% include '../../x' %}":                      "TemplateNotFound",
		"a: 1\nb: \xe9":                                ":2: UnicodeDecodeError",
	} {
		if _, err := render(t.Context(), "", nil, text); !sls.Refused(err) || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}

func TestAFailureOfTheHostIsNeitherOfThose(t *testing.T) {
	for _, text := range []string{"{% include 'down' ignore missing %}", "{{ salt['cp.fail']() | default(1) }}"} {
		if _, err := render(t.Context(), "", nil, text); !errors.Is(err, errDown) || sls.Refused(err) || sls.Unsupported(err) {
			t.Errorf("%s: got %v", text, err)
		}
	}
}

func TestRenderedDataIsTheCallers(t *testing.T) {
	r := sls.New(nil, nil)
	for range 2 {
		data, err := r.NewSession(sls.Minion{}).Render(t.Context(), r.File("a.sls", "x: [1]"), sls.Target{})
		if got := py.ToRaw(data).String(); got != `{"x":[1]}` {
			t.Fatalf("got %s, %v", got, err)
		}
		py.CallMethod(py.NeedDict(data).Get("x"), "append", "secret")
	}
}

func TestASitesOwnPythonIsLeftToSalt(t *testing.T) {
	const text = "x: {{ salt['grains.get']('os') }}{{ salt.match.glob('*') }}"
	for _, test := range []struct {
		file, code string
		declined   bool
	}{
		{"modules/other.py", "def f():\n    return 'grains'\n", false},
		{"modules/grains.py", "", true},
		{"modules/grains/__init__.py", "", true},
		{"modules/mine.py", "__virtualname__ = 'grains'\n", true},
		{"modules/mine.py", "def __virtual__():\n\n    if True:\n        return \"grains\"", true},
		{"more/_modules/grains.py", "", true},
		{"renderers/yaml.py", "", true},
		{"matchers/glob_match.py", "", true},
		{"utils/filters.py", "@jinja_filter('join')\ndef f(x): pass\n", true},
	} {
		dir := t.TempDir()
		finder := sls.NewSiteFinder(json(fmt.Sprintf(`{"module_dirs": [%q]}`, dir+"/more")), dir)
		_, before := finder.Find()
		file := filepath.Join(dir, test.file)
		written := errors.Join(os.MkdirAll(filepath.Dir(file), 0o755), os.WriteFile(file, []byte(test.code), 0o644))
		site, err := finder.Find()
		if err = errors.Join(before, written, err); err != nil {
			t.Fatal(err)
		}
		if _, err := render(t.Context(), "", site, text); sls.Unsupported(err) != test.declined || err != nil && !strings.Contains(err.Error(), dir) {
			t.Errorf("%s: got %v", test.file, err)
		}
	}
}

func FuzzRender(f *testing.F) {
	f.Add("#!jinja|yaml\n{% import_yaml './map.yaml' as m %}x: {{ salt['grains.filter_by']({'D*': m}, 'os', merge=pillar) | yaml | regex_replace('(a+)', '\\\\1') }}")
	f.Add("x: {{ [pillar | traverse('a:b'), '::1' | ipwrap, [1] | zip('ab') | list | tojson, salt.slsutil.banner(text='a b') | quote] }}")
	f.Fuzz(func(t *testing.T, text string) {
		if strings.Contains(text, "gpg") || strings.Contains(text, "exists") {
			return // these reach the host
		}
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if _, err := render(ctx, "", nil, text); err != nil && !strings.Contains(err.Error(), ":") {
			t.Errorf("%v has no place", err)
		}
	})
}
