package host

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/saltwire/saltwire/internal/clock"
	"github.com/saltwire/saltwire/internal/match"
	"github.com/saltwire/saltwire/minion/internal/function"
	"github.com/saltwire/saltwire/minion/internal/proc"
	"github.com/saltwire/saltwire/minion/internal/system"
	"github.com/saltwire/saltwire/payload"
)

// processList is the command whose lines status.procs and status.pid read, and the grain ps.
const processList = "ps -efHww"

func listProcesses(ctx context.Context) (string, error) {
	return output(ctx, "ps", strings.Fields(processList)[1:]...)
}

func uptime(ctx context.Context, _ function.None) (payload.Raw, error) {
	text, err := proc.Read("uptime")
	var exact float64
	if _, scanErr := fmt.Sscan(text, &exact); cmp.Or(err, scanErr) != nil {
		return nil, cmp.Or(err, scanErr)
	}
	seconds := int64(exact)
	boot := time.Now().UTC().Add(-time.Duration(seconds) * time.Second)
	up := new(payload.Builder).Int("seconds", seconds).Text("since_iso", clock.Stamp(boot)).Int("since_t", boot.Unix()).
		Int("days", seconds/86400).Text("time", fmt.Sprintf("%d:%d", seconds%86400/3600, seconds%3600/60))
	if users, err := system.Ask(ctx, "who", "-s"); err == nil {
		up.Int("users", int64(strings.Count(users.Stdout, "\n")+1)) // as in Salt, none count as one
	}
	return up.Build(), nil
}

func loadAverages(context.Context, function.None) (payload.Raw, error) {
	load, err := proc.Load()
	return new(payload.Builder).Float("1-min", load[0]).Float("5-min", load[1]).Float("15-min", load[2]).Build(), err
}

type pathsArgs struct {
	Args []string `salt:"args"`
}

// space takes paths, and globs of the types of file systems.
func space(_ context.Context, a pathsArgs) (map[string]payload.Raw, error) {
	if len(a.Args) == 0 {
		a.Args = []string{"*"}
	}
	mounts, err := proc.Mounts()
	paths := slices.DeleteFunc(slices.Clone(a.Args), func(arg string) bool { return !strings.HasPrefix(arg, "/") })
	for _, mount := range mounts {
		if slices.ContainsFunc(a.Args, func(glob string) bool { return match.Glob(glob, mount.Fstype) }) {
			paths = append(paths, mount.Mountpoint)
		}
	}
	all := map[string]payload.Raw{}
	for _, path := range paths {
		if usage, err := proc.UsageOf(path); err == nil {
			all[path] = new(payload.Builder).Int("available", int64(usage.Free)).Int("total", int64(usage.Total)).Build()
		}
	}
	return all, err
}

type session struct{ User, TTY, Login, Idle, JCPU, PCPU, What string }

func sessions(ctx context.Context, _ function.None) ([]session, error) {
	text, err := output(ctx, "w", "-fh")
	all := []session{}
	for row := range proc.Rows(text) {
		if len(row) > 5 {
			all = append(all, session{row[0], row[1], row[2], row[3], row[4], row[5], strings.Join(row[6:], " ")})
		}
	}
	return all, err
}

func processes(ctx context.Context, _ function.None) (payload.Raw, error) {
	text, err := listProcesses(ctx)
	var all payload.Builder
	command := -1
	for row := range proc.Rows(text) {
		if command < 0 {
			command = max(slices.Index(row, "CMD"), 2)
		} else if len(row) >= command {
			all.Raw(row[1], new(payload.Builder).Text("user", row[0]).Text("cmd", strings.Join(row[command:], " ")).Build())
		}
	}
	return all.Build(), err
}

// linesWith returns those that a pattern finds.
func linesWith(argument, pattern, text string) (lines []string, _ error) {
	search, err := searcher(argument, pattern)
	if err != nil {
		return nil, err
	}
	for line := range strings.SplitSeq(text, "\n") {
		if found, err := search(line); err != nil {
			return nil, err
		} else if found {
			lines = append(lines, line)
		}
	}
	return lines, nil
}

type sigArgs struct {
	Sig string `salt:"required"`
}

// pids leaves out the program that lists them, and the minion, as Salt does the job's process.
func pids(ctx context.Context, a sigArgs) (string, error) {
	text, err := listProcesses(ctx)
	lines, searchErr := linesWith("sig", a.Sig, text)
	var found []string
	own := strconv.Itoa(os.Getpid())
	for row := range proc.Rows(strings.Join(lines, "\n")) {
		if len(row) > 2 && row[1] != own && (row[2] != own || !strings.HasSuffix(strings.Join(row, " "), processList)) {
			found = append(found, row[1])
		}
	}
	return strings.Join(found, "\n"), cmp.Or(err, searchErr)
}

func formatTime(argument string, t time.Time, format string) (string, error) {
	text, err := clock.Format(t, format)
	if err != nil {
		return "", function.Decline(argument, err.Error())
	}
	return text, nil
}

func allStatus(ctx context.Context, none function.None) (map[string]any, error) {
	all := map[string]any{}
	var errs [4]error
	all["uptime"], errs[0] = uptime(ctx, none)
	all["loadavg"], errs[1] = loadAverages(ctx, none)
	all["diskusage"], errs[2] = space(ctx, pathsArgs{})
	all["w"], errs[3] = sessions(ctx, none)
	for _, r := range reports() {
		all[r.fun], _ = r.read(ctx, none) // as in Salt, a missing file gives an empty map
	}
	return all, errors.Join(errs[:]...)
}

func statusFunctions() function.Table {
	type timeArgs struct {
		Format string `default:"'%A, %d. %B %Y %I:%M%p'"`
	}
	table := function.Table{
		"status.uptime":     fact("Says how long the host has been up.", uptime),
		"status.loadavg":    fact("Returns the load averages.", loadAverages),
		"status.diskusage":  fact("Returns the size and the free bytes of some paths or types of file system.", space),
		"status.w":          fact("Lists who is logged in.", sessions),
		"status.procs":      fact("Returns the user and the command of each process.", processes),
		"status.pid":        fact("Returns the ids of the processes that a pattern finds, one on each line.", pids),
		"status.all_status": fact("Returns what most functions of status return.", allStatus),
		"status.nproc":      function.Constant("Returns the number of processors that the minion may use.", runtime.NumCPU()),
		"status.time":       fact("Returns the time.", func(_ context.Context, a timeArgs) (string, error) { return formatTime("format", time.Now(), a.Format) }),
		"status.version": fact("Returns the kernel's version.", func(context.Context, function.None) (string, error) {
			text, err := proc.Read("version")
			return strings.TrimSpace(text), err
		}),
	}
	for _, r := range reports() {
		table["status."+r.fun] = fact(r.doc, r.read)
	}
	return table
}
