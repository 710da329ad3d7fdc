package pillar_test

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/saltwire/saltwire/internal/filestat"
	"github.com/saltwire/saltwire/master/pillar"
	"github.com/saltwire/saltwire/payload"
)

type files map[string]string

// write saves the files, and returns the path of one.
func (f files) write(t testing.TB, dir string) (path string) {
	t.Helper()
	for name, text := range f {
		path = filepath.Join(dir, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(text), 0o644)); err != nil {
			t.Fatal(err)
		}
	}
	return path
}

// tree has no Salt. Unless the files have their own, its top file gives "a" to every minion.
func (f files) tree(t testing.TB, config pillar.Config) (*pillar.Tree, string) {
	t.Helper()
	dir := t.TempDir()
	files{"top.sls": "base: {'*': [a]}"}.write(t, dir)
	f.write(t, dir)
	config.Python = filepath.Join(dir, "no-python")
	config.Roots = []pillar.Root{{Env: "base", Dirs: []string{dir}}, {Env: "__env__", Dirs: []string{dir + "/envs/__env__"}}}
	tree, err := pillar.NewTree(config)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = tree.Close() })
	return tree, dir
}

func compile(t testing.TB, source pillar.Source, r pillar.Request) string {
	r.Minion = "web1"
	got, err := source.Pillar(t.Context(), r)
	if err != nil {
		return "error: " + err.Error()
	}
	return got.String()
}

func utf16Of(text string) string {
	wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
	return wide
}

func TestAMarkOrUTF16HidesNoRenderer(t *testing.T) {
	for _, text := range []string{"\ufeff#!py\nx: 1", utf16Of("#!py\nx: 1")} {
		tree, _ := files{"a.sls": text}.tree(t, pillar.Config{})
		if got := compile(t, tree, pillar.Request{}); !strings.Contains(got, "needs Salt's compiler") {
			t.Errorf("%q: %s", text, got)
		}
	}
}

func TestPlainTrees(t *testing.T) {
	const two = "base: {'*': [a, b]}"
	for _, test := range []struct {
		name    string
		files   files
		options payload.Map
		want    string
	}{
		{"as saved on Windows", files{"a.sls": "\ufeffx: |\r\n  y\r\n\r\n5: 0644\r\n"}, nil, `{"x":"y\n","5":644}`},
		{"marks", files{"top.sls": "\ufeffbase:\r\n  '*': [a]\r\n", "a.sls": "\ufeffinclude: [b]", "b.sls": "\ufeffx: é"}, nil, `{"x":"é"}`},
		{"UTF-16", files{"top.sls": utf16Of("base:\r\n  '*': [a]\r\n"), "a.sls": utf16Of("x: é\r\n")}, nil, `{"x":"é"}`},
		{"blank", files{"a.sls": "\t\n"}, nil, `{}`},
		{"maps merge", files{"top.sls": two, "a.sls": "m: {x: 1, l: [1]}", "b/init.sls": "m: {l: [2], z: 3}"}, nil, `{"m":{"x":1,"l":[2],"z":3}}`},
		{"lists join", files{"top.sls": two, "a.sls": "l: [1, 2]", "b.sls": "l: [2.0, 3]"}, payload.Map{{Key: "pillar_merge_lists", Value: true}}, `{"l":[1,2,3]}`},
		{"overwrite", files{"top.sls": two, "a.sls": "m: {x: 1}", "b.sls": "m: {z: 3}"}, payload.Map{{Key: "pillar_source_merging_strategy", Value: "overwrite"}}, `{"m":{"z":3}}`},
		{"aliases share merges", files{"top.sls": two, "a.sls": "m: &m {x: 1}\no: *m", "b.sls": "m: {z: 3}"}, nil, `{"m":{"x":1,"z":3},"o":{"x":1,"z":3}}`},
		{"includes", files{"a/init.sls": "include: [.b, {c: {key: 'k:j'} }]\nx: a", "a/b.sls": "include: [a]\nx: b\nz: b", "c.sls": "v: 1"}, nil, `{"x":"a","z":"b","k":{"j":{"v":1}}}`},
		{"order and globs", files{"top.sls": "base: {'*': [{order: 1}, 'a*'], web1: [b], db1: [c]}", "ab.sls": "x: ab", "b.sls": "x: b", "c.sls": "{{ other }}"}, nil, `{"x":"ab"}`},
		{"ignored folders", files{"top.sls": "base: {'*': ['u.*', u.old.named]}", "u/old.sls": "a: 1", "u/old/b.sls": "b: 1", "u/old/named.sls": "c: 1", "u/bak1/d.sls": "d: 1"},
			payload.Map{{Key: "file_ignore_glob", Value: []string{"old"}}, {Key: "file_ignore_regex", Value: `k\d$`}}, `{"a":1,"c":1}`},
		{"a leading dot", files{"top.sls": "base: {'*': [.a]}", "a.sls": "x: 1"}, nil, `{"x":1}`},
		{"optional file", files{"top.sls": "base: {'*': [{ignore_missing: true}, a]}"}, nil, `{}`},
	} {
		tree, _ := test.files.tree(t, pillar.Config{Options: test.options})
		if got := compile(t, tree, pillar.Request{}); got != test.want {
			t.Errorf("%s: got %s", test.name, got)
		}
	}
}

