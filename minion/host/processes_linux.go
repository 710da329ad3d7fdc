package host

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/shirou/gopsutil/v4/cpu"
	"github.com/shirou/gopsutil/v4/process"

	"github.com/saltwire/saltwire/channel/message"
	"github.com/saltwire/saltwire/minion/internal/function"
	"github.com/saltwire/saltwire/minion/internal/proc"
	"github.com/saltwire/saltwire/minion/internal/system"
	"github.com/saltwire/saltwire/payload"
)

// A task is a process. What cannot be read of it is empty, as it may have ended.
type task int32

func (t task) read(name string) string {
	text, _ := proc.Read(strconv.Itoa(int(t)) + "/" + name)
	return text
}

// words are those of its command line. A process that has set its title has spaces between them.
func (t task) words() []string {
	text := t.read("cmdline")
	if text == "" {
		return nil
	} else if words := strings.Split(strings.TrimSuffix(text, "\x00"), "\x00"); len(words) > 1 && strings.HasSuffix(text, "\x00") {
		return words
	}
	return strings.Split(strings.TrimSuffix(strings.TrimSuffix(text, " "), "\x00"), " ")
}

// name is the program's. The kernel keeps 15 bytes of it.
func (t task) name() string {
	name := strings.TrimSuffix(t.read("comm"), "\n")
	if len(name) >= 15 {
		if whole := filepath.Base(append(t.words(), "")[0]); strings.HasPrefix(whole, name) {
			return whole
		}
	}
	return name
}

// user adds to the names that are known by their numbers.
func (t task) user(ctx context.Context, known map[string]string) string {
	_, ids, _ := strings.Cut(t.read("status"), "\nUid:\t")
	uid, _, _ := strings.Cut(ids, "\t")
	if uid != "" && known[uid] == "" {
		account, _ := system.LookupUser(ctx, uid)
		known[uid] = cmp.Or(account.Name, uid)
	}
	return known[uid]
}

// stat returns the fields of the file of that name, numbered as in its manual, with the times in seconds.
func (t task) stat() (state string, seconds func(field int) float64) {
	text := t.read("stat")
	_, text, _ = strings.Cut(text[strings.LastIndexByte(text, ')')+1:], " ")
	at := func(field int) (word string) {
		for rest := text; field >= 3; field-- {
			word, rest, _ = strings.Cut(rest, " ")
		}
		return word
	}
	return at(3), func(field int) float64 {
		ticks, _ := strconv.ParseFloat(at(field), 64)
		return ticks / cpu.ClocksPerSec
	}
}

func tasks(ctx context.Context) ([]int32, error) { return process.PidsWithContext(ctx) }

type pgrepArgs struct {
	Pattern              string `salt:"required"`
	User                 payload.Raw
	Full, PatternIsRegex bool
}

// pgrep returns nil for none.
func pgrep(ctx context.Context, a pgrepArgs) (found []int32, _ error) {
	search := func(text string) (bool, error) { return strings.Contains(text, a.Pattern), nil }
	ids, err := tasks(ctx)
	if a.PatternIsRegex && err == nil {
		search, err = searcher("pattern", a.Pattern)
	}
	user, _ := a.User.Text()
	users := map[string]string{}
	for i := 0; i < len(ids) && err == nil; i++ {
		t := task(ids[i])
		var text string
		if a.Full {
			text = strings.Join(t.words(), " ")
		} else {
			text = t.name()
		}
		var matched bool
		if matched, err = search(text); matched && (a.User.IsNil() || user == t.user(ctx, users)) {
			found = append(found, ids[i])
		}
	}
	return found, err
}

type topArgs struct {
	NumProcesses int              `default:"5"`
	Interval     function.Seconds `default:"3"`
}

func top(ctx context.Context, a topArgs) ([]map[string]any, error) {
	ids, err := tasks(ctx)
	boot, bootErr := bootTime()
	used := map[int32]float64{}
	measure := func() {
		for _, id := range ids {
			_, seconds := task(id).stat()
			used[id] = seconds(14) + seconds(15) - used[id]
		}
	}
	if measure(); cmp.Or(err, bootErr, function.Sleep(ctx, a.Interval.Duration())) != nil {
		return nil, cmp.Or(err, bootErr, context.Cause(ctx))
	}
	measure()
	slices.SortStableFunc(ids, func(a, b int32) int { return cmp.Compare(used[b], used[a]) })
	var busiest []map[string]any
	users := map[string]string{}
	for _, id := range ids {
		if described := task(id).describe(ctx, boot, users); described != nil {
			if busiest = append(busiest, described); len(busiest) >= a.NumProcesses {
				break
			}
		}
	}
	return busiest, nil
}

// describe returns nil for a process that has ended.
func (t task) describe(ctx context.Context, boot time.Time, users map[string]string) map[string]any {
	state, seconds := t.stat()
	pages := strings.Fields(t.read("statm"))
	if state == "" || len(pages) < 7 {
		return nil
	}
	memory := map[string]int{}
	for i, name := range []string{"vms", "rss", "shared", "text", "lib", "data", "dirty"} {
		count, _ := strconv.Atoi(pages[i])
		memory[name] = count * os.Getpagesize()
	}
	var command any = t.name()
	if words := t.words(); words != nil {
		command = words
	}
	states := map[string]string{"R": "running", "S": "sleeping", "D": "disk-sleep", "T": "stopped", "t": "tracing-stop", "Z": "zombie", "X": "dead", "I": "idle", "P": "parked"}
	return map[string]any{
		"cmd": command, "user": t.user(ctx, users), "status": cmp.Or(states[state], "?"), "pid": int(t), "create_time": float64(boot.Unix()) + seconds(22), "mem": memory,
		"cpu": map[string]float64{"user": seconds(14), "system": seconds(15), "children_user": seconds(16), "children_system": seconds(17), "iowait": seconds(42)},
	}
}

func processFunctions() function.Table {
	return function.Table{
		"ps.get_pid_list": fact("Lists the ids of the processes.", func(ctx context.Context, _ function.None) ([]int32, error) { return tasks(ctx) }),
		"ps.pgrep":        fact("Lists the ids of the processes whose name or command line has a text.", pgrep),
		"ps.top":          fact("Describes the processes that are busiest during some seconds.", top),
		"ps.psaux": fact("Returns the lines of ps aux that a pattern finds.", func(ctx context.Context, a nameArgs) ([]any, error) {
			text, err := output(ctx, "ps", "aux")
			lines, searchErr := linesWith("name", a.Name, text)
			return []any{a.Name, message.Names(lines), fmt.Sprint(len(lines), " occurrence(s).")}, cmp.Or(err, searchErr)
		}),
	}
}
