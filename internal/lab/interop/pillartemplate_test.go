//go:build salt

package interop

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/saltwire/saltwire/internal/lab/saltlab"
	"github.com/saltwire/saltwire/master/pillar"
	"github.com/saltwire/saltwire/payload"
)

const whoAmI = "who: {{ [grains.id, opts.id, salt['grains.get']('os'), sls, saltenv, v | default(0)] | tojson }}\n"

func TestTemplatedPillarEqualsSalts(t *testing.T) {
	t.Parallel()
	const template = whoAmI + `{% import_text 'lib.jinja' as lib %}{% do pillar.update(last=sls) if 'db' in sls %}
where: {{ [slspath, tpldir, tpldot, tplfile, sls_path, tplpath, lib, opts.saltenv, opts.pillarenv, opts.pillar_roots, salt['pillar.get']('last')] | tojson }}
plain: {{ [salt['slsutil.renderer'](opts.pillar_roots.base[1] ~ '/more.sls'), opts.nothing is defined] | tojson }}
`
	comparePillars(t, saltlab.Latest, generate(30, func(d dice) pillarCase {
		c := d.pillarCase(t, saltlab.Latest, "/no/python", template)
		saltlab.WriteFiles(t, c.Dir, map[string]string{"base/lib.jinja": "{{ tplfile }} {{ sls }}", "dev/lib.jinja": "dev {{ tpldir }}\r\n"})
		return c
	}))
}

func TestAPillarThatNeedsSaltEqualsSalts(t *testing.T) {
	t.Parallel()
	for _, release := range []string{saltlab.V3006, saltlab.Latest} {
		python := filepath.Join(saltlab.Bin(t, release), "python")
		comparePillars(t, release, generate(3, func(d dice) pillarCase {
			return d.pillarCase(t, release, python, whoAmI+"echo: {{ salt['test.echo'](1) }}\n")
		}))
	}
}

// treeWithSalt gives the file a.sls to every minion.
func treeWithSalt(t *testing.T, options string, files map[string]string) *pillar.Tree {
	dir := t.TempDir()
	saltlab.WriteFiles(t, dir, files)
	saltlab.WriteFiles(t, dir, map[string]string{
		"master":       fmt.Sprintf("id: m\nroot_dir: %[1]s\npillar_roots: {base: [%[1]s/base]}\nsaltwire: {salt_python: %s/python}\n%s", dir, saltlab.Bin(t, saltlab.Latest), options),
		"base/top.sls": "base: {'*': [a]}\n",
	})
	return openPillar(t, dir)
}

func TestAFunctionThatTheSiteReplacesGoesToSalt(t *testing.T) {
	t.Parallel()
	tree := treeWithSalt(t, "", map[string]string{
		"base/a.sls": "x: {{ salt['grains.get']('os') }}", "var/cache/salt/master/extmods/modules/grains.py": "def get(key):\n    return 'own'\n",
	})
	if got, err := tree.Pillar(t.Context(), pillar.Request{Minion: "web1"}); got.String() != `{"x":"own"}` {
		t.Errorf("got %s, %v", got, err)
	}
}

func TestAProgramsFunctionsAlsoServeSaltsCompiler(t *testing.T) {
	t.Parallel()
	tree, down := treeWithSalt(t, "", map[string]string{
		"base/a.sls": "x: {{ [salt['test.echo'](1), salt.db.get(2, k=[3]), salt['test.ping'](), salt['test.true']()] | tojson }}",
	}), errors.New("the database is down")
	get := func(_ context.Context, r pillar.Request, args, kwargs payload.Raw) (any, error) {
		if r.Minion == "unlucky" {
			return nil, down
		}
		return []any{r.Minion, args, kwargs}, nil
	}
	if err := errors.Join(tree.Define("db.get", get), tree.Define("test.ping", get)); err != nil {
		t.Fatal(err)
	}
	tree.AddExternal(func(_ context.Context, _ pillar.Request, before payload.Raw) (any, error) {
		return map[string]int{"n": before.Len()}, nil
	})
	if got, err := tree.Pillar(t.Context(), pillar.Request{Minion: "unlucky"}); !errors.Is(err, down) {
		t.Errorf("got %s, %v", got, err)
	}
	if got, err := tree.Pillar(t.Context(), pillar.Request{Minion: "web1"}); got.String() != `{"x":[1,["web1",[2],{"k":[3]}],["web1",[],{}],true],"n":1}` {
		t.Errorf("got %s, %v", got, err)
	}
}

func TestEachOptionIsSaltsOrDeclined(t *testing.T) {
	t.Parallel()
	const script = `
import salt.config, salt.pillar
def answer(dir):
    opts = salt.pillar.Pillar(salt.config.master_config(dir + "/master"), {"id": "web1"}, "web1", None).opts
    return {name: [name in opts, opts.get(name)] for name in [*opts, *salt.config.VALID_OPTS, "other"] if name not in ("__cli", "saltwire")}
`
	dir := t.TempDir()
	saltlab.WriteFiles(t, dir, map[string]string{
		"master":       fmt.Sprintf("id: m\nroot_dir: %[1]s\npillar_roots: {base: [%[1]s/base]}\nown: {a: [1]}\nret_port: 4606\nsaltwire: {salt_python: /no/python}\n", dir),
		"base/top.sls": "base: {'*': [a]}\n",
	})
	tree, answered := openPillar(t, dir), 0
	for key, want := range askSalt(t, saltlab.Latest, script, []string{dir})[0].Fields() {
		saltlab.WriteFiles(t, dir, map[string]string{"base/a.sls": fmt.Sprintf("x: {{ [%[1]s in opts, opts.get(%[1]s)] | tojson }}", key)})
		got, err := tree.Pillar(t.Context(), pillar.Request{Minion: "web1"})
		if err == nil {
			answered++
		}
		if err == nil && !slices.Equal(got.Get("x"), want) || err != nil && !strings.Contains(err.Error(), "in opts is not supported") {
			t.Errorf("%s: got %s, %v; Salt has %s", key, got, err, want)
		}
	}
	if answered < 20 {
		t.Errorf("only %d options are answered", answered)
	}
}
