package calls

import (
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/saltwire/saltwire/payload"
)

// Grains has the grains that most programs read. One that the minion lacks is zero.
type Grains struct {
	ID, Host, FQDN, Kernel, KernelRelease string
	OS, OSFamily, OSRelease, CPUArch      string
	SaltVersion                           string
	CPUs                                  int
	// Memory is in bytes, rounded to MiB.
	Memory int64
	// All has every grain.
	All payload.Raw
}

// UnmarshalPayload implements [payload.Unmarshaler]. Anyone on a minion can replace a grain, so one of another type counts as missing.
func (g *Grains) UnmarshalPayload(r payload.Raw) error {
	if r.Kind() != payload.KindMap {
		return r.Decode(new(struct{}))
	}
	*g = Grains{All: r}
	for name, field := range map[string]*string{
		"id": &g.ID, "host": &g.Host, "fqdn": &g.FQDN, "kernel": &g.Kernel, "kernelrelease": &g.KernelRelease, "os": &g.OS,
		"os_family": &g.OSFamily, "osrelease": &g.OSRelease, "cpuarch": &g.CPUArch, "saltversion": &g.SaltVersion,
	} {
		*field, _ = r.Get(name).Text()
	}
	var cpus, memory number
	_, _ = cpus.UnmarshalPayload(r.Get("num_cpus")), memory.UnmarshalPayload(r.Get("mem_total"))
	g.CPUs, g.Memory = int(cpus), int64(memory)<<20
	return nil
}

// number is an integer that may come as text, with a percent sign. df prints a dash for one that it does not know.
type number int64

func (n *number) UnmarshalPayload(r payload.Raw) error {
	text, isText := r.Text()
	if !isText {
		var f float64 // Windows sends those
		err := r.Decode(&f)
		*n = number(f)
		return err
	} else if text == "-" {
		return nil
	}
	value, err := strconv.ParseInt(strings.TrimSuffix(text, "%"), 10, 64)
	*n = number(value)
	return err
}

// Command is how a command has ended.
type Command struct {
	PID, Retcode   int
	Stdout, Stderr string
}

// Disk is a mounted file system.
type Disk struct {
	Filesystem string
	// Size, Used and Available are in bytes. Blocks that are reserved for root are neither used nor available.
	Size, Used, Available int64
	// Percent is the share that is used, as df prints it.
	Percent int
}

// UnmarshalPayload implements [payload.Unmarshaler].
func (d *Disk) UnmarshalPayload(r payload.Raw) error {
	var sent struct {
		Filesystem                string
		Blocks                    number `json:"1K-blocks"`
		Halves                    number `json:"512-blocks"` // macOS
		Used, Available, Capacity number
	}
	err, unit := r.Decode(&sent), int64(1024)
	if sent.Halves > 0 {
		sent.Blocks, unit = sent.Halves, 512
	}
	*d = Disk{sent.Filesystem, int64(sent.Blocks) * unit, int64(sent.Used) * unit, int64(sent.Available) * unit, int(sent.Capacity)}
	return err
}

// Interface is a network interface.
type Interface struct {
	Up  bool
	MAC string
	// Addresses has those of both families, secondary ones included, each with the length of its network.
	Addresses []netip.Prefix
}

// UnmarshalPayload implements [payload.Unmarshaler].
func (i *Interface) UnmarshalPayload(r payload.Raw) error {
	type address struct {
		Address   netip.Addr
		Netmask   netip.Addr
		Prefixlen *number
	}
	var sent struct {
		Up                     bool
		Hwaddr                 string
		Inet, Inet6, Secondary []address
	}
	err := r.Decode(&sent)
	*i = Interface{Up: sent.Up, MAC: sent.Hwaddr}
	for _, a := range slices.Concat(sent.Inet, sent.Inet6, sent.Secondary) {
		bits := a.Address.BitLen()
		if a.Netmask.IsValid() {
			bits, _ = net.IPMask(a.Netmask.AsSlice()).Size()
		} else if a.Prefixlen != nil {
			bits = int(*a.Prefixlen)
		}
		i.Addresses = append(i.Addresses, netip.PrefixFrom(a.Address, bits))
	}
	return err
}

// Uptime says how long a host has run.
type Uptime struct {
	Duration time.Duration
	Users    int
}

// UnmarshalPayload implements [payload.Unmarshaler].
func (u *Uptime) UnmarshalPayload(r payload.Raw) error {
	var sent struct{ Seconds, Users number }
	err := r.Decode(&sent)
	*u = Uptime{time.Duration(sent.Seconds) * time.Second, int(sent.Users)}
	return err
}

// Load is a host's load average.
type Load struct {
	Minute         float64 `json:"1-min"`
	FiveMinutes    float64 `json:"5-min"`
	FifteenMinutes float64 `json:"15-min"`
}

// Memory has the lines of /proc/meminfo, such as "MemAvailable". Sizes are in bytes; the rest are counts.
type Memory map[string]int64

// UnmarshalPayload implements [payload.Unmarshaler].
func (m *Memory) UnmarshalPayload(r payload.Raw) error {
	var sent map[string]struct {
		Value number
		Unit  string
	}
	err := r.Decode(&sent)
	*m = Memory{}
	for name, line := range sent {
		if (*m)[name] = int64(line.Value); line.Unit == "kB" {
			(*m)[name] <<= 10
		}
	}
	return err
}
