package host

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/shirou/gopsutil/v4/cpu"
	"github.com/shirou/gopsutil/v4/mem"
	psnet "github.com/shirou/gopsutil/v4/net"

	"github.com/saltwire/saltwire/minion/internal/function"
	"github.com/saltwire/saltwire/minion/internal/proc"
	"github.com/saltwire/saltwire/minion/internal/system"
)

type cpuTimes struct{ User, Nice, System, Idle, Iowait, IRQ, Softirq, Steal, Guest, GuestNice float64 }

// total leaves out the guests, whose time is in User and Nice too.
func (t cpuTimes) total() float64 {
	return t.User + t.Nice + t.System + t.Idle + t.Iowait + t.IRQ + t.Softirq + t.Steal
}

type perCPUArgs struct{ PerCPU bool }

func (a perCPUArgs) times(ctx context.Context) (all []cpuTimes, _ error) {
	read, err := cpu.TimesWithContext(ctx, a.PerCPU)
	for _, t := range read {
		all = append(all, cpuTimes{t.User, t.Nice, t.System, t.Idle, t.Iowait, t.Irq, t.Softirq, t.Steal, t.Guest, t.GuestNice})
	}
	if err == nil && len(all) == 0 {
		err = errors.New("the host tells of no processor")
	}
	return all, err
}

// oneOrEach returns the value of the whole host, or the list of those of its processors.
func oneOrEach[T any](a perCPUArgs, all []T, err error) (any, error) {
	if err != nil || a.PerCPU {
		return all, err
	}
	return all[0], nil
}

type percentArgs struct {
	Interval function.Seconds `default:"0.1"`
	perCPUArgs
}

func cpuPercent(ctx context.Context, a percentArgs) (any, error) {
	if a.Interval == 0 {
		return nil, function.Decline("interval", "want more than 0")
	}
	before, err := a.times(ctx)
	if err = cmp.Or(err, function.Sleep(ctx, a.Interval.Duration())); err != nil {
		return nil, err
	}
	now, err := a.times(ctx)
	percents := make([]float64, min(len(before), len(now)))
	for i := range percents {
		passed := now[i].total() - before[i].total()
		percents[i] = proc.Percent(max(0, passed-(now[i].Idle+now[i].Iowait-before[i].Idle-before[i].Iowait)), passed)
	}
	return oneOrEach(a.perCPUArgs, percents, err)
}

type allArgs struct{ All bool }

// partitions are, unless all are wanted, those that lie on a device.
func partitions(_ context.Context, a allArgs) ([]proc.Mount, error) {
	mounts, err := proc.Mounts()
	types, _ := proc.Read("filesystems")
	for i := range mounts {
		if mounts[i].Device == "none" {
			mounts[i].Device = ""
		}
	}
	return slices.DeleteFunc(mounts, func(m proc.Mount) bool {
		return !a.All && (m.Device == "" || m.Fstype != "zfs" && !strings.Contains("\n"+types, "\n\t"+m.Fstype+"\n"))
	}), err
}

func partitionUsage(ctx context.Context, a allArgs) (any, error) {
	type partition struct {
		proc.Mount
		proc.Usage
	}
	mounts, err := partitions(ctx, a)
	all := make([]partition, len(mounts))
	for i := 0; i < len(mounts) && err == nil; i++ {
		all[i].Mount = mounts[i]
		all[i].Usage, err = proc.UsageOf(mounts[i].Mountpoint)
	}
	return all, err
}

// counted returns the named counters of one device, false if there is no such device, or the sums over all.
func counted(names, wanted string, devices map[string][]uint64) any {
	if wanted != "" && devices[wanted] == nil {
		return false
	}
	sums := map[string]uint64{}
	for device, counts := range devices {
		for i, name := range strings.Fields(names) {
			if wanted == "" || wanted == device {
				sums[name] += counts[i]
			}
		}
	}
	return sums
}

