package master

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/saltwire/saltwire/auth"
	"github.com/saltwire/saltwire/auth/eauth"
	"github.com/saltwire/saltwire/crypt"
	"github.com/saltwire/saltwire/event"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/job/target"
	"github.com/saltwire/saltwire/master/fileserver"
	"github.com/saltwire/saltwire/master/pillar"
	"github.com/saltwire/saltwire/master/store"
	"github.com/saltwire/saltwire/payload"
	"github.com/saltwire/saltwire/transport"
	"github.com/saltwire/saltwire/transport/zeromq"
)

// Config configures a [Master]. It needs Dir, PKIDir, Key or Ephemeral, since a master
// that forgets its key is locked out by its own minions. All else is optional.
type Config struct {
	// Dir holds the folders pki, cache and run, which are the defaults of the next three.
	Dir string
	// PKIDir, CacheDir and SockDir are Salt's folders for keys, for jobs and minion data,
	// and for the event bus. What has no folder stays in memory.
	PKIDir, CacheDir, SockDir string
	// Key is the master's key. The default is master.pem in PKIDir, which is made if missing.
	Key *crypt.PrivateKey
	// Passphrase protects master.pem.
	Passphrase crypt.Passphrase
	// Ephemeral lets the master make a key that it does not keep.
	Ephemeral bool
	// ID names the master in the returns of runners. The default is the host's name with "_master".
	ID string

	// Endpoints defaults to zeromq on Salt's ports, on all addresses.
	Endpoints []Endpoint
	// Listen replaces the system's TCP listeners.
	Listen func(network, addr string) (net.Listener, error)
	// Limits bounds what one peer can cost.
	Limits transport.Limits
	// Events configures the event bus.
	Events Events

	// Suite has the algorithms. Where Signing or Encryption is empty, each minion chooses.
	Suite crypt.Suite
	// Auth has the rules for minions' keys, and for key rotation.
	Auth auth.Policy
	// Signing says which jobs and returns are signed. By default all jobs are, and no return needs to be.
	Signing Signing
	// Operators says who else than the master's owner may do what. Its KeyDir and
	// Tokens default to CacheDir.
	Operators eauth.Config
	// Minions says what minions may ask for, besides their own work.
	Minions MinionRules

	// Files is served under salt://. Nil serves nothing.
	Files fileserver.Source
	// Pillar makes each minion's pillar. Nil makes empty ones. If it has a Close
	// method, that is called when the master ends.
	Pillar pillar.Source
	// StateOptions replace Salt's defaults for what minions ask before they run
	// states, such as renderer, state_top and failhard.
	StateOptions payload.Map
	// Nodegroups are the named targets.
	Nodegroups target.Nodegroups

	// Syndics are the ids that may pass on the returns and events of minions below them.
	Syndics []string
	// OrderMasters publishes a job even if no key here matches, as a syndic may have minions
	// that do (Salt's order_masters). Listing Syndics turns it on.
	OrderMasters bool
	// MasterID tells a syndic with several masters where to send a job's returns (Salt's master_id).
	MasterID string
	// UniqueJIDs adds random digits to the jids that the master makes, so that they differ from
	// those of other masters (Salt's unique_jid). The members of a cluster always do.
	UniqueJIDs bool

	// Stores says where keys, jobs and the minions' data are kept. By default they are in the folders above.
	Stores Stores
	// Peers joins this master to others. Package cluster sets it, along with Stores. Nil is a master on its own.
	Peers Peers
	// Presence says how the master tells which minions are there.
	Presence Presence
	// Hooks tell your code what the master does. Each may be nil.
	Hooks Hooks
	// Middleware wraps the master's work, and Modules add features to it. LoadConfig fills in those that it was given.
	Middleware []Middleware
	Modules    []Module
	// Timeouts bound each call of your code.
	Timeouts Timeouts
	// Logger is silent if nil.
	Logger *slog.Logger

	origin     *origin // nil unless it was read from files
	needsPeers bool    // the files that it was read from name a cluster
}

// Timeouts says how long your code may take. Its context ends then, and the request that needed it fails or is tried again.
type Timeouts struct {
	// Call is for one call of a store, a hook, a login or Auth.Decide. The default is 30 seconds.
	Call time.Duration
	// Pillar is for making a pillar, for a call of Files, and for a command added with [Handle]. The default is 3 minutes.
	Pillar time.Duration
	// Command is for a runner or a wheel function. The default is 24 hours.
	Command time.Duration
	// Close is how long [Master.Close] waits for code that goes on after its context has ended. The default is 5 seconds.
	Close time.Duration
}

