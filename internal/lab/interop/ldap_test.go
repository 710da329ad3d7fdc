//go:build salt

package interop

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/saltwire/saltwire/auth/eauth"
	"github.com/saltwire/saltwire/auth/eauth/ldap"
	"github.com/saltwire/saltwire/internal/lab/saltlab"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/master"
	"github.com/saltwire/saltwire/payload"
)

// startDirectory has users whose password is "sesame". There are two called twin.
func startDirectory(t *testing.T) *saltlab.Directory {
	ldif := ""
	for _, unit := range []string{"ou=People", "ou=Guests,ou=People", "ou=Groups"} {
		ldif += fmt.Sprintf("dn: %s,dc=lab\nobjectClass: organizationalUnit\n\n", unit)
	}
	for _, dn := range []string{"uid=lena", "uid=lars", "uid=twin", "uid=twin,ou=Guests", "uid=guest,ou=Guests", "uid=a(b)*", "uid=zoë"} {
		ldif += fmt.Sprintf("dn: %s,ou=People,dc=lab\nobjectClass: inetOrgPerson\ncn: admins\nsn: x\nuserPassword: sesame\n", dn)
		if dn == "uid=lena" {
			ldif += "memberOf: cn=named,ou=Groups,dc=lab\n"
		}
		ldif += "\n"
	}
	return saltlab.StartDirectory(t, ldif+`dn: cn=ops,ou=Groups,dc=lab
objectClass: posixGroup
gidNumber: 1
memberUid: lena
memberUid: guest

dn: cn=odd,ou=Groups,dc=lab
objectClass: posixGroup
gidNumber: 2
memberUid: a(b)*

dn: cn=named,ou=Groups,dc=lab
objectClass: groupOfNames
member: uid=lena,ou=People,dc=lab
member: uid=zoë,ou=People,dc=lab
`)
}

func ldapOptions(d *saltlab.Directory, more saltlab.Options) saltlab.Options {
	options := saltlab.Options{"auth.ldap.server": "127.0.0.1", "auth.ldap.port": d.Port, "auth.ldap.basedn": "dc=lab",
		"auth.ldap.binddn": "cn=admin,dc=lab", "auth.ldap.bindpw": "secret", "auth.ldap.filter": "uid={{ username }}"}
	for name, value := range more {
		options["auth.ldap."+name] = value
	}
	return options
}

func TestLDAPLoginsAreAsSalts(t *testing.T) {
	t.Parallel()
	saltlab.NeedDrivers(t, saltlab.Latest)
	d, closed := startDirectory(t), saltlab.Addr(saltlab.FreePort(t))
	load := func(more saltlab.Options, own any) (string, eauth.Authenticator) {
		lab := saltlab.NewMaster(t, saltlab.Latest, ldapOptions(d, more))
		lab.Configure(saltlab.Options{"external_auth": saltlab.Options{"ldap": saltlab.Options{"ops%": []string{".*"}}}, "saltwire": own})
		cfg, err := master.LoadConfig(lab.Dir, nil, ldap.Module())
		check(t, err)
		return lab.Dir, cfg.Operators.Backends["ldap"].Authenticator
	}
	outcome := func(a eauth.Authenticator, user, password string) string {
		groups, err := a.Authenticate(withPatience(t), user, password)
		if errors.Is(err, job.ErrUnauthenticated) {
			return "null"
		} else if err != nil {
			return err.Error()
		}
		return payload.Texts(slices.Sorted(slices.Values(groups))).String()
	}
	direct := saltlab.Options{"binddn": "uid={{ username }},ou=People,dc=lab", "bindpw": nil}
	var cases [][]string
	var ours []string
	for _, options := range []saltlab.Options{
		nil, direct, {"basedn": "ou=People,dc=lab", "scope": 1}, {"groupou": "", "filter": "(& (sn=x) (uid={{ username | replace('@lab', '') }}) )"},
		{"activedirectory": true, "accountattributename": "uid", "groupclass": "groupOfNames"},
		{"freeipa": true, "accountattributename": "member", "group_basedn": "ou=Groups,dc=lab", "group_filter": "(objectClass=groupOfNames)"},
		{"uri": "ldap://" + closed + " ldap://" + saltlab.Addr(d.Port)},
	} {
		dir, authenticator := load(options, nil)
		for _, user := range []string{"lena", "LENA", "lena@lab", "lars", "twin", "guest", "zoë", "nobody", "le*", "lena)(sn=x", ""} {
			for _, password := range []string{"sesame", "guess", ""} {
				cases, ours = append(cases, []string{dir, user, password}), append(ours, outcome(authenticator, user, password))
			}
		}
	}
	const script = `
import functools, salt.auth, salt.config
logins = functools.cache(lambda folder: salt.auth.LoadAuth(salt.config.master_config(folder + "/master")))
def answer(case):
    load = {"eauth": "ldap", "username": case[1], "password": case[2]}
    return sorted(logins(case[0]).get_groups(load) or []) if logins(case[0])._LoadAuth__auth_call(load) else None
`
	for i, salts := range askSalt(t, saltlab.Latest, script, cases) {
		if ours[i] != salts.String() {
			t.Errorf("configuration %d, %q: ours %s, Salt %s", i/33, cases[i][1:], ours[i], salts)
		}
	}
	if all := strings.Join(ours, " "); strings.Count(all, "ops") < 6 || strings.Count(all, "named") != 5 {
		t.Errorf("too few groups were found: %s", all)
	}

	trusted := saltlab.Options{"ldap_ca_file": d.CAFile}
	for _, c := range []struct {
		options, own saltlab.Options
		user, want   string
	}{
		{nil, nil, "a(b)*", `["odd"]`}, {direct, nil, "a(b)*", `["odd"]`}, {direct, nil, "guest,ou=Guests", "null"},
		{saltlab.Options{"groupou": "People", "groupclass": "person", "accountattributename": "uid"}, nil, "lena", `["named"]`},
		{saltlab.Options{"starttls": true}, trusted, "lena", `["ops"]`}, {saltlab.Options{"starttls": true}, nil, "lena", "certificate"},
		{saltlab.Options{"tls": true, "port": d.TLSPort}, trusted, "lena", `["ops"]`}, {saltlab.Options{"tls": true, "port": d.TLSPort}, nil, "lena", "certificate"},
		{saltlab.Options{"tls": true, "port": d.TLSPort, "no_verify": true}, nil, "lena", `["ops"]`},
		{saltlab.Options{"bindpw": "stale"}, nil, "lena", `bind as "cn=admin,dc=lab"`}, {saltlab.Options{"uri": "ldap://" + closed}, nil, "lena", "refused"},
	} {
		if _, authenticator := load(c.options, c.own); !strings.Contains(outcome(authenticator, c.user, "sesame"), c.want) {
			t.Errorf("%+v: %s", c, outcome(authenticator, c.user, "sesame"))
		}
	}
}
