package calls

import (
	"context"
	"maps"
	"net/netip"
	"strings"

	"github.com/saltwire/saltwire/client"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/job/target"
	"github.com/saltwire/saltwire/payload"
)

// Func is a minion's function with its arguments. T is what it returns.
type Func[T any] struct {
	// Name is the function, such as "disk.usage". Args are its positional arguments, and Kwargs its keywords.
	Name   string
	Args   []any
	Kwargs map[string]any
}

// Request returns the job, for the client's other ways to start one. Read its results as a T.
func (f Func[T]) Request(to target.Target) job.Request {
	return job.Request{Target: to, Fun: f.Name, Args: f.Args, Kwargs: f.Kwargs}
}

// On runs the function on a target, as [client.Call] does.
func (f Func[T]) On(ctx context.Context, c *client.Client, to target.Target) (map[string]T, error) {
	return client.Call[T](ctx, c, f.Request(to))
}

// With returns the function with one more named argument.
func (f Func[T]) With(name string, value any) Func[T] {
	kwargs := map[string]any{}
	maps.Copy(kwargs, f.Kwargs)
	kwargs[name], f.Kwargs = value, kwargs
	return f
}

func named[T any](name string) Func[T] { return Func[T]{Name: name} }

// Ping is test.ping.
func Ping() Func[bool] { return named[bool]("test.ping") }

// Version is test.version: the minion's release of Salt.
func Version() Func[string] { return named[string]("test.version") }

// AllGrains is grains.items.
func AllGrains() Func[Grains] { return named[Grains]("grains.items") }

// Grain is grains.get, for a key such as "os" or "disks:0". A missing grain gives the zero value.
func Grain[T any](key string) Func[T] {
	return named[T]("grains.get").With("key", key).With("default", nil)
}

// SetGrain is grains.setval. It returns the key with its new value.
func SetGrain(key string, value any) Func[map[string]payload.Raw] {
	return named[map[string]payload.Raw]("grains.setval").With("key", key).With("val", value)
}

// AllPillar is pillar.items, which has the master compile the pillar anew.
func AllPillar[T any]() Func[T] { return named[T]("pillar.items") }

// Pillar is pillar.get, which reads what the minion has in memory. A missing key gives the zero value.
func Pillar[T any](key string) Func[T] {
	return named[T]("pillar.get").With("key", key).With("default", nil)
}

// RefreshPillar is saltutil.refresh_pillar. It returns once the minion has the new pillar.
func RefreshPillar() Func[bool] { return named[bool]("saltutil.refresh_pillar").With("wait", true) }

// ApplyState is state.apply: the highstate, or the named SLS files. Each state is reported to [client.Progress] as it ends.
// Add With("test", true) for a dry run. A minion with a failed state is left out by [Func.On]; [client.Results] has its run too.
func ApplyState(sls ...string) Func[job.StateRun] {
	f := named[job.StateRun]("state.apply").With("state_events", true)
	if len(sls) > 0 {
		f = f.With("mods", strings.Join(sls, ","))
	}
	return f
}

// Run is cmd.run: a line for the minion's shell, and its output. A line that exits with another code than 0 has failed.
func Run(line string) Func[string] { return named[string]("cmd.run").With("cmd", line) }

// RunAll is cmd.run_all, which keeps the two outputs apart.
func RunAll(line string) Func[Command] { return named[Command]("cmd.run_all").With("cmd", line) }

// Packages is pkg.list_pkgs: the versions of each installed package.
func Packages() Func[map[string][]string] {
	return named[map[string][]string]("pkg.list_pkgs").With("versions_as_list", true)
}

// PackageVersion is pkg.version. It is empty if the package is not installed.
func PackageVersion(name string) Func[string] {
	return Func[string]{Name: "pkg.version", Args: []any{name}}
}

// Upgrades is pkg.list_upgrades: the newer version of each package that has one. With refresh the minion fetches its indexes first.
func Upgrades(refresh bool) Func[map[string]string] {
	return named[map[string]string]("pkg.list_upgrades").With("refresh", refresh)
}

// Services is service.get_all.
func Services() Func[[]string] { return named[[]string]("service.get_all") }

// ServiceRuns is service.status, for one service and not a pattern.
func ServiceRuns(name string) Func[bool] { return named[bool]("service.status").With("name", name) }

// RestartService is service.restart.
func RestartService(name string) Func[bool] { return named[bool]("service.restart").With("name", name) }

// DiskUsage is disk.usage, by mount point.
func DiskUsage() Func[map[string]Disk] { return named[map[string]Disk]("disk.usage") }

// Interfaces is network.interfaces, by name.
func Interfaces() Func[map[string]Interface] {
	return named[map[string]Interface]("network.interfaces")
}

// Addresses is network.ip_addrs: the IPv4 addresses but those of loopback.
func Addresses() Func[[]netip.Addr] { return named[[]netip.Addr]("network.ip_addrs") }

// HostUptime is status.uptime.
func HostUptime() Func[Uptime] { return named[Uptime]("status.uptime") }

// LoadAverage is status.loadavg.
func LoadAverage() Func[Load] { return named[Load]("status.loadavg") }

// MemoryUsage is status.meminfo, of a minion on Linux.
func MemoryUsage() Func[Memory] { return named[Memory]("status.meminfo") }

// Mine is mine.get: what the minions that match a glob have stored under a function's name, by id.
func Mine[T any](glob, fun string) Func[map[string]T] {
	return named[map[string]T]("mine.get").With("tgt", glob).With("fun", fun)
}

// UpdateMine is mine.update. What it returns differs between releases.
func UpdateMine() Func[payload.Raw] { return named[payload.Raw]("mine.update") }
