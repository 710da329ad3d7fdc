package fileserver_test

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/saltwire/saltwire/channel/message"
	"github.com/saltwire/saltwire/internal/filestat"
	"github.com/saltwire/saltwire/internal/lab/bubble"
	"github.com/saltwire/saltwire/master/fileserver"
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// folder makes files that hold their own names, and links written as "name -> target".
func folder(t testing.TB, entries ...string) string {
	dir := t.TempDir()
	for _, entry := range entries {
		name, to, isLink := strings.Cut(entry, " -> ")
		path := filepath.Join(dir, name)
		check(t, os.MkdirAll(filepath.Dir(path), 0o755))
		if isLink {
			check(t, os.Symlink(strings.Replace(to, "$DIR", dir, 1), path))
		} else {
			check(t, os.WriteFile(path, []byte(name), 0o644))
		}
	}
	return dir
}

func serve(t testing.TB, config fileserver.Config, env string, dirs ...string) *fileserver.Tree {
	config.Envs = map[string][]fileserver.Root{}
	for _, dir := range dirs {
		config.Envs[env] = append(config.Envs[env], fileserver.Root{Dir: dir})
	}
	tree, err := fileserver.NewTree(config)
	check(t, err)
	return tree
}

// read returns a file's content in chunks of 5 bytes, or "missing".
func read(t testing.TB, source fileserver.Source, env, name string) string {
	t.Helper()
	var content []byte
	for {
		more, _, err := source.AppendChunk(t.Context(), content, env, name, int64(len(content)), 5)
		if errors.Is(err, fs.ErrNotExist) {
			return "missing"
		}
		if check(t, err); len(more) == len(content) {
			return string(content)
		}
		content = more
	}
}

func list(t testing.TB, source fileserver.Source) *fileserver.Listing {
	t.Helper()
	l, err := source.List(t.Context(), "base")
	check(t, err)
	return l
}

// settle waits until caches may keep what they read from a path.
func settle(t testing.TB, path string) {
	info, err := os.Stat(path)
	for check(t, err); !filestat.StampOf(info).Settled(); {
		time.Sleep(10 * time.Millisecond)
	}
}

func linkedFolder(t testing.TB) string {
	return folder(t, "secret", "root-sibling/secret", "root/a/file", "root/in -> a/file", "root/dir -> a", "root/a/loop -> ..", "root/self -> self",
		"root/out -> ../secret", "root/absolute -> $DIR/secret", "root/outdir -> ../root-sibling", "root/a/round -> ../dir/loop/../secret")
}

func TestNothingOutsideTheRootsIsServed(t *testing.T) {
	dir := linkedFolder(t)
	var log strings.Builder
	config := fileserver.Config{Logger: slog.New(slog.NewTextHandler(&log, nil))}
	for _, tree := range []*fileserver.Tree{serve(t, config, "base", dir+"/root"), fileserver.FS(os.DirFS(dir + "/root"))} {
		for _, name := range []string{
			"out", "absolute", "outdir/secret", "a/round", "../secret", "a/../../secret", "..", dir + "/secret", "self", "a", "", "in/x", "a\x00", strings.Repeat("x", 300),
		} {
			if got := read(t, tree, "base", name); got != "missing" {
				t.Errorf("%q gave %q", name, got)
			}
		}
		if got := read(t, tree, "base", "in") + read(t, tree, "base", "dir/loop/a//file"); got != "root/a/fileroot/a/file" {
			t.Errorf("links within the root gave %q", got)
		}
		if got := fmt.Sprint(list(t, tree).Files); got != "[a/file dir/file in self]" {
			t.Errorf("the files are %s", got)
		}
	}
	if !strings.Contains(log.String(), "link_targets") {
		t.Errorf("the log should name the remedy: %s", &log)
	}
}

func TestLinksMayLeadToOtherRootsAndNamedFolders(t *testing.T) {
	dir := linkedFolder(t)
	sibling := dir + "/root-sibling"
	for _, tree := range []*fileserver.Tree{
		serve(t, fileserver.Config{}, "base", dir+"/root", sibling), serve(t, fileserver.Config{LinkTargets: []string{sibling}}, "base", dir+"/root"),
	} {
		if got := read(t, tree, "base", "outdir/secret") + " " + read(t, tree, "base", "out"); got != "root-sibling/secret missing" {
			t.Errorf("got %q", got)
		}
	}
}

func TestEnvironmentNamesStayInTheirPlace(t *testing.T) {
	tree := serve(t, fileserver.Config{}, "__env__", folder(t, "file", "envs/file", "envs/dev/file", "envs/dev/sub/file")+"/envs/__env__")
	for env, want := range map[string]string{"dev": "envs/dev/file", "..": "missing", ".": "missing", "": "missing", "dev/sub": "envs/dev/sub/file", "dev/..": "missing", "dev//sub": "missing"} {
		if got := read(t, tree, env, "file"); got != want {
			t.Errorf("%q gave %q", env, got)
		}
	}
}

