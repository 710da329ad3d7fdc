//go:build salt

package interop

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/saltwire/saltwire/internal/lab/saltlab"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/job/target"
	"github.com/saltwire/saltwire/payload"
)

// A trial is a call for both twins. If it has an argument's name, ours may fail and name that.
type trial struct {
	job.Call
	argument string
}

// trials reads lines of a function and its words, which "|" separates. A first word such as !cwd says what ours must decline.
func trials(t *testing.T, lines string) (list []trial) {
	for line := range strings.Lines(lines) {
		words, argument := strings.Split(strings.TrimSpace(line), "|"), ""
		if name, ok := strings.CutPrefix(words[0], "!"); ok {
			words, argument = words[1:], name
		}
		args, kwargs := job.ParseWords(words[1:])
		call, err := job.NewCall(words[0], args, kwargs)
		if err != nil {
			t.Fatal(err)
		}
		list = append(list, trial{call, argument})
	}
	return list
}

type answer struct{ value, retcode, success payload.Raw }

// runAll makes one job of the calls, since a job costs a real minion a second.
func (w twins) runAll(t *testing.T, id string, list []trial) (answers []answer) {
	t.Helper()
	request := job.Request{Target: target.List(id), Calls: []job.Call{{Fun: "test.true"}, {Fun: "test.true"}}}
	for _, c := range list {
		request.Calls = append(request.Calls, c.Call)
	}
	r := w.gather(t, request, id)[id].Raw
	values, retcodes, successes := slices.Collect(r.Get("return").Items()), slices.Collect(r.Get("retcode").Items()), slices.Collect(r.Get("success").Items())
	for i := 2; i < len(values); i++ {
		answers = append(answers, answer{values[i], retcodes[i], successes[i]})
	}
	if len(answers) != len(list) {
		t.Fatalf("%s gave %.500s", id, r)
	}
	return answers
}

var failureText = regexp.MustCompile(`^(ERROR|Passed invalid arguments)`)

func (a answer) raised() bool {
	text, _ := a.value.Text()
	return !a.success.Truthy() && (a.retcode.IsNil() || failureText.MatchString(text))
}

// names looks at the first line, past the function's name, as its doc follows.
func (a answer) names(argument string) bool {
	text, _ := a.value.Text()
	line, _, _ := strings.Cut(text, "\n")
	return argument != "" && a.raised() && regexp.MustCompile(`[ ']`+argument+`\b`).MatchString(line)
}

func (w twins) wantDeclined(t *testing.T, argument, fun string, args ...any) {
	t.Helper()
	r := w.gather(t, job.Request{Target: target.List("ours"), Fun: fun, Args: args}, "ours")["ours"]
	if !(answer{r.Value, payload.Nil(), payload.Bool(r.Success)}).names(argument) {
		t.Errorf("%s %v: %s", fun, args, r.Value)
	}
}

// compare wants Salt's result, or a failure from both, for each trial that ours does not decline by name. It returns how many those are.
func (w twins) compare(t *testing.T, suffix string, list []trial, mustDecline bool) int {
	t.Helper()
	var kept []trial
	var ours []answer
	for i, a := range w.runAll(t, "ours"+suffix, list) {
		if c := list[i]; a.names(c.argument) {
			continue
		} else if mustDecline && c.argument != "" {
			t.Errorf("%s %s does not name %s: %s", c.Fun, c.Args, c.argument, a.value)
			continue
		}
		kept, ours = append(kept, list[i]), append(ours, a)
	}
	for i, theirs := range w.runAll(t, "real"+suffix, kept) {
		if essence(kept[i].Fun, ours[i]) != essence(kept[i].Fun, theirs) {
			t.Errorf("%s %s:\n got %.600s\nSalt %.600s", kept[i].Fun, kept[i].Args, ours[i].value, theirs.value)
		}
	}
	return len(kept)
}

var pid = regexp.MustCompile(`"pid":\d+`)

