package syndic

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"strings"
	"time"

	"github.com/saltwire/saltwire/auth"
	"github.com/saltwire/saltwire/crypt"
	"github.com/saltwire/saltwire/internal/saltconfig"
	"github.com/saltwire/saltwire/internal/uplink"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/retry"
	"github.com/saltwire/saltwire/transport"
)

// Config configures a [Syndic]. It needs ID, Masters, and one of Dir, PKIDir, Key and Ephemeral.
type Config struct {
	// ID is the name under which the syndic signs in above. It is required.
	ID string
	// Masters are the upper ones: hosts, each with its request port or else on 4506.
	// They need one key, or keys that one signing key vouches for.
	Masters []string
	// MasterID is the lower master's master_id. A job that carries it has come round, and is dropped.
	MasterID string

	// PKIDir keeps minion.pem and syndic_master.pub. The default is pki in Dir.
	Dir, PKIDir string
	// Key is the syndic's key. The default is minion.pem in PKIDir, which is made if missing.
	Key *crypt.PrivateKey
	// Passphrase protects minion.pem.
	Passphrase crypt.Passphrase
	// Ephemeral lets the syndic make a key that it does not keep. It excludes Dir and PKIDir.
	Ephemeral bool

	// Suite has the algorithms, which must be the upper masters'.
	Suite crypt.Suite
	// Trust says which master to believe. By default it is the first that accepts the
	// syndic, whose key is then pinned in PKIDir.
	Trust auth.Trust
	// Security has the rules for signatures and protocol versions. Its zero value is the safe one.
	Security Security

	// Transport defaults to zeromq over the system's network, with Logger.
	Transport transport.ClientConfig
	// PublishPort replaces the port that an upper master announces.
	PublishPort int
	// RequestTimeout bounds one attempt at a request. The default is 60 s.
	RequestTimeout time.Duration
	// Retry paces connecting, publishing below, and returns.
	Retry retry.Policy

	// BacklogBytes bounds what waits for each upper master, and the jobs that wait for the
	// lower one. Beyond it events are dropped, and returns are read from the lower master's
	// job cache when their turn comes. The default is 64 MiB.
	BacklogBytes int
	// JobsOnly passes up only the events of jobs (Salt's syndic_mode: cluster). By default all go up.
	JobsOnly bool
	// Hooks tell your code what the syndic does. Each may be nil.
	Hooks Hooks
	// Logger is silent if nil.
	Logger *slog.Logger
}

// Security has the rules for messages beyond [Config.Trust].
type Security struct {
	// MinVersion is the lowest protocol that a master may speak: 3, the default, or 2.
	MinVersion int
	// SignRequests signs each request with the syndic's key, for a master that demands it (Salt's minion_sign_messages).
	SignRequests bool
	// InsecureUnsignedPublishes takes jobs without checking the master's signature.
	// Any minion that can tamper with the connection can then send one.
	InsecureUnsignedPublishes bool
}

// Hooks are optional. One that stalls or panics holds up no job; its context ends after 30 s.
type Hooks struct {
	// OnJob is told of each job from above, with the error if the lower master did not take it.
	OnJob func(context.Context, job.Job, error)
}

func (cfg *Config) link() uplink.Settings {
	return uplink.Settings{
		ID: &cfg.ID, Masters: &cfg.Masters, Dir: &cfg.Dir, PKIDir: &cfg.PKIDir, Key: &cfg.Key, Passphrase: &cfg.Passphrase, Ephemeral: &cfg.Ephemeral,
		Suite: &cfg.Suite, Trust: &cfg.Trust, Transport: &cfg.Transport, PublishPort: &cfg.PublishPort, RequestTimeout: &cfg.RequestTimeout, Retry: &cfg.Retry,
		MinVersion: &cfg.Security.MinVersion, SignRequests: &cfg.Security.SignRequests, InsecureUnsignedPublishes: &cfg.Security.InsecureUnsignedPublishes,
	}
}

// LoadConfig reads the files "master" and "minion" in Salt's configuration folder. As in
// salt-syndic, the second gives the id, the keys and the options of the link.
// For the lower master, pass the same folder to client.LoadConfig. The logger may be nil.
func LoadConfig(dir string, logger *slog.Logger) (Config, error) {
	lower, err := saltconfig.Load(dir, saltconfig.Master)
	if err != nil {
		return Config{}, err
	}
	own, err := saltconfig.Load(dir, saltconfig.Minion)
	if err != nil {
		return Config{}, err
	}
	lower.Refuse(saltconfig.Syndic)
	own.Refuse(saltconfig.Syndic)
	both := own.Over(lower)
	if !both.Raw("syndic_master").Truthy() {
		lower.Errorf("syndic_master", "name the upper master")
	}
	cfg := Config{
		Masters: uplink.LoadMasters(both, "syndic_master", ""), MasterID: both.String("master_id", ""),
		JobsOnly: strings.EqualFold(both.String("syndic_mode", "sync"), "cluster"), Logger: logger,
	}
	cfg.link().Load(own)
	cfg.Trust.Fingerprint = cmp.Or(both.String("syndic_finger", ""), cfg.Trust.Fingerprint)
	if err := errors.Join(lower.Err(), own.Err()); err != nil {
		return Config{}, err
	}
	return cfg, own.SaveID()
}
