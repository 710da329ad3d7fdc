//go:build salt

package interop

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/saltwire/saltwire/internal/lab/saltlab"
	"github.com/saltwire/saltwire/internal/saltconfig"
	"github.com/saltwire/saltwire/internal/saltconfig/services"
	"github.com/saltwire/saltwire/master/pillar"
	"github.com/saltwire/saltwire/payload"
)

func (d dice) pillarMap(depth int) string {
	var pairs []string
	for _, i := range d.Perm(4)[:1+d.IntN(3)] {
		value := d.of("1", "yes", "text", "0644", "~", "[1, a]", "[true, b, b]", "[{x: 1, y: 2}]", "[{y: 2, x: 1}, a]", "{}", "*shared")
		if depth > 0 && d.oneIn(2) {
			value = d.pillarMap(depth - 1)
		}
		pairs = append(pairs, []string{"a", "b", "c", "5"}[i]+": "+value)
	}
	return "{ " + strings.Join(pairs, ", ") + " }"
}

func (d dice) pillarFile(template string) string {
	if d.oneIn(60) {
		return d.of("", "# nothing\n", "- a list\n", "a: 1\na: 2\n", "a: [\n", "include: one\n")
	}
	text := d.of("s", "t") + ": &shared {p: " + d.of("1", "[2]", "{q: 3}") + "}\n" + d.of("a", "b") + ": " + d.pillarMap(2) + "\n" + template
	if d.oneIn(2) {
		text += "include:\n  - " + strings.Join(d.some(2, func() string {
			return d.of("one", "two", "app", "app.db", "app.*", "app/db", "{two: {key: 'a:b'}}", "{app.db: {key: c, defaults: {v: 1} } }", d.of("one", "two", "app.one", "*.db", ".one", d.of("one", ".db", "gone")))
		}), "\n  - ") + "\n"
	}
	text += d.of("", "", "note: |\n  no final break", "note: |+\n  kept\n\n")
	return d.of("", "", "\ufeff") + strings.ReplaceAll(text, "\n", d.of("\n", "\n", "\r\n"))
}

func (d dice) topSection(env string) string {
	text := env + ":\n"
	for _, i := range d.Perm(6)[:2+d.IntN(3)] {
		text += "  " + []string{"'*':", "'web*':", "'os:Debian':\n    - match: grain", "'G@os:RedHat or db1':", d.of("group", "group", "undefined") + ":\n    - match: nodegroup", "'N@group and not I@a:*':"}[i] + "\n"
		text += "    - " + strings.Join(d.some(3, func() string { return d.of("one", "two", "app", "app.db", "'app.*'", "'*o*e'", "'*.db'") }), "\n    - ") + "\n"
		text += d.of("", "", "    - order: 1\n", "    - order: -1\n", "    - ignore_missing: true\n    - absent\n")
	}
	return text
}

// pillarCase is a master's folder and the load of a request.
type pillarCase struct {
	Dir  string      `json:"dir"`
	ID   string      `json:"id"`
	Load payload.Raw `json:"load"`
}