// essence leaves out what must differ between two minions.
func essence(fun string, a answer) string {
	value := a.value
	switch {
	case a.raised():
		return "a failure"
	case fun == "grains.items", fun == "grains.ls":
		value = payload.Text(value.Kind().String())
	case strings.HasPrefix(fun, "sys."): // as far as they tell of two functions that both have
		names := value.Strings()
		for key := range value.Fields() {
			names = append(names, key.Strings()...)
		}
		value = payload.Texts(slices.DeleteFunc(slices.Sorted(slices.Values(names)), func(name string) bool {
			return !slices.Contains([]string{"test", "test.ping", "grains", "grains.items"}, name)
		}))
	case fun == "test.arg", fun == "test.kwarg": // each has a job of its own
		return fmt.Sprint(value.Get("args"), value.Get("kwargs").Get("k"), value.Get("k"))
	case fun == "pillar.raw" && value.Kind() == payload.KindMap: // Salt adds an empty one at a refresh
		value = new(payload.Builder).Copy(value, "schedule").Build()
	case (fun == "grains.append" || fun == "grains.remove") && value.Kind() == payload.KindMap: // later calls change Salt's list, so setterCases look at that
		return fmt.Sprint(a.retcode, " changes ", value.Len())
	case fun == "mine.get": // each may leave itself out
		return strings.ReplaceAll(sortedJSON(value), `"ours"`, `"real"`)
	case fun == "file.stats": // each has a file of its own
		return regexp.MustCompile(`("(inode|[acm]time)":)[\d.]+`).ReplaceAllString(sortedJSON(value), "$1")
	case fun == "beacons.list_available":
		value = payload.Texts(slices.DeleteFunc(slices.Sorted(slices.Values(value.Strings())), func(name string) bool {
			return !strings.Contains(" inotify load memusage diskusage service status ", " "+name+" ")
		}))
	case fun == "cmd.run" && strings.Contains(value.String(), "LC_PAPER="): // an environment, which has no order
		text, _ := value.Text()
		value = payload.Texts(slices.Sorted(strings.SplitSeq(text, "\n")))
	case fun == "cp.cache_file" && value.Truthy():
		path, _ := value.Text()
		_, below, _ := strings.Cut(path, "/files/")
		value = payload.Text(below)
	}
	return fmt.Sprint(a.retcode, " ", pid.ReplaceAllString(sortedJSON(value), ""))
}

// plainCalls has a call of each built-in function that works, with its arguments by name.
const plainCalls = `test.ping
test.true
test.false
test.version
test.echo|text=a
test.sleep|length=0
test.retcode
test.arg
test.arg_clean
test.kwarg
sys.doc|test.ping
sys.list_functions|test
sys.list_modules|test
sys.argspec|module=test.ping
saltutil.find_job|jid=x
saltutil.running
saltutil.is_running|fun=no.*
saltutil.kill_job|jid=x
saltutil.term_job|jid=x
saltutil.kill_all_jobs
grains.items
grains.item|roles
grains.get|key=site:rack
grains.ls
grains.has_value|key=site
grains.equals|key=site:rack|value=4
pillar.get|key=app:ports|default=[1]
pillar.item|app:name|nope
pillar.keys|key=app
pillar.raw
cmd.run|cmd=cat; echo "$x " >&2; exit 2|stdin=in
cmd.run_all|cmd=cat; echo "$x " >&2; exit 2|stdin=in
cp.envs
cp.list_master
cp.list_master_dirs
cp.hash_file|path=salt://dir/a.txt
cp.get_file_str|path=salt://dir/a.txt
cp.cache_file|path=salt://dir/a.txt
cp.get_file|path=salt://dir/a.txt|dest=$DIR/copy
cp.push|path=$DIR/copy
event.send|tag=a
event.fire_master|data=1|tag=a
mine.get|tgt=*|fun=hello
grains.fetch|key=site:rack
grains.filter_by|lookup_dict={web: {x: 1}, x: {y: 2}, default: 3}|grain=roles
config.get|key=db
config.option|value=roles
match.glob|tgt=*
match.pcre|tgt=.
match.list|tgt=real,ours
match.compound|tgt=G@roles:db
match.grain|tgt=roles:db
match.grain_pcre|tgt=roles:d.
match.pillar|tgt=db:prod
match.pillar_pcre|tgt=db:p
match.ipcidr|tgt=127.0.0.1
match.filter_by|lookup={x: 1, '*': {a: 2}}
match.search_by|lookup={a: ['*']}`

// slowCalls each cost the real minion or its master a large part of a second.
const slowCalls = `pillar.items
pillar.ls
mine.update
mine.send|name=test.true
mine.delete|fun=test.true
mine.flush
publish.publish|tgt=ours|fun=test.arg_clean
publish.runner|fun=test.arg
grains.setval|key=odd|val=1
grains.setvals|grains={odd: 1}
grains.delkey|key=odd
saltutil.refresh_pillar
saltutil.refresh_grains
grains.set|key=odd|val=2
grains.delval|key=odd
grains.append|key=odds|val=1
grains.remove|key=odds|val=1
saltutil.sync_modules`

// syncCalls have nothing to sync, and are not varied.
func syncCalls() string {
	return "saltutil.sync_all|refresh=False\nsaltutil.sync_grains|refresh=False\nsaltutil.sync_" + strings.Join(strings.Fields(`clouds beacons states sdb renderers returners
		output outputters utils log_handlers executors proxymodules engines thorium serializers matchers resources`), "|base\nsaltutil.sync_") +
		"|base\nsaltutil.refresh_modules\nsaltutil.refresh_beacons\nsaltutil.refresh_matchers\nsaltutil.refresh_resources"
}