// Endpoint is one transport with its two ports.
type Endpoint struct {
	// Protocol defaults to zeromq.
	Protocol transport.Protocol
	// RequestAddr and PublishAddr default to ":4506" and ":4505". The port 0 takes a free one.
	RequestAddr, PublishAddr string
	// TLS wraps both ports of tcp or ws.
	TLS *tls.Config
}

// Loopback returns an endpoint on two free ports of 127.0.0.1. Nil means zeromq.
func Loopback(protocol transport.Protocol) Endpoint {
	return Endpoint{Protocol: protocol, RequestAddr: "127.0.0.1:0", PublishAddr: "127.0.0.1:0"}
}

// Events configures the master's event bus.
type Events struct {
	// Address is where other processes find the bus. The default is in SockDir, if there is one.
	Address event.Address
	// Framing says how events are packed for readers, and MaxEventSize where they are trimmed. See [event.ServerConfig].
	Framing      event.Framing
	MaxEventSize int
	// QueueBytes bounds what waits for one reader. The default is 32 MiB.
	QueueBytes int
	// NoAuth and NoRefresh leave out the events of sign-ins and of pillar requests.
	NoAuth, NoRefresh bool
}

// Signing has the rules for signatures beyond the sign-in.
type Signing struct {
	// Publish is the algorithm with which jobs are signed (Salt's publish_signing_algorithm). The default suits the master's key.
	Publish crypt.Signing
	// InsecureUnsignedPublishes saves one signature for each job. Any minion that can
	// tamper with another's connection can then send it a job.
	InsecureUnsignedPublishes bool
	// RequireSignedReturns drops returns without the minion's signature, and
	// DropBadSignatures those with a wrong one.
	RequireSignedReturns, DropBadSignatures bool
	// MaxRequestAge refuses requests that their minion dated further back (Salt's request_server_ttl).
	// It needs clocks that agree, so the default is no limit.
	MaxRequestAge time.Duration
	// KeyFile is read into Auth.SigningKey, and made if it is missing.
	KeyFile       string
	KeyPassphrase crypt.Passphrase
}

// MinionRules says what signed-in minions may do besides their own work. By default they
// may read the mine and delete their own key. The keys of the maps are regular
// expressions, which must match all of a minion's id.
type MinionRules struct {
	// Publish lists the jobs that each minion may send to others (Salt's peer). By default none may.
	Publish map[string]eauth.ACL
	// Run lists the runners that each minion may call, as rules on "@runner" (Salt's peer_run). By default none may.
	Run map[string]eauth.ACL
	// Mine lists expressions for the names that each minion may read from the mine (Salt's mine_get). Nil allows all.
	Mine map[string][]string
	// MaxUpload is the size of the largest file that cp.push may store under CacheDir. Zero allows none.
	MaxUpload int64
	// NoRevoke stops minions from deleting their own key.
	NoRevoke bool
	// Max bounds the minions that are present at once. Zero means no limit.
	Max int
}

// Stores says where a master keeps things. Each store defaults to Salt's layout in
// PKIDir or CacheDir, and without that folder to memory.
type Stores struct {
	// Keys has the minions' public keys, and Generations the secret from which the symmetric keys are derived.
	Keys        auth.KeyStore
	Generations auth.GenerationStore
	// Jobs has the jobs and their returns. A client on this host finds those of a store of your own only with client.LocalConfig.JobsElsewhere.
	Jobs store.Jobs
	// Minions has each minion's grains, pillar and mine.
	Minions store.Minions
	// Layout says how minion data and tokens are filed in CacheDir.
	// By default it is the one found there, else that of Salt 3008.
	Layout store.Layout
	// HashType is the hash by which job folders are named (Salt's hash_type). The default is sha256.
	HashType string
	// KeepJobs defaults to 24 hours. A negative value keeps them for ever.
	KeepJobs time.Duration
	// NoReturns keeps only the latest returns, in memory (Salt's job_cache: false).
	NoReturns bool
	// EndTimes has the runners jobs.* show when each job's latest return came (Salt's job_cache_store_endtime).
	// A store of your own needs the method EndTime of [store.DiskJobs] for that.
	EndTimes bool
	// NoPeerRuns keeps the runners that minions call, and their results, out of the
	// job cache (Salt's runner_returns: false).
	NoPeerRuns bool
	// NoMinionData keeps neither grains nor pillars, so targets on them expect every minion.
	NoMinionData bool
	// NoMine keeps nothing that minions send to the mine.
	NoMine bool
	// PreserveMinionData keeps a minion's data when its key is removed.
	PreserveMinionData bool
}

