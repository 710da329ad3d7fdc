//go:build salt

package faults

import (
	"path/filepath"
	"testing"

	"github.com/saltwire/saltwire/auth/eauth"
	"github.com/saltwire/saltwire/auth/eauth/ldap"
	"github.com/saltwire/saltwire/internal/lab/saltlab"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/master"
	"github.com/saltwire/saltwire/master/plugins"
	"github.com/saltwire/saltwire/master/store/postgres"
)

// servers has PostgreSQL for a master's events, a directory for its logins, and Salt for its plug-ins.
type servers struct {
	db     *saltlab.Postgres
	login  eauth.Backend
	python string
}

func startServers(t *testing.T) servers {
	s := servers{db: saltlab.StartPostgres(t), python: filepath.Join(saltlab.Bin(t, saltlab.Latest), "python")}
	s.db.NewDatabase(t, saltlab.Latest, "salt")
	directory := saltlab.StartDirectory(t, "dn: ou=Groups,dc=lab\nobjectClass: organizationalUnit\n\n"+
		"dn: uid=soak,dc=lab\nobjectClass: inetOrgPerson\ncn: soak\nsn: soak\nuserPassword: sesame\n")
	runners, err := eauth.NewACL(eauth.Rule{On: "@runner"})
	must(t, err)
	s.login.Users = map[string]eauth.ACL{"soak": runners}
	s.login.Authenticator, err = ldap.New(ldap.Config{URLs: []string{"ldap://" + saltlab.Addr(directory.Port)}, BindDN: "uid={{ username }},dc=lab", BaseDN: "dc=lab"})
	must(t, err)
	return s
}

func (s servers) equip(cfg *master.Config, dir string) {
	cfg.SockDir, cfg.Operators.Backends = filepath.Join(dir, "sock"), map[string]eauth.Backend{"ldap": s.login}
	cfg.Modules = append(cfg.Modules, postgres.Config{URL: s.db.URL("salt"), Events: true}.Module(), plugins.Config{Python: s.python}.Module())
}

// check calls a runner of Salt's with a login of the directory, and looks for its event in the database.
func (s servers) check(t *testing.T, site *site) {
	r, err := site.client.Runner(t.Context(), job.Command{Fun: "test.arg", Args: []any{7}, Auth: &job.Credentials{Eauth: "ldap", User: "soak", Password: "sesame"}})
	if must(t, err); r.Value.Get("args").String() != "[7]" {
		t.Errorf("Salt's runner gave %s", r.Value)
	}
	saltlab.Await(t, "the runner's event in the database", func() bool {
		return s.db.SQL(t, "salt", "SELECT count(*) FROM salt_events WHERE tag = 'salt/run/"+r.JID+"/ret'") == "1"
	})
}