// hiddenKeywords are those that Salt's functions take out of **kwargs.
var hiddenKeywords = map[string]string{
	"grains.item": "default delimiter sanitize", "saltutil.refresh_grains": "refresh_pillar clean_pillar_cache",
	"mine.send": "mine_function allow_tgt allow_tgt_type", "cmd.run": "stdin_raw_newlines", "test.arg": "k", "test.arg_clean": "k __k", "test.kwarg": "k",
}

func (w twins) compareArguments(t *testing.T) {
	w.vary(t, trials(t, strings.ReplaceAll(plainCalls, "$DIR", saltlab.TempDir(t))), trials(t, slowCalls))
	w.compare(t, "", trials(t, syncCalls()), true)
}

// vary gives odd values to each parameter that Salt's function has: all of them in the long form, else a few, and to a slow call one at most.
func (w twins) vary(t *testing.T, plain, slow []trial) {
	odd := []any{nil, true, false, 0, 1, -1, 0.5, "", "x", "False", []byte("\xff"), []any{}, []string{"x"}, payload.Map{}, map[string]int{"x": 1}}
	all, specs, ourSpecs := slices.Concat(plain, slow), w.value(t, "real", "sys.argspec", "*"), w.value(t, "ours", "sys.argspec", "*")
	d, tried, compared := newDice(1), 0, 0
	var batch []trial
	for i, base := range all {
		spec := specs.Get(base.Fun)
		names := slices.Concat(spec.Get("args").Strings(), spec.Get("kwonlyargs").Strings(), strings.Fields(hiddenKeywords[base.Fun]))
		checkOrder(t, base.Fun, ourSpecs.Get(base.Fun), spec)
		// Salt keeps a pillarenv for the rest of its job, so that comes last.
		sticky := slices.Index(names, "pillarenv")
		if sticky >= 0 {
			names = append(slices.Delete(names, sticky, sticky+1), "pillarenv")
		}
		values := odd
		positional, keywords := base.Split()
		vary := func(argument string, change func(args *[]any, kwargs map[string]any, value any)) {
			if !soak() {
				count := 4
				if i >= len(plain) {
					count = d.IntN(2)
				}
				d.Shuffle(len(odd), func(a, b int) { odd[a], odd[b] = odd[b], odd[a] })
				values = odd[:count]
			}
			for _, value := range values {
				if base.Fun == "cmd.script" && argument == "runas" && fmt.Sprint(value) == "" {
					continue // Salt's function breaks on it, and ours takes it for no user, as cmd.run does
				}
				args, kwargs := []any{}, map[string]any{}
				for _, arg := range positional {
					args = append(args, arg)
				}
				for _, keyword := range keywords {
					kwargs[keyword.Name] = keyword.Value
				}
				change(&args, kwargs, value)
				call, _ := job.NewCall(base.Fun, args, kwargs)
				batch = append(batch, trial{call, argument})
			}
		}
		batch = append(batch, base)
		for _, name := range names {
			vary(name, func(_ *[]any, kwargs map[string]any, value any) { kwargs[name] = value })
		}
		if spec.Get("varargs").Truthy() && len(keywords) == 0 {
			vary(fmt.Sprint(len(positional)+1), func(args *[]any, _ map[string]any, value any) { *args = append(*args, value) })
		}
		// A job has to end within the tests' patience, and the slow calls change what others read.
		if len(batch) > 300 || sticky >= 0 || i == len(plain)-1 || i >= len(plain) && soak() || i == len(all)-1 {
			tried, compared, batch = tried+len(batch), compared+w.compare(t, "", batch, false), nil
		}
	}
	if t.Logf("of %d calls, %d are not declined", tried, compared); compared < tried/4 {
		t.Error("too many are")
	}
}

// checkOrder wants the arguments that ours takes by position to be the first of Salt's.
func checkOrder(t *testing.T, fun string, ours, salts payload.Raw) {
	names, theirs := ours.Get("args").Strings(), salts.Get("args").Strings()
	if ours.Get("varargs").Truthy() { // those after it are taken only by name
		names = names[:min(len(names), len(theirs), slices.Index(append(names, "output_loglevel"), "output_loglevel"))]
	}
	if len(names) > len(theirs) || !slices.Equal(names, theirs[:len(names)]) {
		t.Errorf("%s takes %v, and Salt's %v", fun, names, theirs)
	}
	if got, want := slices.Sorted(maps.Keys(asMap(ours))), slices.Sorted(maps.Keys(asMap(salts))); !slices.Equal(got, want) {
		t.Errorf("sys.argspec has %v, and Salt's %v", got, want)
	}
}

func asMap(v payload.Raw) (m map[string]payload.Raw) {
	_ = v.Decode(&m)
	return m
}
