package message

import (
	"cmp"

	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/payload"
)

func credentialFields() []string { return []string{"token", "eauth", "username", "password", "key"} }

func userOf(c job.Credentials) string { return cmp.Or(c.User, "unknown") }

// addCredentials writes the first kind that is set: a key into the load, and the others into its options.
func addCredentials(c job.Credentials, load, options *payload.Builder) {
	switch {
	case c.Token != "":
		options.Text("token", c.Token)
	case c.Eauth != "":
		options.Text("eauth", c.Eauth).Text("username", c.User).Text("password", c.Password)
	default:
		load.Text("key", c.Key)
	}
}

func credentialsIn(load, options payload.Raw) (c job.Credentials) {
	c.Token, _ = options.Get("token").Text()
	c.Eauth, _ = options.Get("eauth").Text()
	c.Key, _ = load.Get("key").Text()
	c.User, _ = load.Get("user").Text()
	if c.Eauth != "" {
		c.User, _ = options.Get("username").Text()
		c.Password, _ = options.Get("password").Text()
	}
	return c
}

// WithoutCredentials returns an operator's request, or a job as Salt stores it, in a form that is safe to store and show.
func WithoutCredentials(load payload.Raw) payload.Raw {
	rest := new(payload.Builder).Copy(load, append(credentialFields(), "kwargs")...)
	if options := load.Get("kwargs"); options.Kind() == payload.KindMap {
		rest.Raw("kwargs", new(payload.Builder).Copy(options, credentialFields()...).Build())
	}
	return rest.Build()
}
