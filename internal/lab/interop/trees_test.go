//go:build salt

package interop

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/saltwire/saltwire/internal/lab/saltlab"
	"github.com/saltwire/saltwire/internal/py"
	"github.com/saltwire/saltwire/internal/sls"
	"github.com/saltwire/saltwire/master/pillar"
	"github.com/saltwire/saltwire/payload"
)

var treesDir = flag.String("trees", "", "a folder with checkouts of pillar trees, state trees and formulas, to compare with Salt")

// harmlessSalt lets templates from elsewhere only compute.
const harmlessSalt = `
import atexit, copy, io, re, shutil, socket, tempfile, salt.config, salt.loader.lazy, salt.pillar, salt.template
root = tempfile.mkdtemp()
atexit.register(shutil.rmtree, root)
def forbid(*args, **kwargs):
    raise OSError("not in this test")
socket.socket.connect = socket.socket.sendto = socket.getaddrinfo = socket.gethostbyname = forbid
allowed = {
    "module": r"(defaults|hashutil|log|match)\..*|(pillar|grains|config|environ)\.(get|item|raw|keys|ls|option|has_value|equals|filter_by|file_exists)|grains\.items"
        r"|slsutil\.(update|merge.*|.*serialize|boolstr|banner|renderer)|file\.(join|.*name|normpath|.*_exists)|network\.ip_in_subnet",
    "render": r"(jinja|yaml|json|gpg)\.render",
}
load = salt.loader.lazy.LazyLoader.__getitem__
def load_if_allowed(self, name):
    if name == "cp.get_url":  # for slsutil.renderer
        return lambda path, **kwargs: path if path.startswith("/") else forbid()
    return load(self, name) if re.fullmatch(allowed.get(self.tag, ".*"), name) else forbid()
salt.loader.lazy.LazyLoader.__getitem__ = load_if_allowed
def compiler_for(case):
    opts = salt.config.apply_master_config(dict(id="m", root_dir=root, gpg_keydir="/none", gpg_decrypt_must_succeed=False, pillar_roots={"base": case["roots"]}))
    return salt.pillar.Pillar(opts, copy.deepcopy(case["grains"]), case["grains"]["id"], None)
`

// withoutKeys leaves encrypted messages as they are.
var withoutKeys = payload.Map{{Key: "gpg_keydir", Value: "/none"}, {Key: "gpg_decrypt_must_succeed", Value: false}}

// treeCase is one file of a tree, or without a path its whole pillar.
type treeCase struct {
	Roots  []string    `json:"roots"`
	Path   string      `json:"path"`
	SLS    string      `json:"sls"`
	Grains payload.Raw `json:"grains"`
	Pillar payload.Raw `json:"pillar"`
}

const renderFileInSalt = harmlessSalt + `
compilers = {}
def answer(case):
    if not case["path"]:
        return compiler_for(case).compile_pillar()
    key = case["roots"][0]
    if key not in compilers or repr(compilers[key].opts["grains"]) != repr(case["grains"]):
        compilers.clear()
        compilers[key] = compiler_for(case)
    c = compilers[key]
    c.functions.pack["__grains__"] = copy.deepcopy(case["grains"])
    c.pillar_data.clear()
    c.pillar_data.update(case["pillar"])
    if case["sls"]:
        return salt.template.compile_template(case["path"], c.rend, "jinja|yaml", [], [], "base", case["sls"], _pillar_rend=True)
    with open(case["path"], encoding="utf-8", newline="") as file:
        return c.rend["jinja"](io.StringIO(file.read()), "base", "", _pillar_rend=True).getvalue()
`

