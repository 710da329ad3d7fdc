//go:build unix

package saltlab

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

const (
	postgresFiles   = "/usr/lib/postgresql/*/bin/postgres"
	slapdFile       = "/usr/sbin/slapd"
	pamWrapperFiles = "/usr/lib/*/libpam_wrapper.so"
)

// debianPackages are what the tests need of the system, each with a file that shows that it is there.
var debianPackages = [][2]string{
	{"postgresql", postgresFiles}, {"slapd", slapdFile}, {"libpam-wrapper", pamWrapperFiles}, {"git", "/usr/bin/git"}, {"gnupg", "/usr/bin/gpg"},
	{"gcc", "/usr/bin/gcc"}, {"libldap-dev", "/usr/include/ldap.h"}, {"libsasl2-dev", "/usr/include/sasl/sasl.h"}, // to build python-ldap
}

// lastOf returns the last file that a glob matches, or nothing.
func lastOf(glob string) string {
	if files, _ := filepath.Glob(glob); len(files) > 0 {
		return files[len(files)-1]
	}
	return ""
}

// InstallServers installs PostgreSQL, slapd and the other Debian packages that are missing, which only root can.
// It returns the program postgres.
func InstallServers(ctx context.Context) (string, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	lock, err := lockFile(filepath.Join(cache, "saltwire", "servers.lock"), 0)
	if err != nil {
		return "", err
	}
	defer lock.Close()
	var missing []string
	for _, p := range debianPackages {
		if lastOf(p[1]) == "" {
			missing = append(missing, p[0])
		}
	}
	if len(missing) > 0 && os.Getuid() != 0 {
		return "", fmt.Errorf("the tests need packages of Debian: run apt-get install %s as root", strings.Join(missing, " "))
	} else if len(missing) > 0 {
		err = runSteps(ctx, []string{"DEBIAN_FRONTEND=noninteractive"}, []string{"apt-get", "update", "-q"},
			[]string{"sh", "-c", "echo slapd slapd/no_configuration boolean true | debconf-set-selections"}, // so that the host gets no service
			append([]string{"apt-get", "install", "-qy", "--no-install-recommends"}, missing...))
	}
	return lastOf(postgresFiles), err
}

// drivers have fixed versions, as they must fit Debian's programs: GitPython 3.3 refuses a git older than 2.52.
const drivers = "gitpython==3.2.1 psycopg2-binary==2.9.13 python-ldap==3.4.8"

// InstallDrivers gives a release the Python libraries with which Salt reaches git, PostgreSQL and LDAP. It returns the bin folder.
func InstallDrivers(ctx context.Context, release string) (string, error) {
	bin, err := Install(ctx, release)
	if err == nil {
		_, err = InstallServers(ctx)
	}
	if err != nil {
		return "", err
	}
	venv := filepath.Dir(bin)
	lock, err := lockFile(filepath.Join(venv, "..", ".lock"), 0)
	if err != nil {
		return "", err
	}
	defer lock.Close()
	done, tools := filepath.Join(venv, "drivers"), filepath.Join(venv, "..", "uv", "bin")
	if installed, _ := os.ReadFile(done); string(installed) == drivers {
		return bin, nil
	}
	add := append([]string{filepath.Join(tools, "uv"), "pip", "install", "-q", "--compile-bytecode", "-p", venv}, strings.Fields(drivers)...)
	if err := runSteps(ctx, indexOfPip(ctx, filepath.Join(tools, "pip")), add); err != nil {
		return "", err
	}
	return bin, os.WriteFile(done, []byte(drivers), 0o600)
}

// NeedDrivers is InstallDrivers for a test.
func NeedDrivers(t TB, release string) {
	t.Helper()
	_, err := InstallDrivers(context.Background(), release)
	check(t, err)
}

// Directory is a running slapd. Its entries are under dc=lab, and its administrator is cn=admin,dc=lab with the password "secret".
type Directory struct {
	*Node
	// Port takes StartTLS, and TLSPort is for ldaps. CAFile has their certificate.
	Port, TLSPort int
	CAFile        string
}

// StartDirectory starts slapd with the entries of an LDIF text. As Active Directory does, it
// takes a bind with a name and no password for an anonymous one that succeeds.
func StartDirectory(t TB, ldif string) *Directory {
	t.Helper()
	_, err := InstallServers(context.Background())
	check(t, err)
	tls := MutualTLS(t)
	d := &Directory{Port: FreePort(t), TLSPort: FreePort(t), CAFile: fmt.Sprint(tls["certfile"])}
	d.Node = NewService(t, slapdFile, "-f", fmt.Sprintf(`include /etc/ldap/schema/core.schema
include /etc/ldap/schema/cosine.schema
include /etc/ldap/schema/nis.schema
include /etc/ldap/schema/inetorgperson.schema
moduleload back_mdb
moduleload memberof
allow bind_anon_dn
TLSCertificateFile %s
TLSCertificateKeyFile %s
database mdb
directory $DIR
suffix dc=lab
rootdn cn=admin,dc=lab
rootpw secret
`, d.CAFile, tls["keyfile"]), d.Port)
	conf := filepath.Join(d.Dir, "conf")
	Exec(t, "dn: dc=lab\nobjectClass: domain\ndc: lab\n\n"+ldif, slapdFile, "-T", "add", "-f", conf).succeeded(t, "slapadd")
	d.args = []string{"-f", conf, "-d", "0", "-h", "ldap://" + Addr(d.Port) + " ldaps://" + Addr(d.TLSPort)}
	d.Start()
	return d
}
