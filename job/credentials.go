package job

import (
	"cmp"
	"fmt"
	"log/slog"

	"github.com/saltwire/saltwire/payload"
)

// Credentials prove who sends a request. The first of Token, Eauth and Key that
// is set counts, and only that one is sent. With none set, a master refuses the
// request. Printing or logging them never shows a secret.
type Credentials struct {
	// Token comes from an earlier login.
	Token string
	// Eauth names a back end in the master's external_auth, which checks User and Password.
	Eauth    string
	User     string
	Password string
	// Key is the content of the file .<user>_key in the master's cache folder.
	Key string
}

// Format prints the credentials without their secrets.
func (c Credentials) Format(f fmt.State, _ rune) {
	_, _ = fmt.Fprintf(f, "credentials of %q", c.User)
}

// LogValue hides the secrets from log/slog.
func (c Credentials) LogValue() slog.Value { return slog.StringValue(fmt.Sprint(c)) }

func credentialFields() []string { return []string{"token", "eauth", "username", "password", "key"} }

// addTo writes the credentials. A publish carries tokens and passwords in its options.
func (c *Credentials) addTo(load, options *payload.Builder) {
	if c == nil {
		return
	}
	load.Text("user", cmp.Or(c.User, "unknown"))
	switch {
	case c.Token != "":
		options.Text("token", c.Token)
	case c.Eauth != "":
		options.Text("eauth", c.Eauth).Text("username", c.User).Text("password", c.Password)
	default:
		load.Text("key", c.Key)
	}
}

// TakeCredentials splits the load of a publish, runner, wheel or mk_token
// command into its credentials and a load that is safe to store and show.
func TakeCredentials(load payload.Raw) (Credentials, payload.Raw) {
	rest := new(payload.Builder).Copy(load, append(credentialFields(), "kwargs")...)
	options := load.Get("kwargs")
	if options.Kind() == payload.KindMap {
		rest.Raw("kwargs", new(payload.Builder).Copy(options, credentialFields()...).Build())
	}
	if cmd, _ := load.Get("cmd").Text(); cmd != "publish" {
		options = load
	}
	var c Credentials
	c.Token, _ = options.Get("token").Text()
	c.Eauth, _ = options.Get("eauth").Text()
	c.Key, _ = load.Get("key").Text()
	c.User, _ = load.Get("user").Text()
	if c.Eauth != "" {
		c.User, _ = options.Get("username").Text()
		c.Password, _ = options.Get("password").Text()
	}
	return c, rest.Build()
}
