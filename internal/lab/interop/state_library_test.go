//go:build salt

package interop

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/saltwire/saltwire/internal/lab/saltlab"
)

const settled = "one\ntwo\nthree\n"

// No folder of the tree that has files lies in another such, as Salt makes them in any order, and its changes tell.
var sourceFiles = map[string]string{
	"text": settled, "binary": "\x00\x01\xff", "latin": "caf\xe9\nthree", "hollow": "", "broken.j2": "{{ nothing }}",
	"page.j2":    "{% from 'web/map.jinja' import port %}{{ port }} {{ word }} {{ other }} {{ mode }} {{ user }} {{ source }} {{ name.split('/')[-1] }} {{ salt['pillar.get']('app:name') }}\r\n",
	"tree/a.txt": settled, "tree/b.conf": "{{ source }} {{ word | default('') }}\n", "tree/deep/c.txt": "c", "tree/far/er/d.txt": "d",
}

// A starting condition is a shell command that prepares the path x.
var (
	fileStarts = []string{
		"true", "printf 'one\\ntwo\\nthree\\n' >x", "printf 'one\\n2\\nthree' >x; chmod 4750 x", "echo old >real; chmod 640 real; $CHOWN real; ln -s real x",
		"printf '\\0' >x; $CHOWN x", "mkdir x", "rmdir $PWD",
	}
	folderStarts = []string{
		"true", "mkdir x", "echo file >x", "rmdir $PWD",
		"mkdir -p x/deep x/old/in x/b.conf out; echo a >x/a.txt; echo k >x/old/in/k.keep; echo s >x/s.keep; echo o >out/o; ln -s ../out x/link; chmod 700 x; $CHOWN x/a.txt",
		"mkdir real; echo stale >real/stale; ln -s real x",
	}
	linkStarts = []string{"true", "ln -s to x", "ln -s ./to x; $CHOWN -h x", "ln -s other x", "echo file >x", "mkdir -p x/in; ln -s ../.. x/in/up", "rmdir $PWD"}
)

// fileCases has a function and its arguments on each line. Each is tried from every starting condition.
const fileCases = `managed
managed mode: 640, makedirs: true
managed source: salt://text, source_hash: ignored
managed source: salt://text, mode: '0600', makedirs: true, $OWNER
managed source: salt://text, mode: 2755, makedirs: true, dir_mode: 710
managed source: salt://text, replace: false, mode: 604
managed source: salt://text, create: false, show_changes: false
managed source: [salt://none, /nowhere, salt://latin]
managed source: [salt://none]
managed source: salt://none
managed source: salt://binary, template: jinja
managed source: 'salt://lent.sls?saltenv=dev'
managed source: salt://hollow, $IDS
managed source: $LOCAL
managed source: salt://page.j2, template: jinja, context: {word: [1, é]}, defaults: {word: a, other: b}, mode: 644
managed source: salt://broken.j2, template: jinja
managed source: $WEB/text, source_hash: sha256=$SUM, makedirs: true
managed source: salt://text, contents: both
managed source: salt://text, check_cmd: grep -q two, tmp_ext: .conf
managed contents: "a\n", check_cmd: 'sh -c "echo no; exit 1"'
managed contents: "one\r\ntwo\nthree"
managed contents: [one, 2, "three\n\n"], mode: 644, makedirs: true, $OWNER
managed contents: "", show_changes: false
managed contents: "{% raw %}{{ word }}{% endraw %}", template: jinja, context: {word: w}, contents_newline: false
managed contents_pillar: app/key, contents_delimiter: /, mode: 600
managed contents_pillar: 'app:none'
managed contents: x, user: no-such-user, group: no-such-group
directory
directory mode: 750, makedirs: true, $OWNER
directory dir_mode: 751, file_mode: 640, recurse: [mode]
directory mode: 755, recurse: [user, group, ignore_dirs], $OWNER
directory mode: 750, recurse: [mode, silent, ignore_files]
directory clean: true
directory clean: true, exclude_pat: ['*.keep', 'E@^dee'], require: [file: $ID-inner]
recurse source: salt://tree
recurse source: [salt://none, salt://tree/], clean: true, exclude_pat: '*.keep', include_empty: true
recurse source: salt://tree, template: jinja, context: {word: w}, file_mode: 640, dir_mode: 750, maxdepth: 0, $OWNER
recurse source: salt://tree, include_pat: '*.txt', exclude_pat: '*/er/*', replace: false
recurse source: salt://none
absent
symlink target: to
symlink target: to, force: true, makedirs: true, mode: 750, $OWNER`