func TestBrokenTreeNeverLooksWhole(t *testing.T) {
	for i, f := range []files{
		{}, {"a.sls": "hidden: 1\nhidden: 2"}, {"a.sls": "- list"}, {"a.sls": "include: [gone]"}, {"a.sls": "include: b"}, {"a.sls": "x: \xff"},
		{"top.sls": "base: ["}, {"top.sls": "base: {'*': a}"}, {"top.sls": "include: [gone]"}, {"top.sls": "dev: {'*': [a]}"}, {"top.sls": "base: {'*': [1]}"},
	} {
		var log strings.Builder
		tree, _ := f.tree(t, pillar.Config{Logger: slog.New(slog.NewTextHandler(&log, nil))})
		got := compile(t, tree, pillar.Request{Override: new(payload.Builder).Raw("_errors", payload.List()).Build()})
		if !strings.Contains(got, `"_errors":["`) || strings.Contains(got, "hidden") || log.Len() == 0 {
			t.Errorf("tree %d gave %s and logged %q", i, got, &log)
		}
	}
}

func TestWhatNeedsSaltIsNamedWithoutIt(t *testing.T) {
	for want, f := range map[string]files{
		`a.sls:2: the function salt["mine.get"]`: {"a.sls": "x: 1\n# {{ salt['mine.get']('*', 'ip') | default }}"}, `b.sls: the renderer "py"`: {"a.sls": "include: [b]", "b.sls": "#!py\n"},
		"top.sls:1: the option cachedir": {"top.sls": "{{ opts.cachedir }}"}, "R@cluster": {"top.sls": "base: {R@cluster: [a]}"}, "tag !!set": {"a.sls": "x: !!set {a}"},
		"a.sls: an include with the default 'grains'": {"a.sls": "include: [{b: {defaults: {grains: 1} } }]"},
	} {
		tree, _ := f.tree(t, pillar.Config{})
		if got := compile(t, tree, pillar.Request{}); !strings.Contains(got, want) || !strings.Contains(got, "salt_python") {
			t.Errorf("want an error with %q, got %s", want, got)
		}
	}
	tree, _ := files{"a.sls": "x: 1"}.tree(t, pillar.Config{Options: payload.Map{{Key: "ext_pillar", Value: []string{"x"}}}})
	if got := compile(t, tree, pillar.Request{}); !strings.Contains(got, "option ext_pillar") {
		t.Errorf("got %s", got)
	}
}

func TestMinionCannotChooseItsIDOrAFolder(t *testing.T) {
	tree, _ := files{"top.sls": "base: {'G@id:db1': [a]}", "a.sls": "secret: 1", "envs/dev/top.sls": "dev: {'*': [d]}", "envs/dev/d.sls": "x: 1"}.tree(t, pillar.Config{})
	if got := compile(t, tree, pillar.Request{Grains: new(payload.Builder).Text("id", "db1").Build(), SaltEnv: "dev"}); got != `{"x":1}` {
		t.Errorf("got %s", got)
	}
	for _, env := range []string{"..", "dev/../..", "-x", "a b", "$(id)"} {
		for _, r := range []pillar.Request{{SaltEnv: env}, {PillarEnv: env}} {
			if got := compile(t, tree, r); !strings.Contains(got, "plain name") {
				t.Errorf("%q gave %s", env, got)
			}
		}
	}
}

func TestKeptFilesFollowChangesAndNotRequests(t *testing.T) {
	tree, dir := files{"top.sls": "base: {'*': ['a*']}"}.tree(t, pillar.Config{})
	for _, step := range [][3]string{{"a.sls", "m: {x: 1}", `{"m":{"x":1}}`}, {"a.sls", "m: {x: 2}", `{"m":{"x":2}}`}, {"a/b.sls", "m: {z: 3}", `{"m":{"x":2,"z":3}}`}} {
		info, _ := os.Stat(files{step[0]: step[1]}.write(t, dir))
		for !filestat.StampOf(info).Settled() {
			time.Sleep(10 * time.Millisecond)
		}
		var group sync.WaitGroup
		for range 4 {
			group.Go(func() {
				override, _ := payload.FromJSON([]byte(`{"m": {"private": 1}}`))
				compile(t, tree, pillar.Request{Override: override})
				if got := compile(t, tree, pillar.Request{}); got != step[2] {
					t.Errorf("got %s, want %s", got, step[2])
				}
			})
		}
		group.Wait()
	}
}

func TestFuncMustGiveAMap(t *testing.T) {
	for want, value := range map[string]any{"{}": nil, "error: a pillar is a map or a struct, not int": 1} {
		if got := compile(t, pillar.Func(func(context.Context, pillar.Request) (any, error) { return value, nil }), pillar.Request{}); got != want {
			t.Errorf("got %s", got)
		}
	}
}

func FuzzTree(f *testing.F) {
	f.Add("base: {'*': [a, b, {order: 1}]}\ninclude: [b]", "include: [.b, {'*': {key: 'x:y'} }]\nm: &m {l: [1]}\no: *m", "m: {l: [{a: 1}]}", []byte("\x81\xa1m\x81\x90\x01"))
	tree, dir := files{}.tree(f, pillar.Config{Options: payload.Map{{Key: "pillar_merge_lists", Value: true}}})
	f.Fuzz(func(t *testing.T, top, a, b string, override []byte) {
		files{"top.sls": top, "a.sls": a, "b.sls": b}.write(t, dir)
		raw, _ := payload.Parse(override)
		if got, err := tree.Pillar(t.Context(), pillar.Request{Minion: "web1", Override: raw}); err == nil {
			if _, err := payload.Parse(got); errors.Is(err, payload.ErrMalformed) || got.Kind() != payload.KindMap {
				t.Errorf("got %x: %v", []byte(got), err)
			}
		}
	})
}
