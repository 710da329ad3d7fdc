package cli

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/spf13/pflag"
	"golang.org/x/term"

	"github.com/saltwire/saltwire/client"
	"github.com/saltwire/saltwire/client/saltapi"
	"github.com/saltwire/saltwire/config"
	"github.com/saltwire/saltwire/internal/py"
	"github.com/saltwire/saltwire/internal/saltyaml"
	"github.com/saltwire/saltwire/internal/textfile"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/payload"
)

// reach is the way to the master.
type reach struct {
	dir, url, caFile string
	auth             job.Credentials
}

func (r *reach) define(flags *pflag.FlagSet) {
	short := "a"
	if flags.ShorthandLookup(short) != nil { // the command has its own use for it
		short = ""
	}
	flags.StringVarP(&r.dir, "config-dir", "c", cmp.Or(os.Getenv("SALT_CONFIG_DIR"), "/etc/salt"), "Salt's configuration `folder`")
	flags.StringVarP(&r.auth.Eauth, "auth", short, "", "log in with this `back end` of external_auth, such as pam")
	flags.StringVar(&r.auth.User, "username", "", "the `name` to log in with; it is asked for if missing")
	flags.StringVar(&r.auth.Password, "password", "", "its `password`; it is asked for if missing. Other users of this host can see it here")
	flags.StringVar(&r.url, "url", "", "go through the gateway at this `URL`; the default is $SALTAPI_URL, unless -c is given")
	flags.StringVar(&r.caFile, "ca-file", "", "the `file` of the certificates that the gateway's is checked against")
}

// options returns the master's file, with the user's .saltrc on top.
func (r *reach) options() (*config.Section, error) {
	options, err := config.LoadMaster(r.dir)
	if err != nil && r.url == "" {
		return nil, err
	} else if err != nil { // a gateway needs none
		options, _ = config.FromMap(nil)
	}
	home, _ := os.UserHomeDir()
	path := filepath.Join(home, ".saltrc")
	text, err := textfile.Read(path)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) || home == "" {
		return options, nil
	}
	var merged payload.Map
	if err == nil {
		merged, err = overlay(options.All(), text)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return config.FromMap(merged)
}

func overlay(base payload.Raw, yaml []byte) (merged payload.Map, _ error) {
	own, err := saltyaml.LoadMap(yaml)
	if err != nil {
		return nil, err
	}
	top, err := py.Encode(own)
	if err != nil {
		return nil, err
	}
	return merged, payload.Overlay(base, top).Decode(&merged)
}

// settle takes what the flags have left open from the variables that the program pepper reads too.
func (r *reach) settle(flags *pflag.FlagSet) {
	if r.url == "" && !flags.Changed("config-dir") {
		r.url = os.Getenv("SALTAPI_URL")
	}
	if r.url != "" {
		r.auth.Eauth = cmp.Or(r.auth.Eauth, os.Getenv("SALTAPI_EAUTH"), "pam")
	}
	r.auth.User, r.auth.Password = cmp.Or(r.auth.User, os.Getenv("SALTAPI_USER")), cmp.Or(r.auth.Password, os.Getenv("SALTAPI_PASS"))
}

func (r *reach) askFor(ctx context.Context, mayAsk bool) (err error) {
	fd := int(os.Stdin.Fd())
	if r.auth.User != "" && r.auth.Password != "" {
		return nil
	} else if !mayAsk || !term.IsTerminal(fd) {
		return Usagef("give --username and --password, or set SALTAPI_USER and SALTAPI_PASS")
	}
	if r.auth.User == "" {
		r.auth.User, err = ask(ctx, os.Stderr, "username: ", readLine)
	}
	if state, _ := term.GetState(fd); r.auth.Password == "" && err == nil && state != nil {
		r.auth.Password, err = ask(ctx, os.Stderr, "password: ", func() (string, error) {
			password, err := term.ReadPassword(fd)
			return string(password), err
		})
		_ = term.Restore(fd, state) // after an interrupt it would show nothing that is typed
		fmt.Fprintln(os.Stderr)
	}
	return err
}

func (c *Command) connect(ctx context.Context, options *config.Section, mayAsk bool) (disconnect func(), err error) {
	r := &c.reach
	cfg := client.Config{Timeout: options.Seconds("timeout", 0), GatherTimeout: options.Seconds("gather_job_timeout", 0), SyndicWait: options.Seconds("syndic_wait", 0)}
	if r.auth.Eauth != "" {
		if err := r.askFor(ctx, mayAsk); err != nil {
			return nil, err
		}
	}
	var backend interface {
		client.Backend
		io.Closer
	}
	if r.url != "" {
		backend, err = r.remote()
	} else if backend, err = r.local(); r.auth.Eauth != "" {
		cfg.Auth = &r.auth
	}
	if err = cmp.Or(err, options.Err()); err != nil {
		return nil, err
	}
	c.Client, err = client.New(backend, cfg)
	return func() { _ = backend.Close() }, err
}

func (r *reach) local() (*client.Local, error) {
	cfg, err := client.LoadConfig(r.dir, nil)
	if err != nil {
		return nil, err
	}
	return client.NewLocal(cfg)
}

func (r *reach) remote() (*saltapi.Remote, error) {
	cfg := saltapi.RemoteConfig{URL: r.url, Auth: r.auth}
	if r.caFile != "" {
		pem, err := os.ReadFile(r.caFile)
		if err != nil {
			return nil, err
		}
		if cfg.TLS = (&tls.Config{RootCAs: x509.NewCertPool(), MinVersion: tls.VersionTLS12}); !cfg.TLS.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("%s has no certificate", r.caFile)
		}
	}
	return saltapi.NewRemote(cfg)
}