func treeGrains(id string, redHat bool) payload.Raw {
	system := `"os": "Debian", "os_family": "Debian", "oscodename": "bookworm", "osrelease": "12", "osmajorrelease": 12, "osfinger": "Debian-12", "osarch": "amd64"`
	if redHat {
		system = `"os": "CentOS", "os_family": "RedHat", "oscodename": "Core", "osrelease": "7.9", "osmajorrelease": 7, "osfinger": "CentOS Linux-7", "osarch": "x86_64"`
	}
	grains, _ := payload.FromJSON(fmt.Appendf(nil, `{"id": %[1]q, "fqdn": %[1]q, "host": "web1", "nodename": "web1", "domain": "example.org", %[2]s,
		"kernel": "Linux", "kernelrelease": "6.1.0", "cpuarch": "x86_64", "num_cpus": 4, "mem_total": 8000, "virtual": "kvm", "init": "systemd",
		"osrelease_info": [12, 0], "saltversion": "3008.7", "saltversioninfo": [3008, 7], "pythonversion": [3, 11, 7, "final", 0], "roles": ["web"],
		"ipv4": ["10.0.0.5"], "ipv6": [], "fqdn_ip4": ["10.0.0.5"], "ip_interfaces": {"eth0": ["10.0.0.5"]}, "ip4_interfaces": {"eth0": ["10.0.0.5"]}}`, id, system))
	return grains
}

type rootFiles struct {
	*sls.Renderer
	roots []string
}

func (f rootFiles) Open(_ context.Context, _, name string) (*sls.File, error) {
	for _, root := range f.roots {
		if text, err := os.ReadFile(filepath.Join(root, name)); err == nil {
			return f.File(filepath.Join(root, name), string(text)), nil
		}
	}
	return nil, nil
}

func (c treeCase) render(ctx context.Context, opts payload.Raw) (got payload.Raw, err error) {
	if c.Path == "" {
		tree, _ := pillar.NewTree(pillar.Config{Roots: []pillar.Root{{Env: "base", Dirs: c.Roots}}, Python: "/no/python", Options: withoutKeys})
		defer tree.Close()
		id, _ := c.Grains.Get("id").Text()
		got, err = tree.Pillar(ctx, pillar.Request{Minion: id, Grains: c.Grains})
		for reason := range tree.Stats().Reasons {
			return nil, py.Decline("%s", strings.TrimSuffix(reason, " is not supported"))
		}
		if got.Get("_errors") != nil {
			err = py.Raise("", "%s", got.Get("_errors")) // and the rest counts too, as a tree may lack only its private files
		}
		return got, err
	}
	options, _ := payload.Marshal(withoutKeys)
	r := sls.New(options, nil)
	id, _ := c.Grains.Get("id").Text()
	session := r.NewSession(sls.Minion{
		ID: id, Grains: c.Grains, Pillar: c.Pillar, MakingPillar: true, Files: rootFiles{r, c.Roots},
		Opts: func(name string) (py.Value, bool, error) {
			return py.FromRaw(opts.Get(name)), opts.Get(name) != nil, nil
		},
	})
	text, _ := os.ReadFile(c.Path)
	var data py.Value
	if file := r.File(c.Path, string(text)); c.SLS != "" {
		data, err = session.Render(ctx, file, sls.Target{Env: "base", SLS: c.SLS})
	} else {
		data, err = session.Template(ctx, file, "base", py.NewDict("sls", ""))
	}
	if err == nil {
		err = py.Try(func() { got = py.ToRaw(data) })
	}
	return got, err
}

// checkout is what a folder has of Salt's.
type checkout struct {
	roots, templates []string
	ownModules       []string
}