func (d dice) pillarCase(t *testing.T, release, python, template string) pillarCase {
	ignore := d.of("", "", "file_ignore_glob: [old]\n", "file_ignore_glob: '*d*'\n", "file_ignore_regex: ['^o', /app]\n")
	if release == saltlab.V3006 {
		ignore = "" // which that release means to apply to pillar, and does not
	}
	dir := t.TempDir()
	files := map[string]string{
		"base/top.sls":  d.topSection("base") + d.of("", d.topSection("dev")) + d.of("", "", "include: [more]\n"),
		"base/more.sls": "base: {'*': [two]}\n", "dev/top.sls": d.topSection(d.of("dev", "dev", "base")),
		"team/prod/top.sls": "team/prod: {'*': [own]}\n", "team/prod/own.sls": "team: prod\n",
		"master": fmt.Sprintf("id: m\nroot_dir: %[1]s\npillar_roots:\n  %[2]s: [%[1]s/%[2]s]\n  base: [%[1]s/first, %[1]s/base]\n", dir, d.of("dev", "dev", "__env__")) +
			"nodegroups: {group: 'L@web1,db1'}\nsaltwire: {salt_python: " + python + "}\n" + d.of("", "pillar_merge_lists: True\n") +
			d.of("", "", "pillar_includes_override_sls: True\n") + d.of("", "", "env_order: [dev]\n") + ignore +
			"pillar_source_merging_strategy: " + d.of("smart", "smart", "recurse", "overwrite", "none") + "\n",
	}
	for _, name := range []string{"one.sls", "two.sls", "app/init.sls", "app/db.sls", "app/one.sls", "app/old/db.sls"} {
		files["base/"+name], files[d.of("dev/", "dev/", "dev/", "first/")+name] = d.pillarFile(template), d.pillarFile(template)
		files["dev/"+name] = d.pillarFile(template)
	}
	saltlab.WriteFiles(t, dir, files)
	load, err := payload.FromJSON(fmt.Appendf(nil, `{"grains": {"id": "forged", "os": %q}, "saltenv": %s, "pillarenv": %s, "pillar_override": %s}`,
		d.of("Debian", "RedHat"), d.of("null", "null", `"dev"`, `"team/prod"`), d.of("null", "null", "null", `"dev"`, `"base"`), d.of("{}", "{}", `{"a": {"b": [9], "z": 1}, "o": 2}`)))
	if err != nil {
		t.Fatal(err)
	}
	return pillarCase{dir, d.of("web1", "web2", "db1"), load}
}

func openPillar(t testing.TB, dir string) *pillar.Tree {
	t.Helper()
	c, err := saltconfig.Load(dir, saltconfig.Master)
	if err != nil {
		t.Fatal(err)
	}
	tree, err := pillar.NewTree(services.Pillar(c))
	if err != nil || c.Err() != nil {
		t.Fatal(err, c.Err())
	}
	t.Cleanup(func() { _ = tree.Close() })
	return tree
}

func comparePillars(t *testing.T, release string, cases []pillarCase) {
	const script = `
import salt.config, salt.pillar
def answer(q):
    load, opts = q["load"], salt.config.master_config(q["dir"] + "/master")
    try:
        return salt.pillar.Pillar(opts, dict(load["grains"], id=q["id"]), q["id"], load["saltenv"],
            pillar_override=load["pillar_override"], pillarenv=load["pillarenv"]).compile_pillar()
    except RecursionError:
        return "endless"
`
	whole := 0
	for i, want := range askSalt(t, release, script, cases) {
		if want.Kind() == payload.KindText {
			continue // under the strategy overwrite, Salt can put a file that includes itself inside itself
		}
		saltFails := want == nil || want.Get("_errors") != nil
		if !saltFails {
			whole++
		}
		q := cases[i]
		tree := openPillar(t, q.Dir)
		got, err := tree.Pillar(t.Context(), pillar.ParseRequest(q.ID, q.Load))
		_ = tree.Close()
		// Salt repeats errors, and goes on after some where we do not.
		if bothFail := got.Get("_errors") != nil && saltFails; err != nil || !bothFail && !slices.Equal(got, want) {
			t.Errorf("case %d, %s with %s: %v\n got %s\nSalt %s", i, q.ID, q.Load, err, got, want)
		}
	}
	if t.Logf("%d of %d pillars have no errors", whole, len(cases)); whole*3 < len(cases) {
		t.Error("too few pillars were compared in full")
	}
}

func TestPlainPillarEqualsSalts(t *testing.T) {
	t.Parallel()
	for _, release := range []string{saltlab.V3006, saltlab.Latest} {
		comparePillars(t, release, generate(60, func(d dice) pillarCase { return d.pillarCase(t, release, "/no/python", "") }))
	}
}
