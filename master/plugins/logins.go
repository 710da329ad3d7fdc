package plugins

import (
	"bytes"
	"context"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/saltwire/saltwire/auth/eauth"
	"github.com/saltwire/saltwire/config"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/master"
	"github.com/saltwire/saltwire/payload"
)

// logins takes the back ends that have no authenticator, and the option eauth_acl_module.
func (p *module) logins(options *config.Section, cfg *master.Config) (needs []need) {
	backends, section := cfg.Operators.Backends, options.Sub("external_auth")
	setRights := func(name, module string) {
		backend := backends[name]
		backend.Rights = p.rightsFrom(name, module)
		backends[name] = backend
	}
	for _, name := range slices.Sorted(maps.Keys(backends)) {
		if backends[name].Authenticator != nil || name == "file" {
			continue
		}
		section.Claim(name) // so that the master does not refuse it a second time
		needs = append(needs, need{section, name, "auth", name + ".auth", func(has func(string) bool) {
			// That of ldap changes only the entries that search the directory.
			if has(name+".process_acl") && (name != "ldap" || bytes.Contains(section.Raw(name), []byte("ldap("))) {
				section.Refuse(name, "its ACLs are rewritten by Python, in process_acl")
				return
			}
			if cfg.Operators.SetAuthenticator(name, p.authenticator(name)); has(name + ".acl") {
				setRights(name, name)
			}
		}})
	}
	if module := options.String("eauth_acl_module", ""); module != "" {
		options.Claim("eauth_acl_module")
		needs = append(needs, need{options, "eauth_acl_module", "auth", module + ".acl", func(func(string) bool) {
			for name := range backends {
				setRights(name, module)
			}
		}})
	}
	return needs
}

func credentials(name, user, password string) *payload.Builder {
	load := new(payload.Builder).Text("eauth", name).Text("username", user)
	if password != "" {
		load.Text("password", password)
	}
	return new(payload.Builder).Raw("load", load.Build())
}

func (p *module) authenticator(name string) eauth.Authenticator {
	return eauth.AuthenticatorFunc(func(ctx context.Context, user, password string) ([]string, error) {
		if strings.ContainsRune(user+password, 0) || !utf8.ValidString(user+password) {
			return nil, job.ErrUnauthenticated
		}
		groups, err := p.call(ctx, p.passwords, "login", credentials(name, user, password))
		if err == nil && groups.Kind() != payload.KindList {
			err = job.ErrUnauthenticated
		}
		return groups.Strings(), err
	})
}

func (p *module) rightsFrom(name, module string) func(context.Context, string, string) (eauth.ACL, bool, error) {
	return func(ctx context.Context, user, password string) (eauth.ACL, bool, error) {
		list, err := p.call(ctx, p.rights, "rights", credentials(name, user, password).Text("module", module))
		if err != nil || list.IsNil() {
			return eauth.ACL{}, false, err
		}
		acl, err := eauth.ParseACL(list)
		return acl, true, err
	}
}