// eachFileCase calls f with an id, a line of fileCases and a starting condition.
func eachFileCase(f func(id, fun, args, start string)) {
	for i, line := range strings.Split(fileCases, "\n") {
		fun, args, _ := strings.Cut(line, " ")
		for j, start := range map[string][]string{"managed": fileStarts, "directory": folderStarts, "recurse": folderStarts, "absent": linkStarts, "symlink": linkStarts}[fun] {
			f(fmt.Sprintf("%s-%d-%d", fun, i, j), fun, args, start)
		}
	}
}

// stranger returns a user and a group that files can be given to, by name and by number.
func stranger(t *testing.T) (user, group string, uid, gid int) {
	if os.Geteuid() == 0 {
		return "daemon", "daemon", 1, 1
	}
	ask := func(flag string) string { return strings.TrimSpace(saltlab.Exec(t, "", "id", flag).Stdout) }
	return ask("-un"), ask("-gn"), os.Geteuid(), os.Getegid()
}

func fileStates(t *testing.T) map[string]string {
	web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write([]byte(settled)) }))
	t.Cleanup(web.Close)
	local := saltlab.TempDir(t)
	saltlab.WriteFiles(t, local, map[string]string{"source": "local\n"})
	user, group, uid, gid := stranger(t)
	var text strings.Builder
	eachFileCase(func(id, fun, args, _ string) {
		args = strings.NewReplacer("$OWNER", "user: "+user+", group: "+group, "$IDS", fmt.Sprintf("user: %d, group: %d", uid, gid), "$ID", id,
			"$LOCAL", local+"/source", "$WEB", web.URL, "$SUM", fmt.Sprintf("%x", sha256.Sum256([]byte(settled)))).Replace(args)
		fmt.Fprintf(&text, "%s: {file.%s: [name: '{{ grains.work }}/%[1]s/in/x', %[3]s]}\n", id, fun, args)
		if strings.Contains(args, "-inner") {
			fmt.Fprintf(&text, "%s-inner: {file.managed: [name: '{{ grains.work }}/%[1]s/in/x/old/kept', contents: k]}\n", id)
		}
	})
	return map[string]string{"files.sls": text.String()}
}

// owned is [tree] with the owners, and the targets of links.
func owned(t *testing.T, dir string) []string {
	lines := tree(t, dir)
	must(t, 0, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil {
			info, _ := entry.Info() // tree has read it
			target, _ := os.Readlink(path)
			lines = append(lines, fmt.Sprint(strings.TrimPrefix(path, dir), " ", info.Sys().(*syscall.Stat_t).Uid, info.Sys().(*syscall.Stat_t).Gid, " ", target))
		}
		return err
	}))
	return lines
}

func (w twins) compareFileStates(t *testing.T) {
	user, group, _, _ := stranger(t)
	for _, dir := range w.work {
		script := "set -e; CHOWN='chown " + user + ":" + group + "'\n"
		eachFileCase(func(id, _, _, start string) {
			script += fmt.Sprintf("mkdir -p %s/%s/in; cd %[1]s/%[2]s/in; %s\n", dir, id, start)
		})
		if done := saltlab.Exec(t, script, "sh"); done.Stderr != "" {
			t.Fatal(done.Stderr)
		}
	}
	w.thrice(t, "files", 250)
}