// Presence configures the watch on which minions are connected.
type Presence struct {
	// Events fires salt/presence/change and salt/presence/present. On zeromq and ws,
	// where subscribers are anonymous, it sends test.ping to minions that have been quiet.
	Events bool
	// Interval defaults to a minute. A quiet minion's loss shows within three of them.
	Interval time.Duration
}

// Hooks are functions that are told what the master does. Each is optional. One that stalls or panics costs only its own kind of work. A sign-in or a
// publish waits a second for its hook and then goes on. A return is acknowledged after its hook.
type Hooks struct {
	// OnSignIn is told how each sign-in ended, and OnPublish of each job that was sent.
	OnSignIn  func(context.Context, auth.Applicant, auth.Outcome)
	OnPublish func(context.Context, job.Job, job.Receipt)
	// OnReturn is told of each return once, after it is stored. That may be before OnPublish is told of its job.
	OnReturn func(context.Context, job.Return)
}

// resolve fills in the defaults, and finds what cannot work.
func (c Config) resolve() (Config, error) {
	if c.Dir != "" {
		c.PKIDir = cmp.Or(c.PKIDir, filepath.Join(c.Dir, "pki"))
		c.CacheDir = cmp.Or(c.CacheDir, filepath.Join(c.Dir, "cache"))
		c.SockDir = cmp.Or(c.SockDir, filepath.Join(c.Dir, "run"))
	}
	switch {
	case c.Ephemeral && c.PKIDir+c.CacheDir != "":
		return c, errors.New("an Ephemeral master keeps nothing, so it takes no Dir, PKIDir or CacheDir")
	case !c.Ephemeral && c.PKIDir == "" && c.Key == nil:
		return c, errors.New("a master needs Dir, PKIDir or Key to keep its identity, or else Ephemeral")
	case c.Minions.MaxUpload > 0 && c.CacheDir == "":
		return c, errors.New("uploads need a CacheDir")
	case c.needsPeers && c.Peers == nil:
		return c, errors.New("the configuration has saltwire: {nats: ...}, so pass it through cluster.Join first")
	case c.Peers != nil && (c.Presence.Events || c.Minions.Max > 0 || c.Stores.NoReturns):
		return c, errors.New("a cluster cannot honour presence_events, max_minions or job_cache: false")
	case c.Signing.KeyFile != "" && c.Auth.SigningKey != nil:
		return c, errors.New("set Signing.KeyFile or Auth.SigningKey, not both")
	case min(c.Presence.Interval, c.Timeouts.Call, c.Timeouts.Pillar, c.Timeouts.Command, c.Timeouts.Close) < 0:
		return c, errors.New("neither a timeout nor the interval of presence checks can be negative")
	}
	for _, id := range c.Syndics {
		if err := job.CheckMinionID(id); err != nil {
			return c, fmt.Errorf("syndics: %w", err)
		}
	}
	if c.ID == "" {
		host, _ := os.Hostname()
		c.ID = host + "_master"
	}
	if c.Endpoints = slices.Clone(c.Endpoints); len(c.Endpoints) == 0 {
		c.Endpoints = []Endpoint{{}}
	}
	for i := range c.Endpoints {
		e := &c.Endpoints[i]
		e.RequestAddr, e.PublishAddr = cmp.Or(e.RequestAddr, ":4506"), cmp.Or(e.PublishAddr, ":4505")
		if e.Protocol == nil {
			e.Protocol = zeromq.Protocol()
		}
	}
	if c.Listen == nil {
		c.Listen = net.Listen
	}
	if c.Events.Address == (event.Address{}) && c.SockDir != "" {
		c.Events.Address = event.MasterAddress(c.SockDir)
	}
	c.Events.QueueBytes = cmp.Or(c.Events.QueueBytes, 32<<20)
	c.OrderMasters = c.OrderMasters || len(c.Syndics) > 0
	c.Stores.KeepJobs = cmp.Or(c.Stores.KeepJobs, 24*time.Hour)
	c.Presence.Interval = cmp.Or(c.Presence.Interval, time.Minute)
	t := &c.Timeouts
	t.Call, t.Pillar, t.Command, t.Close = cmp.Or(t.Call, 30*time.Second), cmp.Or(t.Pillar, 3*time.Minute), cmp.Or(t.Command, 24*time.Hour), cmp.Or(t.Close, 5*time.Second)
	if c.Files == nil {
		c.Files = fileserver.FS(emptyFS{})
	}
	return c, job.CheckMinionID(c.ID)
}

// emptyFS has no files.
type emptyFS struct{}

func (emptyFS) Open(string) (fs.File, error) { return nil, fs.ErrNotExist }
