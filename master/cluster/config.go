package cluster

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"regexp"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/saltwire/saltwire/internal/saltconfig"
	"github.com/saltwire/saltwire/payload"
	"github.com/saltwire/saltwire/retry"
)

const defaultName = "saltwire"

// Config says where a cluster's state is.
type Config struct {
	// URL lists NATS servers, separated by commas. It may have a user and password, or a token.
	URL string
	// Name tells clusters on one NATS apart. It has letters, digits and hyphens; the default is "saltwire".
	Name string
	// CredentialsFile is a NATS .creds file.
	CredentialsFile string
	// TLS, if set, is used for the connections to NATS.
	TLS *tls.Config
	// Options are applied last, as for another kind of login.
	Options []nats.Option
	// Replicas is how many servers hold each stream. The default is 3, or 1 if NATS is not
	// clustered. It counts when the streams are made; change it afterwards with NATS's own tools.
	Replicas int
	// ImportKeys brings the minion keys in the master's PKIDir into the cluster, the first time that
	// the folder joins. Ids that the cluster knows, or has deleted, stay as they are there.
	ImportKeys bool
	// Timeout is how long a call waits for NATS before it fails with job.ErrUnavailable.
	// The default, 20 s, outlasts the election of a new leader.
	Timeout time.Duration
	// Retry paces the attempts within that time, and those of [Join].
	Retry retry.Policy
}

// Format prints the configuration without its URL, which may have a password.
func (c Config) Format(f fmt.State, _ rune) {
	_, _ = fmt.Fprintf(f, "cluster %q", cmp.Or(c.Name, defaultName))
}

// LogValue hides the URL from log/slog.
func (c Config) LogValue() slog.Value { return slog.StringValue(fmt.Sprint(c)) }

func (c Config) resolve() (Config, error) {
	c.Name, c.Timeout = cmp.Or(c.Name, defaultName), cmp.Or(c.Timeout, 20*time.Second)
	if c.Retry.Backoff == nil {
		c.Retry.Backoff = retry.Exponential(50*time.Millisecond, time.Second)
	}
	switch {
	case c.URL == "":
		return c, errors.New("a cluster needs the URL of NATS")
	case !regexp.MustCompile(`^[A-Za-z0-9-]{1,64}$`).MatchString(c.Name):
		return c, fmt.Errorf("the cluster's name %q may have only letters, digits and hyphens", c.Name)
	case c.Replicas < 0 || c.Replicas > 5 || c.Timeout < 0:
		return c, errors.New("a cluster has 1 to 5 replicas, and a positive timeout")
	}
	return c, nil
}

// LoadConfig reads saltwire: {nats: ...} from the file "master" in Salt's configuration
// folder. Without that option the URL is empty. It takes no logger, as a member uses its master's.
func LoadConfig(dir string) (Config, error) {
	c, err := saltconfig.Load(dir, saltconfig.Master)
	if err != nil {
		return Config{}, err
	}
	own := c.Saltwire()
	if own.Raw("nats").Kind() != payload.KindMap {
		return Config{URL: strings.Join(own.Strings("nats"), ",")}, c.Err()
	}
	options := own.Sub("nats")
	cfg := Config{
		URL: strings.Join(options.Strings("url"), ","), Name: options.String("name", ""),
		CredentialsFile: options.String("credentials", ""), TLS: options.ClientTLS(),
		Replicas: options.Int("replicas", 0), ImportKeys: options.Bool("import_keys", false), Timeout: options.Seconds("timeout", 0),
	}
	for _, name := range options.Names() {
		switch name {
		case "url", "name", "credentials", "ssl", "replicas", "import_keys", "timeout":
		default:
			options.Errorf(name, "unknown option")
		}
	}
	if cfg.URL == "" {
		own.Errorf("nats", "url is missing")
	}
	return cfg, c.Err()
}
