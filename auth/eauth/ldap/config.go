package ldap

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"slices"

	"github.com/go-ldap/ldap/v3"

	"github.com/saltwire/saltwire/auth/eauth"
	"github.com/saltwire/saltwire/internal/jinja"
	"github.com/saltwire/saltwire/internal/loopback"
	"github.com/saltwire/saltwire/internal/py"
)

var errClear = errors.New("without ldaps:// or StartTLS, passwords go in clear")

// Config says how to find a user and check the password. In its templates, {{ username }} stands for the user's name.
type Config struct {
	// URLs, such as ldaps://ldap.example, are tried in turn until one answers.
	URLs []string
	// StartTLS switches a connection to an ldap:// URL to TLS. Without it such a URL must name a loopback host.
	StartTLS bool
	// InsecureClearPasswords lifts that rule, and so shows passwords to the network.
	InsecureClearPasswords bool
	// TLS trusts the system's authorities by default.
	TLS *tls.Config

	// Without BindPassword, BindDN is a template for the user's own DN. With it, the two name
	// an account that looks for the user, under BaseDN with the template Filter.
	BindDN, BindPassword string
	BaseDN, Filter       string
	// Scope is how far below BaseDN that search goes. The default is Subtree.
	Scope Scope
	// Groups says how a user's groups are found.
	Groups Groups
}

// Format prints the configuration without its password.
func (c Config) Format(f fmt.State, _ rune) {
	_, _ = fmt.Fprintf(f, "ldap %q as %q", c.URLs, c.BindDN)
}

// LogValue hides the secrets from log/slog.
func (c Config) LogValue() slog.Value { return slog.StringValue(fmt.Sprint(c)) }

// Scope bounds a search.
type Scope int

// The scopes.
const (
	Subtree Scope = iota
	OneLevel
	BaseOnly
)

// Groups says where a user's groups are found.
type Groups struct {
	// Kind says how the directory records members. The default is Posix.
	Kind Kind
	// BaseDN is where they are looked for. The default is the Config's BaseDN; for Posix, its unit "Groups".
	BaseDN string
	// Class is their object class, "posixGroup" by default. PersonClass is that of users in ActiveDirectory, "person" by default.
	Class, PersonClass string
	// AccountAttribute holds a user's name, "memberUid" by default. MemberOf lists the groups of a user's own entry, "memberOf" by default.
	AccountAttribute, MemberOf string
	// Filter is the template that finds groups in FreeIPA.
	Filter string
}

// Kind is a way in which a directory records who is in a group.
type Kind int

const (
	// Posix groups list the names of their members in AccountAttribute.
	Posix Kind = iota
	// ActiveDirectory groups list the DNs of their members in "member". AccountAttribute is that of the user's entry.
	ActiveDirectory
	// FreeIPA groups are those that Filter finds, and that have the user's DN in AccountAttribute or MemberOf.
	FreeIPA
)

type directory struct {
	Config
	servers                     []*url.URL
	userDN, filter, groupFilter template
}

// New checks the configuration. It does not connect.
func New(c Config) (eauth.Authenticator, error) {
	g := &c.Groups
	g.Class, g.PersonClass = cmp.Or(g.Class, "posixGroup"), cmp.Or(g.PersonClass, "person")
	g.AccountAttribute, g.MemberOf = cmp.Or(g.AccountAttribute, "memberUid"), cmp.Or(g.MemberOf, "memberOf")
	if g.BaseDN == "" && g.Kind == Posix && c.BaseDN != "" {
		g.BaseDN = "ou=Groups," + c.BaseDN
	}
	g.BaseDN = cmp.Or(g.BaseDN, c.BaseDN)
	d := &directory{Config: c}
	for _, text := range c.URLs {
		server, err := url.Parse(text)
		if err != nil || !slices.Contains([]string{"ldap", "ldaps"}, server.Scheme) || server.Hostname() == "" {
			return nil, fmt.Errorf("%q is not a URL such as ldaps://ldap.example", text)
		} else if c.StartTLS && server.Scheme == "ldaps" {
			return nil, errors.New("StartTLS is not for an ldaps:// URL, which has TLS from the start")
		} else if server.Scheme == "ldap" && !c.StartTLS && !c.InsecureClearPasswords && !loopback.Is(server.Hostname()) {
			return nil, fmt.Errorf("%w to %s", errClear, server.Host)
		}
		d.servers = append(d.servers, server)
	}
	var errs [2]error
	switch {
	case len(d.servers) == 0 || c.BindDN == "":
		return nil, errors.New("a directory needs a URL and a bind DN")
	case c.Scope < Subtree || c.Scope > BaseOnly || g.Kind < Posix || g.Kind > FreeIPA:
		return nil, errors.New("the scope or the kind of groups is unknown")
	case c.BindPassword == "":
		d.userDN, errs[0] = compile("the bind DN, which has no password,", c.BindDN, ldap.EscapeDN)
	default:
		d.filter, errs[0] = compile("the filter", c.Filter, ldap.EscapeFilter)
	}
	if d.filter != nil {
		filter, _ := d.filter("a")
		_, errs[0] = ldap.CompileFilter(strict(filter))
	}
	if g.Kind == FreeIPA {
		d.groupFilter, errs[1] = compileAny("the filter for groups", g.Filter, ldap.EscapeFilter)
	}
	if err := errors.Join(errs[:]...); err != nil {
		return nil, err
	}
	return d, nil
}

// A template takes a user's name as it was given.
type template func(user string) (string, error)

// compile refuses a template that is the same for all, as then one password would admit any name.
func compile(what, text string, escape func(string) string) (template, error) {
	t, err := compileAny(what, text, escape)
	if err != nil {
		return nil, err
	}
	one, _ := t("a@a")
	if other, _ := t("b@b"); one == other {
		return nil, fmt.Errorf("%s needs {{ username }}", what)
	}
	return t, nil
}

func compileAny(what, text string, escape func(string) string) (template, error) {
	if text == "" {
		return nil, fmt.Errorf("%s is missing", what)
	}
	compiled, err := jinja.NewLanguage().Compile(what, text, jinja.Options{})
	t := func(user string) (string, error) {
		return compiled.Render(&jinja.Environment{Vars: &jinja.Vars{Values: map[string]py.Value{"username": escape(user)}}, Budget: new(jinja.Budget)})
	}
	if err == nil {
		_, err = t("a@a")
	}
	return t, err
}
