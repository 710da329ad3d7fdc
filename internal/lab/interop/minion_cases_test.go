//go:build salt

package interop

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/saltwire/saltwire/internal/lab/saltlab"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/payload"
)

const singleCases = `cmd.run|(sleep 1.5; echo late) & echo early
cmd.run|echo forbidden
cmd.run|printf 'a\377\342\202b\360\237 \302\240\034\n'
cmd.run|printf 'a \n'|rstrip=False
cmd.run|kill -9 $$
cmd.run|echo "[$A][$B][$NOTIFY_SOCKET]"|env=[{A: null}, {B: [1.0, true]}]
cmd.run|cat|stdin={a: [1, é]}
cmd.run|cat|stdin=a\nb
cmd.run|echo $0|shell=/bin/sh
cmd.run|echo $HOME "a  b"|python_shell=False
cmd.run|pwd|tmp
cmd.run|pwd|/
!env|cmd.run|echo $A|env=A=1
!shell|cmd.run|echo|shell=sh
!CWD|cmd.run|pwd|CWD=/
!group|cmd.run|id|/|None|None|nogroup
cp.get_file_str|salt://crlf
cp.get_file_str|salt://latin1
cp.get_file_str|salt:///dir\a.txt?env=dev
cp.get_file_str|salt://dir
cp.cache_file|salt://empty
cp.list_master|prefix=dir
cp.get_file|salt://dir/a.txt|$DIR//
!path|cp.hash_file|/etc/hostname
!dest|cp.get_file|salt://dir/a.txt|$DIR/no/such/folder
sys.doc|test.p?ng|grains.
sys.list_functions|test.|t?st|grains
sys.list_modules|test.ping|gr*
sys.argspec
test.arg_clean|__a=1|b=2
test.sleep|"0"
pillar.get|app|{deep: {list: [0]}}|merge=True
pillar.get|app|{deep: {list: [0]}}|merge=True|merge_nested_lists=True
pillar.get|app:ports|[80.0, true]|True
pillar.get|nope|None
pillar.item|nope|default=None
grains.item|nope|default=None
publish.publish|ours|test.arg_clean|"[a, '\"1\"', k=2]"
grains.filter_by|{d*: {a: {x: 1}}, base: {a: {y: 2}, b: 1}}|roles|{b: 2}|base=base
grains.filter_by|{4: four, default: other}|site:rack
match.filter_by|{"G@roles:x": 1, "G@roles:db": {a: [1]}}|merge={a: [2]}|merge_lists=True
match.search_by|{web: [w*, "*1"], db: [d*]}|glob|web1
config.get|app:ports:0
config.get|site:rack|omit_grains=True
config.get|grains:site
config.option|db
!tgt|match.grain|roles
!tgt|match.grain_pcre|roles:(
!tgt|match.pillar|db
!tgt|match.ipcidr|nonsense
!key|grains.delkey|roles:web
!name|mine.send|no.such
!mine_functions|mine.update|mine_functions=[no.such]`

// setterCases have a grain's value, and a call that changes it. Each has a grain $G of its own,
// because what Salt returns is the grain itself, which a later call in the same job would change.
const setterCases = `{a: 1, b: 2} grains.delkey|$G:a
{b: {c: 2}} grains.delkey|$G:b
{b: {c: 2, d: 3}} grains.delkey|$G:b:c
[1] grains.delkey|$G
[1] grains.delkey|$G|force=True
w grains.delkey|$G:x
1 grains.delkey|new$G:x
1 grains.setval|$G|None|destructive=True|refresh_pillar=False
w grains.set|$G:w:x|1
w grains.set|$G:x|1|True
{b: 1} grains.set|$G:n|[1]
{n: [1]} grains.set|$G:n|2
{n: [1]} grains.set|$G:n|[1.0]
[a, {b: 1}] grains.set|$G:a|2
[a, {b: 1}] grains.set|$G:b|3
[a, {b: 1}] grains.set|$G:c|4
{n: [1]} grains.append|$G:n|[2, 3]
{n: [2]} grains.append|$G:n|2.0
{b: 2} grains.append|$G:b|1
{b: 2} grains.append|$G/b|1|True|/
1 grains.append|new$G:up|1
{n: [1, 2]} grains.remove|$G:n|1
{n: [1, 2]} grains.remove|$G:n|9
{b: [2, 1]} grains.delval|$G:b|force=True`

// setters returns the file of grains for [setterCases], and their calls, each followed by a look at its grain.
func setters() (file, calls string) {
	for i, line := range strings.Split(setterCases, "\n") {
		name := fmt.Sprint("g", i)
		value, call, _ := strings.Cut(strings.ReplaceAll(line, "$G", name), " grains.")
		file += name + ": " + value + "\n"
		calls += "grains." + call + "\ngrains.item|" + name + "|new" + name + "\n"
	}
	return file, calls
}