func readCheckout(t testing.TB, dir string) (c checkout) {
	c.roots = []string{dir}
	err := filepath.WalkDir(dir, func(file string, entry fs.DirEntry, err error) error {
		if err != nil || entry.Name() == ".git" || entry.Name() == ".github" {
			return cmp.Or(err, fs.SkipDir)
		}
		parent, ext := filepath.Dir(file), filepath.Ext(file)
		switch text, _ := os.ReadFile(file); {
		case entry.Name() == "top.sls":
			c.roots = append(c.roots, parent)
		case entry.IsDir() && parent == dir && slices.Contains([]string{"salt", "states", "pillar"}, entry.Name()) && !strings.HasSuffix(dir, "-formula"):
			c.roots = append(c.roots, file)
		case ext == ".py" && strings.HasSuffix(parent, "modules"):
			c.ownModules = append(c.ownModules, strings.TrimSuffix(entry.Name(), ext))
		case !entry.Type().IsRegular() || !utf8.Valid(text):
		case ext == ".sls", entry.Name() == "pillar.example", ext == ".jinja", ext == ".j2", ext == ".jinja2",
			!slices.Contains([]string{".md", ".rst", ".py", ".html", ".yml"}, ext) && jinjaTag.Match(text):
			c.templates = append(c.templates, file)
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	slices.SortFunc(c.roots, func(a, b string) int { return cmp.Or(len(b)-len(a), cmp.Compare(a, b)) })
	c.roots = slices.Compact(c.roots)
	return c
}

var (
	jinjaTag     = regexp.MustCompile(`\{%-? *(if|for|set|from|import)\b`)
	digit        = regexp.MustCompile(`\d`)
	minionInTop  = regexp.MustCompile(`(?m)^ +['"]?([\w*][\w*.-]*)['"]?:`)
	lackedModule = regexp.MustCompile(`salt(?:\["|\.)(\w+)`)
)

// cases has one for each file. All see one pillar, of all the pillar files that render, so that most of their code is reached.
func (c checkout) cases(ctx context.Context, opts, grains payload.Raw) (cases []treeCase) {
	all := new(py.Dict)
	for _, file := range c.templates {
		root := c.roots[slices.IndexFunc(c.roots, func(root string) bool { return strings.HasPrefix(file, root+"/") })]
		one := treeCase{Roots: append([]string{root}, c.roots...), Path: file, Grains: grains}
		if name, ok := strings.CutSuffix(file[len(root)+1:], ".sls"); ok || path.Base(file) == "pillar.example" {
			one.SLS = strings.ReplaceAll(strings.TrimSuffix(name, "/init"), "/", ".")
		}
		if cases = append(cases, one); one.SLS != "" && strings.Contains(file[len(c.roots[len(c.roots)-1]):], "/pillar") {
			data, _ := one.render(ctx, opts)
			all.Merge(py.DictFromRaw(data), false)
		}
	}
	data := py.ToRaw(all)
	for i := range cases {
		cases[i].Pillar = data
	}
	return cases
}

// pillars has a case for each minion that a pillar's top file hints at, up to 30.
func (c checkout) pillars() (cases []treeCase) {
	for _, root := range c.roots {
		top, _ := os.ReadFile(root + "/top.sls")
		if !strings.Contains(root[len(c.roots[len(c.roots)-1]):], "pillar") {
			continue
		}
		roots := []string{root}
		if base := filepath.Join(filepath.Dir(root), "base"); strings.HasSuffix(filepath.Dir(root), "pillar") {
			roots = append(roots, base)
		}
		for i, m := range minionInTop.FindAllSubmatch(top, 30) {
			cases = append(cases, treeCase{Roots: roots, Grains: treeGrains(strings.ReplaceAll(string(m[1]), "*", "web1"), i%2 == 1)})
		}
	}
	return cases
}

// TestPublicTrees is run by hand, as the trees are not ours to keep.
func TestPublicTrees(t *testing.T) {
	entries, err := os.ReadDir(*treesDir)
	if *treesDir == "" {
		t.Skip("needs -trees")
	} else if err != nil {
		t.Fatal(err)
	}
	opts := askSalt(t, saltlab.Latest, harmlessSalt+"answer = lambda case: dict(compiler_for(case).opts, __cli='salt-minion')\n", []treeCase{{Roots: []string{"/none"}, Grains: treeGrains("m", false)}})[0]
	for _, entry := range entries {
		t.Run(entry.Name(), func(t *testing.T) {
			if !entry.IsDir() {
				compareCases(t, filepath.Join(*treesDir, entry.Name()))
				return
			}
			c := readCheckout(t, filepath.Join(*treesDir, entry.Name()))
			compareTree(t, "files for Debian", c, opts, c.cases(t.Context(), opts, treeGrains("web1.example.org", false)))
			if strings.HasSuffix(entry.Name(), "-formula") {
				compareTree(t, "files for CentOS", c, opts, c.cases(t.Context(), opts, treeGrains("web1.example.org", true)))
			}
			compareTree(t, "whole pillars", c, opts, c.pillars())
		})
	}
}

// compareCases takes a file with a list of templateCase in JSON.
func compareCases(t *testing.T, file string) {
	var cases []templateCase
	text, err := os.ReadFile(file)
	if err = cmp.Or(err, json.Unmarshal(text, &cases)); err != nil {
		t.Fatal(err)
	}
	var n outcomes
	for i, want := range askSalt(t, saltlab.Latest, renderInSalt, cases) {
		got, err := cases[i].render(t.Context())
		if !n.judge(payload.Text(got), err, want) {
			t.Errorf("%q\n got %q, %v\nSalt %s", cases[i].Text, got, err, want)
		} else if sls.Unsupported(err) {
			t.Logf("%v (Salt renders it: %v)", err, want != nil)
		}
	}
	t.Logf("of %d templates %d give Salt's text and %d fail in both; %d are declined, of which Salt renders %d", len(cases), n.same, n.refused, n.declined, n.declinedOfGood)
}

func withoutErrors(pillar payload.Raw) payload.Raw {
	return new(payload.Builder).Copy(pillar, "_errors").Build()
}

func compareTree(t *testing.T, what string, c checkout, opts payload.Raw, cases []treeCase) {
	var n outcomes
	own, reasons := 0, map[string]int{}
	for batch := range slices.Chunk(cases, 40) {
		// One case that succeeds shows that Salt works.
		answers := askSalt(t, saltlab.Latest, renderFileInSalt, append(batch, treeCase{Roots: []string{"/none"}, Grains: treeGrains("m", false)}))
		for i, one := range batch {
			got, err := one.render(t.Context(), opts)
			want := answers[i]
			if one.Path == "" && want.Get("_errors") != nil {
				if rest := withoutErrors(want); sls.Refused(err) && !slices.Equal(withoutErrors(got), rest) {
					t.Errorf("%s for %s\n got %.300s\nSalt %.300s", one.Roots[0], one.Grains.Get("id"), got, rest)
				}
				want = nil
			}
			if text, _ := os.ReadFile(one.Path); bytes.Contains(text, []byte("strftime")) && err == nil && want != nil {
				got, want = digit.ReplaceAll(got, nil), digit.ReplaceAll(want, nil) // the clock goes on
			}
			reason := fmt.Sprint(err)
			if m := lackedModule.FindStringSubmatch(reason); sls.Unsupported(err) &&
				(m != nil && slices.Contains(c.ownModules, m[1]) || strings.Contains(reason, `renderer "py`)) {
				own++
			} else if !n.judge(got, err, want) {
				t.Errorf("%s for %s\n got %.300s, %v\nSalt %.300s", cmp.Or(one.Path, one.Roots[0]), one.Grains.Get("id"), got, err, want)
			} else if sls.Unsupported(err) {
				reasons[reason[strings.Index(reason, ": ")+2:]]++
			}
		}
	}
	if len(cases) > 0 {
		t.Logf("%s: %d, of which %d call the site's own code, %d give Salt's result, %d fail in both and %d are declined", what, len(cases), own, n.same, n.refused, n.declined)
	}
	for _, reason := range slices.Sorted(maps.Keys(reasons)) {
		t.Logf("  %d times: %s", reasons[reason], reason)
	}
}
