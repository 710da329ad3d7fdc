package minion

import (
	"cmp"
	"context"
	"log/slog"
	"path/filepath"
	"time"

	"github.com/saltwire/saltwire/auth"
	"github.com/saltwire/saltwire/crypt"
	"github.com/saltwire/saltwire/internal/uplink"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/job/target"
	"github.com/saltwire/saltwire/minion/internal/pillar"
	"github.com/saltwire/saltwire/payload"
	"github.com/saltwire/saltwire/retry"
	"github.com/saltwire/saltwire/transport"
)

const defaultRemember = 1024

// Config configures a [Minion]. It needs ID, Masters, and one of Dir, PKIDir, Key
// and Ephemeral, since a master refuses an id that comes back with a new key.
type Config struct {
	// ID is the minion's name, by which jobs are targeted. It is required.
	ID string
	// Masters are hosts, each with its request port or else on 4506. The minion works
	// for all of them at once, unless Failover is set.
	Masters []string
	// Failover uses one master at a time, in their order. Failback is how often the
	// first is then tried again; zero means never.
	Failover bool
	Failback time.Duration

	// Dir holds the folders pki and cache, which are the defaults of the next two.
	Dir string
	// PKIDir keeps the minion's key and its master's. CacheDir keeps the files of cp.cache_file, what
	// waits for a master, and the pillar's restrictions, so that a restart with a broken pillar lifts none.
	PKIDir, CacheDir string
	// Key is the minion's key. The default is minion.pem in PKIDir, which is made if missing.
	Key *crypt.PrivateKey
	// Passphrase protects minion.pem.
	Passphrase crypt.Passphrase
	// Ephemeral lets the minion make a key that it does not keep. It excludes Dir and PKIDir.
	Ephemeral bool

	// Suite chooses the algorithms for keys, signatures and encryption. They must be the master's.
	Suite crypt.Suite
	// Trust says which master to believe. By default it is the first that accepts the
	// minion, whose key is then pinned in PKIDir.
	Trust auth.Trust
	// Security has the rules for signatures and protocol versions. Its zero value is the safe one.
	Security Security

	// Transport defaults to zeromq over the system's network, with Logger.
	Transport transport.ClientConfig
	// PublishPort is the master's port for jobs. By default it is the one that the master names at sign-in.
	PublishPort int
	// RequestTimeout bounds one attempt at a request. The default is 60 s.
	RequestTimeout time.Duration
	// Retry paces connecting, requests and returns.
	Retry retry.Policy

	// Grains are added to those of the host, and replace any of the same name.
	Grains map[string]any
	// GrainSources say where the other grains come from.
	GrainSources GrainSources
	// SaltEnv is the environment of files, "base" by default. PillarEnv is that of
	// the pillar; by default the master merges all.
	SaltEnv, PillarEnv string
	// Mine says what the minion leaves with its master for other minions. By default it leaves nothing.
	Mine Mine
	// Announce adds to the events with which the minion says that it is there.
	Announce Announce

	// HostAccess adds the functions that give a master the run of the host: cmd.run,
	// cmd.run_all, cp.get_file and cp.push.
	HostAccess bool
	// Disabled names the modules, such as "cmd", whose functions the minion lacks whoever supplies them (Salt's disable_modules).
	Disabled []string
	// Startup, if set, runs once when the minion has first connected, and its return goes to that master (Salt's startup_states).
	Startup job.Call
	// Fallback gets the calls of functions that the minion lacks, such as [SaltCall].
	Fallback Handler
	// Middleware wraps every call of a function, the first outermost. The context has the job, for [JobOf], and its
	// trace, for message.TraceOf. A trace that a layer passes to next with message.WithTrace goes with the requests
	// and events of the function, and with the job's return.
	Middleware []func(next Handler) Handler
	// Modules add functions, grains and work of their own.
	Modules []Module
	// Jobs bounds the jobs that run or wait, and the returns that are held.
	Jobs Jobs
	// Hooks tell your code what the minion does. Each may be nil.
	Hooks Hooks
	// Logger is silent if nil.
	Logger *slog.Logger

	file fileOptions
}

// fileOptions are those of Salt's file that only tune the built-in functions and targets.
type fileOptions struct {
	pillar     pillar.Options
	options    payload.Raw // all of them, for config.get
	nodegroups target.Nodegroups
	// alwaysShell is cmd_safe: false.
	alwaysShell bool
}

// Security has the rules for messages beyond [Config.Trust].
type Security struct {
	// MinVersion is the lowest protocol that a master may speak: 3, the default, or 2.
	MinVersion int
	// SignRequests signs each request with the minion's key, for a master that demands it (Salt's minion_sign_messages).
	SignRequests bool
	// InsecureUnsignedPublishes takes jobs without checking the master's signature.
	// Any minion that can tamper with the connection can then send one.
	InsecureUnsignedPublishes bool
	// AutosignGrains names the grains that a sign-in shows, in clear, so that the master can accept the key by itself.
	AutosignGrains []string
	// Now dates requests, which a master may refuse if they seem old (its request_server_ttl). The default is time.Now.
	Now func() time.Time
}

