package ldap

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/saltwire/saltwire/config"
	"github.com/saltwire/saltwire/master"
)

const prefix = "auth.ldap."

// known are Salt's options. The last has an effect only on ACLs that are refused.
const known = `uri server port tls starttls no_verify anonymous auth_by_group_membership_only binddn bindpw basedn filter scope activedirectory freeipa
	groupou groupclass persontype accountattributename groupattribute group_basedn group_filter minion_stripdomains`

// Module returns the module for [master.LoadConfig]. It does nothing unless external_auth has the login "ldap".
func Module() master.Module { return module{} }

type module struct{}

func (module) Run(context.Context, *master.Master) error { return nil }

func (module) Configure(options *config.Section, cfg *master.Config) error {
	logins := options.Sub("external_auth")
	if !slices.Contains(logins.Names(), "ldap") || logins.Ignored("ldap") || cfg.Operators.Backends["ldap"].Authenticator != nil {
		return nil
	}
	logins.Claim("ldap")
	if bytes.Contains(logins.Raw("ldap"), []byte("ldap(")) {
		logins.Refuse("ldap", "an ACL cannot name its minions by a search, as ldap(...) does")
	}
	authenticator, err := New(load(options))
	if errors.Is(err, errClear) {
		err = fmt.Errorf("%w; set auth.ldap.starttls or an ldaps:// address, or accept that with auth.ldap.tls: False", err)
	}
	if err != nil {
		options.Errorf(prefix+"*", "%w", err)
		delete(cfg.Operators.Backends, "ldap") // so that no other module offers to serve it
		return nil
	}
	cfg.Operators.SetAuthenticator("ldap", authenticator)
	return nil
}

func load(options *config.Section) Config {
	for _, name := range options.Names() {
		if own, found := strings.CutPrefix(name, prefix); found && !slices.Contains(strings.Fields(known), own) {
			options.Refuse(name, "Salt has no such option")
		}
	}
	text := func(name string) string { return options.String(prefix+name, "") }
	on := func(name string) bool { return options.Bool(prefix+name, false) }
	c := Config{
		URLs: strings.Fields(strings.ReplaceAll(text("uri"), ",", " ")), StartTLS: on("starttls"), TLS: &tls.Config{InsecureSkipVerify: on("no_verify")},
		BindDN: text("binddn"), BindPassword: text("bindpw"), BaseDN: text("basedn"), Filter: text("filter"),
		InsecureClearPasswords: !options.Bool(prefix+"tls", true), // Salt's default has to be written out
		Scope:                  BaseOnly - Scope(options.Int(prefix+"scope", 2)),
		Groups: Groups{
			BaseDN: text("basedn"), Class: text("groupclass"), PersonClass: text("persontype"),
			AccountAttribute: text("accountattributename"), MemberOf: text("groupattribute"), Filter: text("group_filter"),
		},
	}
	if scheme := "ldap://"; len(c.URLs) == 0 {
		if on("tls") {
			scheme = "ldaps://"
		}
		c.URLs = []string{scheme + net.JoinHostPort(strings.Trim(options.String(prefix+"server", "localhost"), "[]"), strconv.Itoa(options.Int(prefix+"port", 389)))}
	}
	switch unit := options.String(prefix+"groupou", "Groups"); {
	case on("activedirectory"):
		c.Groups.Kind = ActiveDirectory
	case on("freeipa"):
		c.Groups.Kind, c.Groups.BaseDN = FreeIPA, text("group_basedn")
	case unit != "" && (options.Raw(prefix+"groupou") == nil || options.Has(prefix+"groupou")):
		c.Groups.BaseDN = "ou=" + unit + "," + c.BaseDN
	}
	if on("anonymous") && on("auth_by_group_membership_only") {
		options.Refuse(prefix+"auth_by_group_membership_only", "with auth.ldap.anonymous it admits users without checking their password")
	} else if on("anonymous") && c.BindPassword != "" {
		options.Refuse(prefix+"anonymous", "with auth.ldap.bindpw Salt admits nobody")
	}
	if own := options.Sub("saltwire"); own.Has("ldap_ca_file") {
		c.TLS.RootCAs = x509.NewCertPool()
		if pem, err := os.ReadFile(own.String("ldap_ca_file", "")); err != nil {
			own.Errorf("ldap_ca_file", "%w", err)
		} else if !c.TLS.RootCAs.AppendCertsFromPEM(pem) {
			own.Errorf("ldap_ca_file", "the file has no certificate in PEM")
		}
	}
	return c
}
