// Package services reads the parts of a master's configuration that belong to
// its operators, files and pillar. Errors collect in the saltconfig.Config.
package services

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/saltwire/saltwire/auth/eauth"
	"github.com/saltwire/saltwire/internal/saltconfig"
	"github.com/saltwire/saltwire/master/store"
	"github.com/saltwire/saltwire/payload"
)

// Operators reads external_auth, publisher_acl and the options of tokens and keys.
func Operators(c *saltconfig.Config, layout store.Layout) eauth.Config {
	blocked := c.Sub("publisher_acl_blacklist")
	config := eauth.Config{
		Backends:          map[string]eauth.Backend{},
		PermissiveACL:     c.Bool("permissive_acl", false),
		Tokens:            eauth.DiskTokens{Dir: filepath.Join(c.CacheDir(), "tokens"), Layout3006: layout == store.Layout3006},
		KeepACLInToken:    c.Bool("keep_acl_in_token", false) || c.Sub("external_auth").Raw("rest") != nil, // as in Salt
		TokenLifetime:     c.Seconds("token_expire", 0),
		MayChooseLifetime: mayChooseLifetime(c),

		Owner:               c.String("user", ""),
		KeyDir:              c.CacheDir(),
		PublisherACL:        ACLs(c, "publisher_acl"),
		KeysForUnknownUsers: !c.Bool("client_acl_verify", true),
		SudoACL:             c.Bool("sudo_acl", false),
		BlockedUsers:        blocked.Strings("users"),
		BlockedFunctions:    blocked.Strings("modules"),
	}
	backends := c.Sub("external_auth")
	for _, name := range backends.Names() {
		config.Backends[name] = backend(backends.Sub(name), authenticator(c, backends, name))
	}
	return config
}

// RefuseLogins takes out the back ends of external_auth that neither we nor a module can serve.
func RefuseLogins(c *saltconfig.Config, config *eauth.Config) {
	for _, name := range c.Sub("external_auth").Names() {
		if backend, listed := config.Backends[name]; listed && backend.Authenticator == nil {
			if delete(config.Backends, name); name != "file" {
				c.Sub("external_auth").Unsupported(name, "no module serves this login; the built-in ones are file, sharedsecret and auto")
			}
		}
	}
}

// ACLs reads an option that maps names or patterns to ACLs, as publisher_acl and peer do.
func ACLs(c *saltconfig.Config, option string) map[string]eauth.ACL {
	section, acls := c.Sub(option), map[string]eauth.ACL{}
	for _, name := range section.Names() {
		acls[name] = acl(section, name)
	}
	return acls
}

func acl(section *saltconfig.Config, name string) eauth.ACL {
	acl, err := eauth.ParseACL(section.Raw(name))
	if err != nil {
		section.Errorf(name, "%w", err)
	}
	return acl
}

func backend(section *saltconfig.Config, authenticator eauth.Authenticator) eauth.Backend {
	b := eauth.Backend{Authenticator: authenticator, Users: map[string]eauth.ACL{}, Groups: map[string]eauth.ACL{}}
	for _, name := range section.Names() {
		if group, ok := strings.CutSuffix(name, "%"); ok {
			b.Groups[group] = acl(section, name)
		} else if !strings.HasPrefix(name, "^") {
			b.Users[name] = acl(section, name)
		}
	}
	return b
}

func authenticator(c, backends *saltconfig.Config, name string) eauth.Authenticator {
	switch name {
	case "auto":
		return eauth.InsecureAuto()
	case "sharedsecret":
		secret := c.String("sharedsecret", "")
		if secret == "" {
			c.Errorf("sharedsecret", "external_auth needs this option")
		}
		return eauth.SharedSecret(secret)
	case "file":
		file := backends.Sub(name)
		if !file.Has("^filename") {
			file.Errorf("^filename", "this back end needs a password file")
			return nil
		}
		authenticator, err := eauth.File(eauth.FileConfig{
			Path: file.String("^filename", ""), Format: eauth.FileFormat(strings.ToLower(file.String("^filetype", ""))),
			Hash: file.String("^hashtype", ""), Separator: file.String("^field_separator", ""), Realm: file.String("^realm", ""),
			UserField: file.Int("^username_field", 0), PasswordField: file.Int("^password_field", 0),
		})
		if err != nil {
			backends.Errorf(name, "%w", err)
		}
		return authenticator
	}
	return nil
}

func mayChooseLifetime(c *saltconfig.Config) func(eauth, user string) bool {
	const option = "token_expire_user_override"
	users := c.Raw(option)
	all := users.Kind() != payload.KindMap && c.Bool(option, false)
	return func(eauth, user string) bool { return all || slices.Contains(users.Get(eauth).Strings(), user) }
}
