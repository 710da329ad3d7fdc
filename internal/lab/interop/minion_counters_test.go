//go:build salt

package interop

import (
	"fmt"
	"maps"
	"math"
	"net"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/saltwire/saltwire/payload"
)

// The numbers of counterCalls only rise, so each of Salt's lies between two readings of ours.
const counterCalls = `status.cpustats
status.diskstats
status.netdev
ps.cpu_times
ps.cpu_times|True
ps.network_io_counters
ps.network_io_counters|lo
ps.disk_io_counters`

// The numbers of gaugeCalls go up and down, and most of them are near Salt's.
const gaugeCalls = `status.uptime
status.meminfo
status.cpuinfo
status.vmstats
status.netstats
status.diskusage
status.diskusage|/|tmp?s
status.w
status.all_status
disk.usage
disk.inodeusage
disk.percent
ps.virtual_memory
ps.swap_memory
ps.disk_usage|/
ps.disk_partition_usage
status.loadavg
ps.cpu_percent
ps.cpu_percent|0.1|True`

// leaves adds the values within one by their paths.
func leaves(into map[string]payload.Raw, path string, value payload.Raw) map[string]payload.Raw {
	i := 0
	for item := range value.Items() {
		leaves(into, fmt.Sprint(path, "/", i), item)
		i++
	}
	for key, item := range value.Fields() {
		leaves(into, fmt.Sprint(path, "/", key), item)
	}
	if value.Kind() != payload.KindList && value.Kind() != payload.KindMap {
		into[path] = value
	}
	return into
}

func (w twins) compareCounters(t *testing.T) {
	list := trials(t, counterCalls+"\n"+gaugeCalls)
	before, theirs, after := w.runAll(t, "ours", list), w.runAll(t, "real", list), w.runAll(t, "ours", list)
	number := func(v payload.Raw) (float64, bool) {
		n, err := strconv.ParseFloat(strings.Trim(v.String(), `"%`), 64)
		return n, err == nil
	}
	for i, c := range list {
		of := func(a []answer) map[string]payload.Raw { return leaves(map[string]payload.Raw{}, "", a[i].value) }
		first, salts, last, numbers, far := of(before), of(theirs), of(after), 0, []string{}
		if !slices.Equal(slices.Sorted(maps.Keys(first)), slices.Sorted(maps.Keys(salts))) || !theirs[i].success.Truthy() {
			t.Errorf("%s: %s", c.Fun, cmp.Diff(slices.Sorted(maps.Keys(salts)), slices.Sorted(maps.Keys(first))))
			continue
		}
		for path, want := range salts {
			n, isNumber := number(want)
			a, _ := number(first[path])
			b, _ := number(last[path])
			slack := math.Abs(n) / 20
			if i < strings.Count(counterCalls, "\n")+1 {
				slack = 0
			}
			switch {
			case want.Kind() != first[path].Kind(), !isNumber && want.String() != first[path].String() && !strings.Contains(path, `"since_iso"`) && !strings.HasSuffix(path, `"time"`):
				t.Errorf("%s%s is %s, and Salt's %s", c.Fun, path, first[path], want)
			case !isNumber, strings.Contains(path, "procs_"), strings.Contains(path, "io_in_progress"), strings.Contains(path, "iowait"):
			case n < min(a, b)-slack || n > max(a, b)+slack:
				far = append(far, fmt.Sprint(path, " ", a, " ", n, " ", b))
				fallthrough
			default:
				numbers++
			}
		}
		// The load and the busy share change too quickly to be compared by more than their form.
		if counts := i <= strings.Count(counterCalls, "\n"); counts && len(far) > 0 || len(far) > numbers/2 && c.Fun != "ps.cpu_percent" && c.Fun != "status.loadavg" {
			t.Errorf("%s: of %d numbers these are not Salt's: %v", c.Fun, numbers, far)
		}
	}
}

const processCalls = `ps.pgrep|^sleep 600.4321$|full=True|pattern_is_regex=True
ps.pgrep|sleep 600.4321|no-such-user|True
status.pid|sleep 600.432[1]$
ps.pgrep|sleep
ps.get_pid_list
status.procs
ps.psaux|sleep 600.432[1]$
ps.top|100000|0.01
network.active_tcp`

// compareProcesses looks at a process and a connection of its own, as the others come and go.
func (w twins) compareProcesses(t *testing.T) {
	sleeper := exec.CommandContext(t.Context(), "sleep", "600.4321")
	must(t, 0, sleeper.Start())
	t.Cleanup(func() { _ = sleeper.Wait() })
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	defer must(t, listener, err).Close()
	conn, err := net.Dial("tcp", listener.Addr().String())
	defer must(t, conn, err).Close()
	pid, port := fmt.Sprint(sleeper.Process.Pid), fmt.Sprint(conn.LocalAddr().(*net.TCPAddr).Port)
	part := func(c trial, value payload.Raw) (parts []string) {
		for item := range value.Items() {
			if item.String() == pid || item.Get("pid").String() == pid || c.Fun == "ps.psaux" {
				parts = append(parts, regexp.MustCompile(`\d+\.\d+ `).ReplaceAllString(sortedJSON(item), ""))
			}
		}
		for key, item := range value.Fields() {
			if key.String() == `"`+pid+`"` || item.Get("local_port").String() == port {
				parts = append(parts, sortedJSON(item))
			}
		}
		if value.Kind() != payload.KindList && value.Kind() != payload.KindMap {
			return []string{value.String()}
		}
		return parts
	}
	list := trials(t, processCalls)
	theirs, ours := w.runAll(t, "real", list), w.runAll(t, "ours", list)
	for i, c := range list {
		// Salt leaves out each line in which the number of its own process stands, even within another.
		if got, want := part(c, ours[i].value), part(c, theirs[i].value); got == nil || !slices.Equal(got, want) && (c.Fun != "status.pid" || want[0] != `""`) {
			t.Errorf("%s %s:\n got %v\nSalt %v", c.Fun, c.Args, got, want)
		}
	}
}
