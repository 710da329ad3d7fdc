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
	if exists(done) {
		return bin, nil
	}
	add := []string{filepath.Join(tools, "uv"), "pip", "install", "-q", "--compile-bytecode", "-p", venv, "gitpython", "psycopg2-binary", "python-ldap"}
	if err := runSteps(ctx, indexOfPip(ctx, filepath.Join(tools, "pip")), add); err != nil {
		return "", err
	}
	return bin, os.WriteFile(done, nil, 0o600)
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

// WrapPAM returns the options that give a release's login "pam" a PAM of its own, which
// knows only these users with their passwords. The host's accounts play no part in it.
func WrapPAM(t TB, release string, passwords map[string]string) Options {
	t.Helper()
	_, err := InstallServers(context.Background())
	check(t, err)
	dir, library, users := TempDir(t), lastOf(pamWrapperFiles), ""
	for user, password := range passwords {
		users += user + ":" + password + ":lab\n"
	}
	rule := fmt.Sprintf(" required %s/pam_wrapper/pam_matrix.so passdb=%s/users\n", filepath.Dir(library), dir)
	WriteFiles(t, dir, map[string]string{"users": users, "services/lab": "auth" + rule + "account" + rule})
	// Salt opens libpam by name, which preloading alone does not catch. So that name must lead to the wrapper, or nothing runs.
	script := fmt.Sprintf(`#!/bin/sh
grep -q 'CDLL(find_library("pam"))' "$1" || exit 1
LD_PRELOAD=%s PAM_WRAPPER=1 PAM_WRAPPER_SERVICE_DIR=%s/services exec '%s' -c 'import ctypes.util, runpy, sys
ctypes.util.find_library = {"pam": "%[1]s", "c": "libc.so.6"}.get
runpy.run_path(sys.argv[1], run_name="__main__")' "$1"
`, library, dir, filepath.Join(Bin(t, release), "python"))
	check(t, os.WriteFile(filepath.Join(dir, "run"), []byte(script), 0o700))
	return Options{"auth.pam.python": filepath.Join(dir, "run"), "auth.pam.service": "lab"}
}