func (w twins) compareCases(t *testing.T) {
	_, changes := setters()
	list := trials(t, changes+strings.ReplaceAll(singleCases, "$DIR", saltlab.TempDir(t)))
	for _, words := range generate(100, func(d dice) string {
		return strings.Join(d.some(6, func() string { return d.of(" ", "\t", "a", "é", `"`, `'`, `\`, `\\`, "$x", "#", `""`, `" b"`, `'\'`) }), "")
	}) {
		call, _ := job.NewCall("cmd.run", []any{"printf [%s] " + words}, map[string]bool{"python_shell": false})
		list = append(list, trial{Call: call})
	}
	w.compare(t, "", list, true)
}

// compareMines asks as each twin for what the other has stored.
func (w twins) compareMines(t *testing.T) {
	w.both(t, job.Request{Fun: "mine.update"})
	var stored payload.Raw
	saltlab.Await(t, "the real minion's mine", func() bool {
		stored = w.value(t, "real", "mine.get", "*", "secret,plain,words")
		return stored.Get("words").Get("real") != nil
	})
	for _, name := range []string{"secret", "plain", "words"} {
		if ours, theirs := stored.Get(name).Get("ours"), stored.Get(name).Get("real"); theirs == nil || sortedJSON(ours) != sortedJSON(theirs) {
			t.Errorf("%s is %s, and Salt's %s", name, ours, theirs)
		}
	}
	if got := w.value(t, "ours", "mine.get", "*", "secret"); got.Len() > 0 {
		t.Errorf("a minion that allow_tgt leaves out reads %s", got)
	}
}

// compareOptions starts two more twins, with the options that change the built-in functions.
func (w twins) compareOptions(t *testing.T) {
	options := saltlab.Options{
		"multifunc_ordered": true, "saltenv": "base", "pillarenv_from_saltenv": true, "pillar_merge_lists": true, "pillar_raise_on_missing": true,
		"cmd_safe": false, "cmd_blacklist_glob": []string{"*banned*"}, "mine_functions": saltlab.Options{"hello": []any{saltlab.Options{"mine_function": "test.true"}}},
		"grains": saltlab.Options{"cmd_whitelist_glob": []string{"echo *"}, "mine_functions": saltlab.Options{"test.false": []any{}}},
	}
	theirs := w.lab.NewMinionFor(t, saltlab.Latest, "real2", options)
	theirs.Launch()
	runMinion(t, w.lab.NewMinionFor(t, saltlab.Latest, "ours2", options)).await(t)
	theirs.AwaitReady()
	w.lab.AwaitMinions("real2")
	w.compare(t, "2", trials(t, `cmd.run|echo forbidden
		cmd.run|echo banned
		cmd.run_all|true x
		pillar.get|nope
		pillar.get|nope|1
		pillar.get|app|{deep: {list: [0]}}|merge=True
		pillar.get|app|{deep: {list: [0]}}|merge=True|merge_nested_lists=False
		pillar.raw|only_dev
		mine.update
		pillar.ls
		pillar.get|db|saltenv=dev
		pillar.item|db|pillarenv=base|saltenv=dev`), true)
	var stored payload.Raw
	saltlab.Await(t, "the real minion's mine", func() bool {
		stored = w.value(t, "ours2", "mine.get", "*2", "hello,plain,test.false")
		return stored.Get("hello").Get("real2") != nil
	})
	if want := `{"hello":{"ours2":true,"real2":true},"plain":{"ours2":"b","real2":"b"}}`; sortedJSON(stored) != want {
		t.Errorf("the mine has %s", stored)
	}
	if got := w.value(t, "ours2", "pillar.get", "db", "saltenv=dev").String(); got != `"dev"` {
		t.Errorf("pillar.get with a saltenv gives %s", got)
	}
}

// compareConfig asks for each option that the real minion has, and for generated targets.
func (w twins) compareConfig(t *testing.T) {
	var list []trial
	for key := range w.value(t, "real", "config.items").Fields() {
		// The others differ between any two minions, or are compared elsewhere.
		if name, _ := key.Text(); !regexp.MustCompile(`^(id|grains|pillar|conf_file|cachedir|\w+_dir)$`).MatchString(name) {
			list = append(list, trial{job.Call{Fun: "config.get", Args: payload.List(key)}, "key"})
		}
	}
	if compared := w.compare(t, "", list, false); compared < len(list)/2 {
		t.Errorf("of %d options only %d are known", len(list), compared)
	}
	w.compare(t, "", trials(t, strings.Join(generate(120, func(d dice) string {
		term := func() string {
			return d.of("web*", "w?b1", "L@web1,db1", "E@^w.b", "G@roles:db", "G@site:rack:5", "P@roles:w.*", "I@app:ports:80", "J@db:^pr", "S@127.0.0.0/8", "S@10.0.0.1", "X@a")
		}
		return "match." + d.of("compound|"+term()+d.of(" and ", " and not ", " ")+term()+"|web1", "compound|( "+term()+" ) and|web1", "compound|not "+d.of("web*", "G@roles:x")+"|db1",
			"glob|"+d.of("w*", "W*", "'[a-w]eb1'")+"|web1", "pcre|"+d.of("web", "eb", "(")+"|web1", "list|"+d.of("a,web1", "[web1]", "web", "web1, a")+"|web1",
			"grain|"+d.of("roles:we*", "site/rack/4|/", "site:*"), "grain_pcre|roles:"+d.of("w.b", "x"), "pillar|"+d.of("db:prod", "app:5:f*"),
			"pillar_pcre|db:"+d.of("p", "r"), "ipcidr|"+d.of("127.0.0.1", "127.0.0.0/8", "10.9.0.0/16"))
	}), "\n")), true)
}
