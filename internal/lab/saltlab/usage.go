//go:build unix

package saltlab

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// clockTick is Linux's unit of CPU time in /proc.
const clockTick = 10 * time.Millisecond

// Usage is what a daemon's processes have cost so far.
type Usage struct {
	// CPU is user and system time, with that of ended children, in steps of 10 ms for each process.
	CPU time.Duration
	// Memory is the proportional set size in bytes, which counts a shared page once.
	Memory int64
	// Peak is the most that its largest process has had resident.
	Peak      int64
	Processes int
}

// Usage measures the running daemon with all that it has started.
func (n *Node) Usage() Usage {
	n.t.Helper()
	var u Usage
	if n.group != nil {
		for pid, cpu := range groupMembers(n.group.id()) {
			u.CPU += cpu
			u.Memory += procSize(pid, "smaps_rollup", "Pss")
			u.Peak = max(u.Peak, procSize(pid, "status", "VmHWM"))
			u.Processes++
		}
	}
	if u.Processes == 0 {
		n.t.Fatalf("saltlab: found no process of the %s in /proc", n.role)
	}
	return u
}

// groupMembers returns the CPU time of each live process of a group but its guard,
// and of their descendants in other groups.
func groupMembers(id int) map[string]time.Duration {
	group := strconv.Itoa(id)
	// After the name come state, parent and group; utime, stime, cutime and cstime are 11 to 14.
	live := map[string][]string{}
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		if pid := entry.Name(); pid[0] >= '0' && pid[0] <= '9' && pid != group {
			stat, _ := os.ReadFile("/proc/" + pid + "/stat")
			fields := strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')')+1:]))
			if len(fields) >= 18 && (fields[0] != "Z" || fields[17] != "1") {
				live[pid] = fields
			}
		}
	}
	members := map[string]time.Duration{}
	for pid, fields := range live {
		ancestor := fields
		for ancestor != nil && ancestor[2] != group {
			ancestor = live[ancestor[1]]
		}
		if ancestor == nil {
			continue
		}
		for _, field := range fields[11:15] {
			ticks, _ := strconv.ParseInt(field, 10, 64)
			members[pid] += time.Duration(ticks) * clockTick
		}
	}
	return members
}

// Pause stops the daemon, and returns once none of its threads runs.
func (n *Node) Pause() (resume func()) {
	n.Signal(syscall.SIGSTOP)
	Await(n.t, "the "+n.role+" to stop", func() bool {
		for pid := range groupMembers(n.group.id()) {
			threads, _ := filepath.Glob("/proc/" + pid + "/task/*/stat")
			for _, thread := range threads {
				if stat, err := os.ReadFile(thread); err == nil && !strings.Contains(string(stat), ") T ") {
					return false
				}
			}
		}
		return true
	})
	return func() { n.Signal(syscall.SIGCONT) }
}

// PeakMemory returns the most bytes that a running process has had resident.
func PeakMemory(pid int) int64 { return procSize(strconv.Itoa(pid), "status", "VmHWM") }

func procSize(pid, file, field string) int64 {
	text, _ := os.ReadFile("/proc/" + pid + "/" + file)
	_, rest, _ := strings.Cut(string(text), "\n"+field+":")
	number, _, _ := strings.Cut(strings.TrimSpace(rest), " ")
	kib, _ := strconv.ParseInt(number, 10, 64)
	return kib << 10
}