func networkCounters(ctx context.Context, a struct{ Interface string }) (any, error) {
	read, err := psnet.IOCountersWithContext(ctx, true)
	devices := map[string][]uint64{}
	for _, c := range read {
		devices[c.Name] = []uint64{c.BytesSent, c.BytesRecv, c.PacketsSent, c.PacketsRecv, c.Errin, c.Errout, c.Dropin, c.Dropout}
	}
	return counted("bytes_sent bytes_recv packets_sent packets_recv errin errout dropin dropout", a.Interface, devices), err
}

// diskCounters leaves partitions out of the sums, as their disks count them too.
func diskCounters(_ context.Context, a struct{ Device string }) (any, error) {
	text, err := proc.Read("diskstats")
	devices := map[string][]uint64{}
	for row := range proc.Rows(text) {
		if len(row) < 14 || a.Device == "" && !system.IsDir("/sys/block/"+strings.ReplaceAll(row[2], "/", "!")) {
			continue
		}
		column := func(i int) uint64 { n, _ := strconv.ParseUint(row[i], 10, 64); return n }
		devices[row[2]] = []uint64{column(3), column(7), column(5) * 512, column(9) * 512, column(6), column(10), column(4), column(8), column(12)}
	}
	return counted("read_count write_count read_bytes write_bytes read_time write_time read_merged_count write_merged_count busy_time", a.Device, devices), err
}

func bootTime() (time.Time, error) {
	text, err := proc.Read("stat")
	seconds, numberErr := strconv.ParseInt(after(strings.Fields(text), "btime"), 10, 64)
	return time.Unix(seconds, 0), cmp.Or(err, numberErr)
}

func psFunctions() function.Table {
	type none = function.None
	return function.Join(processFunctions(), function.Table{
		"ps.cpu_percent":          fact("Says how busy the processors are during some seconds.", cpuPercent),
		"ps.disk_partitions":      fact("Lists the file systems.", partitions),
		"ps.disk_partition_usage": fact("Lists the file systems with their use.", partitionUsage),
		"ps.network_io_counters":  fact("Returns the counters of the network, or of one interface.", networkCounters),
		"ps.disk_io_counters":     fact("Returns the counters of all disks, or of one.", diskCounters),
		"ps.virtual_memory":       fact("Returns the use of the memory.", func(context.Context, none) (proc.Memory, error) { return proc.ReadMemory() }),
		"ps.disk_usage": fact("Returns the use of the file system in which a path lies.", func(_ context.Context, a pathArgs) (proc.Usage, error) {
			return proc.UsageOf(a.Path)
		}),
		"ps.num_cpus": fact("Returns the number of processors.", func(ctx context.Context, _ none) (int, error) {
			all, err := perCPUArgs{true}.times(ctx)
			return len(all), err
		}),
		"ps.cpu_times": fact("Returns the seconds that the processors have spent in each state.", func(ctx context.Context, a perCPUArgs) (any, error) {
			all, err := a.times(ctx)
			return oneOrEach(a, all, err)
		}),
		"ps.total_physical_memory": fact("Returns the bytes of memory.", func(context.Context, none) (uint64, error) {
			memory, err := proc.ReadMemory()
			return memory.Total, err
		}),
		"ps.swap_memory": fact("Returns the use of the swap space.", func(ctx context.Context, _ none) (map[string]any, error) {
			s, err := mem.SwapMemoryWithContext(ctx)
			if err != nil {
				return nil, err
			}
			return map[string]any{"total": s.Total, "used": s.Used, "free": s.Free, "percent": proc.Percent(float64(s.Used), float64(s.Total)), "sin": s.Sin, "sout": s.Sout}, nil
		}),
		"ps.boot_time": fact("Returns when the host started.", func(_ context.Context, a struct{ TimeFormat string }) (any, error) {
			boot, err := bootTime()
			if err != nil || a.TimeFormat == "" {
				return boot.Unix(), err
			}
			return formatTime("time_format", boot, a.TimeFormat)
		}),
	})
}