func TestANameWithASlashDoesNotReachAroundAnEnvironment(t *testing.T) {
	dir := folder(t, "team/prod/salt/file", "dev/salt/file", "dev/pillar/salt/file", "envs/dev/file", "private/file", "envs/dev/out -> ../../private")
	for _, test := range [][3]string{
		{"/__env__/salt", "team/prod", "team/prod/salt/file"}, {"/__env__/salt", "dev/pillar", "missing"},
		{"/envs/__env__", "dev/out", "missing"}, {"/private", "any name", "private/file"},
	} {
		if got := read(t, serve(t, fileserver.Config{}, "__env__", dir+test[0]), test[1], "file"); got != test[2] {
			t.Errorf("%q in %s gave %q", test[1], test[0], got)
		}
	}
}

func TestChangesAreNoticedAtOnce(t *testing.T) {
	dir := folder(t, "v1/a/file", "v2/other", "current -> v1")
	tree := serve(t, fileserver.Config{}, "base", dir+"/current")
	settle(t, dir)
	if first := list(t, tree); first != list(t, tree) {
		t.Error("an unchanged list was made again")
	}
	for _, content := range []string{"one", "two"} {
		check(t, os.WriteFile(dir+"/v1/a/new", []byte(content), 0o644))
		settle(t, dir+"/v1/a/new")
		hash, err := tree.Hash(t.Context(), "base", "a/new")
		if want := fmt.Sprintf("%x", sha256.Sum256([]byte(content))); hash.Sum != want || fmt.Sprint(list(t, tree).Files) != "[a/file a/new]" {
			t.Errorf("got %v, %v and %v", hash, err, list(t, tree))
		}
	}
	check(t, errors.Join(os.Remove(dir+"/current"), os.Symlink("v2", dir+"/current")))
	if got := fmt.Sprint(list(t, tree).Files, read(t, tree, "base", "other")); got != "[other]v2/other" {
		t.Errorf("after the root was swapped: %s", got)
	}
}

func TestLargeListLagsByASecondAtMost(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		files := fstest.MapFS{}
		for i := range 300 {
			files[fmt.Sprint(i)] = new(fstest.MapFile)
		}
		tree := fileserver.FS(files)
		first := list(t, tree)
		files["new"] = new(fstest.MapFile)
		soon := list(t, tree)
		if time.Sleep(time.Second); soon != first || len(list(t, tree).Files) != 301 {
			t.Error("the list should be kept for a second, and no longer")
		}
	})
}

func FuzzPath(f *testing.F) {
	tree := serve(f, fileserver.Config{}, "__env__", linkedFolder(f)+"/__env__/a")
	f.Add("file", "root")
	f.Add("|loop/out", "root")
	f.Add("round?saltenv=root&x", "..")
	f.Fuzz(func(t *testing.T, path, saltenv string) {
		env, name := message.File{Path: path, SaltEnv: saltenv}.Split()
		if got := read(t, tree, env, name); got != "missing" && got != "root/a/file" {
			t.Errorf("got %q", got)
		}
	})
}

func BenchmarkList50000Files(b *testing.B) {
	names := make([]string, 50_000)
	for i := range names {
		names[i] = fmt.Sprintf("formula%d/files%d/%d.sls", i%500, i%7, i)
	}
	dir := folder(b, names...)
	run := func(b *testing.B, tree func() *fileserver.Tree) {
		b.ReportAllocs()
		for b.Loop() {
			if got := len(list(b, tree()).Files); got != len(names) {
				b.Fatal(got)
			}
		}
	}
	fresh := func() *fileserver.Tree { return serve(b, fileserver.Config{}, "base", dir) }
	b.Run("first", func(b *testing.B) { run(b, fresh) })
	kept := fresh()
	b.Run("again", func(b *testing.B) { run(b, func() *fileserver.Tree { return kept }) })
}

func BenchmarkFetch10MiB(b *testing.B) {
	const size, chunk = 10 << 20, 1 << 20
	dir := b.TempDir()
	check(b, os.WriteFile(dir+"/big", bytes.Repeat([]byte{1}, size), 0o644))
	tree, buffer := serve(b, fileserver.Config{}, "base", dir), make([]byte, 0, chunk)
	b.SetBytes(size)
	b.ReportAllocs()
	for b.Loop() {
		_, err := tree.Hash(b.Context(), "base", "big")
		for offset := int64(0); offset <= size && err == nil; offset += chunk {
			_, _, err = tree.AppendChunk(b.Context(), buffer, "base", "big", offset, chunk)
		}
		check(b, err)
	}
}