var hostStates = map[string]string{"host.sls": `{% set work = grains.work %}
change: test.succeed_with_changes
quiet: test.nop
plain: {cmd.run: [name: 'echo "$A $B" | tee -a log; echo err >&2', cwd: {{ work }}, env: [A: a, B: 2], shell: /bin/sh, umask: '027']}
fails: {cmd.run: [name: exit 3]}
hidden: {cmd.run: [name: echo secret, hide_output: true, output_loglevel: quiet]}
once: {cmd.run: [name: touch made, cwd: {{ work }}, creates: {{ work }}/made, unless: test -e made]}
coded: {cmd.run: [name: 'cat; exit 4', success_retcodes: [4], stdin: in, prepend_path: /nowhere]}
slow: {cmd.run: [name: sleep 20, timeout: 0.1, ignore_timeout: true]}
lost: {cmd.run: [name: pwd, cwd: /nowhere]}
somebody: {cmd.run: [name: 'id -un; echo $LOGIN', runas: {{ grains.username }}, cwd: /, onlyif: 'test $LOGIN']}
nobody: {cmd.run: [name: id, runas: no-such-user]}
waits: {cmd.wait: [name: echo woken, watch: [change]]}
sleeps: {cmd.wait: [name: echo asleep, watch: [quiet]]}
hears: {cmd.run: [name: echo heard, listen: [change]]}
before: {cmd.run: [name: echo before, prereq: [file: {{ work }}/after]]}
{{ work }}/after: {file.managed: [contents: new, watch: [change], listen: [change]]}

new-form: {module.run: [test.echo: [text: hi], 'test.arg:2': [1, k: v], test.false: ]}
one-call: {module.run: [cmd.run_all: [exit 1]]}
old-form: {module.run: [name: test.echo, text: hi]}
test.false: {module.wait: [watch: [change]]}

{% for name, fun, more in [('a', 'running', ''), ('b', 'running', 'enable: true, init_delay: 0.01'), ('c', 'dead', 'enable: true'), ('missing', 'running', ''), ('missing', 'dead', ''),
  ('b', 'running', 'watch: [change], reload: true'), ('a', 'running', 'listen: [change]'), ('c', 'dead', 'watch: [change]'), ('b', 'dead', 'enable: false')] %}
service-{{ loop.index }}: {service.{{ fun }}: [name: {{ name }}, {{ more }}]}
{% endfor %}

{# Each changes a grain of its own, as Salt's changes show what later states make of one. #}
{% for fun, name, more in [('present', 'site:rack', 'value: 4'), ('present', 'site', 'value: x'), ('exists', 'site/rack', 'delimiter: /'), ('exists', 'none', ''),
  ('list_present', 'tags', 'value: [a, b]'), ('list_present', 'tags', 'value: b'), ('list_present', 'one', 'value: [a, c]'), ('list_present', 'role', 'value: d'),
  ('list_absent', 'two', 'value: [a, z]'), ('append', 'three', 'value: e'), ('append', 'word', 'value: x, convert: true'),
  ('absent', 'four', 'force: true, destructive: true'), ('absent', 'deep:key', '')] %}
grain-{{ loop.index }}: {grains.{{ fun }}: [name: '{{ name }}', {{ more }}]}
{% endfor %}

{% for fun, name, more in [('schedule.present', 'tick', 'function: test.ping, hours: 5'), ('schedule.present', 'tock', 'function: test.arg, hours: 1, job_args: [a], splay: 5'),
  ('schedule.present', 'tock', 'function: test.ping, days: 1'), ('schedule.disabled', 'tock', ''), ('schedule.enabled', 'tock', ''), ('schedule.absent', 'tock', ''),
  ('beacon.present', 'memusage', 'percent: 100%, interval: 3600'), ('beacon.absent', 'load', '')] %}
timer-{{ loop.index }}: { {{ fun }}: [name: {{ name }}, {{ more }}]}
{% endfor %}`}

func (w twins) compareHostStates(t *testing.T) {
	w.thrice(t, "host", 45)
	calls := func(node *saltlab.Node) string {
		text, _ := os.ReadFile(filepath.Join(node.Dir, "bin", "calls"))
		return string(text)
	}
	if diff := cmp.Diff(calls(w.real), calls(w.ours)); diff != "" || !strings.Contains(calls(w.ours), "reload b.service") {
		t.Errorf("systemctl was asked %s (-Salt +ours):\n%s", calls(w.ours), diff)
	}
}
