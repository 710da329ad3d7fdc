//go:build salt

package interop

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/saltwire/saltwire/channel/message"
	"github.com/saltwire/saltwire/internal/filewire"
	"github.com/saltwire/saltwire/internal/lab/saltlab"
	"github.com/saltwire/saltwire/internal/saltconfig"
	"github.com/saltwire/saltwire/internal/saltconfig/services"
	"github.com/saltwire/saltwire/master/fileserver"
	"github.com/saltwire/saltwire/payload"
)

func (d dice) fileRoots(t *testing.T) string {
	dir := t.TempDir()
	files := map[string]string{"one/top.sls": "one", "one/shared/a b.txt": "a", "two-base/top.sls": "two", "two-dev/dev.sls": "dev", "formula/init.sls": "f"}
	for range 10 {
		name := d.of("one/", "two-base/", "two-dev/") + d.of("", "top/", "app/", "app/é/", ".git/") + d.of("init.sls", "apple.sls", "x.swp", ".hidden")
		files[name] = name
	}
	files["master"] = fmt.Sprintf("id: m\nroot_dir: %[1]s\nsaltwire: {link_targets: [%[1]s/formula]}\nfile_roots:\n  base: [%[1]s/one, '%[1]s/t*-base']\n  __env__: [%[1]s/two-__env__]\n", dir)
	files["master.d/more.conf"] = d.of("", "file_ignore_glob: ['*.swp']\n") + d.of("", `file_ignore_regex: ['/\.git($|/)', 'app$']`+"\n") +
		d.of("", "", "fileserver_followsymlinks: False\n", "fileserver_ignoresymlinks: True\n") + d.of("", "hash_type: SHA512\n")
	saltlab.WriteFiles(t, dir, files)
	if err := os.MkdirAll(filepath.Join(dir, "one", d.of("empty", "app/empty")), 0o755); err != nil {
		t.Fatal(err)
	}
	for name, to := range map[string]string{"link.sls": "top.sls", "linked": "shared", "dangling": "nothing", "shared/up": "../top.sls", "far": dir + "/formula", "near": "../formula"} {
		if err := os.Symlink(to, filepath.Join(dir, "one", name)); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func TestFileRootsAreServedAsBySalt(t *testing.T) {
	t.Parallel()
	type question struct {
		Dir    string   `json:"dir"`
		Env    string   `json:"saltenv"`
		Prefix string   `json:"prefix"`
		Paths  []string `json:"paths"`
	}
	questions := generate(30, func(d dice) question {
		paths := strings.Fields("top.sls link.sls linked app app/init.sls app//init.sls ./x.swp .git/init.sls ../master |top.sls dev.sls?saltenv=dev /etc/hosts")
		return question{d.fileRoots(t), d.of("base", "base", "base", "dev", "other"), d.of("", "", "app", "top/", "/link"), append(paths, "linked/a b.txt")}
	})
	const script = `
import salt.config, salt.fileserver
def answer(q):
    s = salt.fileserver.Fileserver(salt.config.master_config(q["dir"] + "/master"))
    hashes = [s.file_hash(dict(q, path=p)) for p in q["paths"]]
    return [sorted(s.envs()), s.file_list(q), s.dir_list(q), s.file_list_emptydirs(q), sorted(s.symlink_list(q).items()), [h and h["hsum"] for h in hashes]]
`
	for i, want := range askSalt(t, saltlab.Latest, script, questions) {
		q := questions[i]
		c, err := saltconfig.Load(q.Dir, saltconfig.Master)
		if err != nil {
			t.Fatal(err)
		}
		tree, err := fileserver.NewTree(services.Files(c))
		if err != nil || c.Err() != nil {
			t.Fatal(err, c.Err())
		}
		envs, _ := tree.Envs(t.Context())
		list, err := tree.List(t.Context(), q.Env)
		if err != nil {
			t.Fatal(err)
		}
		list = filewire.WithPrefix(list, q.Prefix)
		var links []payload.Raw
		for _, link := range list.Links {
			links = append(links, payload.Texts([]string{link.Name, link.Target}))
		}
		var sums []string
		for _, path := range q.Paths {
			env, name := message.File{Path: path, SaltEnv: q.Env}.Split()
			hash, _ := tree.Hash(t.Context(), env, name)
			sums = append(sums, hash.Sum)
		}
		got := payload.List(payload.Texts(envs), payload.Texts(list.Files), payload.Texts(list.Dirs), payload.Texts(list.EmptyDirs), payload.List(links...), payload.Texts(sums))
		if !slices.Equal(got, want) {
			t.Errorf("%+v with %s\n got %s\nSalt %s", q, c.All(), got, want)
		}
	}
}