// GrainSources are read by [New] and by [Minion.Refresh]. Each replaces the grains
// of those before it.
type GrainSources struct {
	// NoCore leaves out the facts about the host that [CoreGrains] finds.
	NoCore bool
	// Host are the sources with which modules add to those facts, and which NoCore leaves out too.
	// A nil value says that a grain was looked for, and that the host has none.
	Host []func(context.Context) (map[string]any, error)
	// File is a YAML map, like /etc/salt/grains. It may be missing. grains.setval writes to it.
	File string
	// Func supplies grains of your own, within a minute. After an error or a panic the last ones stay.
	Func func(context.Context) (map[string]any, error)
}

// Mine fills the master's mine after connecting, and on a timer.
type Mine struct {
	// Functions maps the names of functions to their arguments (Salt's mine_functions). Their results are
	// stored in the mine, where other minions can read them. Those that the pillar lists are added.
	Functions payload.Map
	// Interval is the time between updates, an hour by default. With a negative value only the function mine.update makes one.
	Interval time.Duration
}

// Announce shapes the events that say that the minion is there.
type Announce struct {
	// Grains names those that go into the start event.
	Grains []string
	// Legacy also fires the start event under its older tag, minion_start.
	Legacy bool
	// Ping is how often the event minion_ping says that the minion is still there. Zero means never.
	Ping time.Duration
}

// Jobs bounds the minion's work. A zero field takes its default.
type Jobs struct {
	// Max is how many jobs run at once. More wait, and start in order. The functions
	// that find and end jobs never wait. The default is 256.
	Max int
	// QueueBytes bounds the jobs that wait; one more gets a failed return. The default is 32 MiB.
	QueueBytes int
	// HeldBytes bounds the returns that wait for a master that does not answer. One
	// more is replaced by a failed return that says so. Posted events may take half as much again. The default is 64 MiB.
	HeldBytes int
	// MemoryOnly keeps held returns and events off the disk. By default those that have waited for half a second
	// are written to CacheDir, if there is one, and are sent after a restart.
	MemoryOnly bool
	// Remember is how many of the latest jids are not run again. The default is 1,024.
	Remember int
	// Ordered makes a job of several functions return a list of their results, not a map by name (Salt's multifunc_ordered).
	Ordered bool
}

// Hooks are optional, and run on goroutines of their own. Jobs wait for OnConnect and OnJob
// for a second at most, and a panic is logged. A hook's context ends when the minion is
// told to stop, or when a call has taken a minute. Calls are left out, and logged, once
// 32 MiB of them wait for a hook.
type Hooks struct {
	// OnConnect is told when the minion can both ask a master and hear its jobs, and OnDisconnect when it no longer can.
	OnConnect    func(ctx context.Context, master string)
	OnDisconnect func(ctx context.Context, master string, err error)
	// OnJob is told of each job for this minion, once, in order of arrival.
	OnJob func(context.Context, job.Job)
	// OnReturn is told of each return once its fate is known. The error is nil if a
	// master has acknowledged it, and otherwise says why none has it. Calls may overlap.
	// Each comes after OnJob has returned for its job, unless that job arrived over a
	// minute ago, or the minion was told to stop over three seconds ago.
	OnReturn func(context.Context, job.Return, error)
}

func (cfg Config) withDefaults() Config {
	if cfg.Dir != "" {
		cfg.CacheDir = cmp.Or(cfg.CacheDir, filepath.Join(cfg.Dir, "cache"))
	}
	cfg.Mine.Interval = cmp.Or(cfg.Mine.Interval, time.Hour)
	jobs := &cfg.Jobs
	jobs.Max, jobs.Remember = cmp.Or(jobs.Max, 256), cmp.Or(jobs.Remember, defaultRemember)
	jobs.QueueBytes, jobs.HeldBytes = cmp.Or(jobs.QueueBytes, 32<<20), cmp.Or(jobs.HeldBytes, 64<<20)
	return cfg
}

func (cfg *Config) link() uplink.Settings {
	return uplink.Settings{
		ID: &cfg.ID, Masters: &cfg.Masters, Dir: &cfg.Dir, PKIDir: &cfg.PKIDir, Key: &cfg.Key, Passphrase: &cfg.Passphrase, Ephemeral: &cfg.Ephemeral,
		Suite: &cfg.Suite, Trust: &cfg.Trust, Transport: &cfg.Transport, PublishPort: &cfg.PublishPort, RequestTimeout: &cfg.RequestTimeout, Retry: &cfg.Retry,
		MinVersion: &cfg.Security.MinVersion, SignRequests: &cfg.Security.SignRequests, InsecureUnsignedPublishes: &cfg.Security.InsecureUnsignedPublishes,
	}
}
