package ldap

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/master"
)

func TestWhatCannotWorkIsRefusedAtTheStart(t *testing.T) {
	const direct = "binddn: uid={{ username }}|"
	for options, want := range map[string]string{
		direct + "port: '389'": "<nil>",
		direct + "anonymous: true|auth_by_group_membership_only: true": "auth_by_group_membership_only: not supported",
		direct + "start_tls: true":                                     "auth.ldap.start_tls: not supported",
		direct + "tls: true|starttls: true":                            "StartTLS",
		direct + "uri: ldap://ldap.example":                            "in clear to ldap.example; set auth.ldap.starttls",
		direct + "uri: ldap://ldap.example|tls: true":                  "in clear", // which has no effect on an address
		direct + "uri: ldap://ldap.example|tls: null":                  "in clear",
		direct + "uri: ldap://ldap.example|tls: false":                 "<nil>",
		direct + "uri: ldap://ldap.example|starttls: true":             "<nil>",
		direct + "scope: 3":                                            "scope",
		direct + "freeipa: true":                                       "the filter for groups is missing",
		direct + "uri: ldapi:///":                                      "is not a URL",
		"binddn: cn=reader":                                            "needs {{ username }}",
		"binddn: cn=reader|bindpw: a|filter: (uid=ann)":                "needs {{ username }}",
		"binddn: cn=reader|bindpw: a|filter: (uid={{ username }}":      "Filter Compile Error",
		"binddn: cn=reader|bindpw: a|filter: (uid={{ user }})":         "undefined",
		"basedn: dc=lab":                                               "needs a URL and a bind DN",
	} {
		dir := t.TempDir()
		text := "id: m\nroot_dir: " + dir + "\nexternal_auth: {ldap: {ann: [.*]}}" + strings.ReplaceAll("|server: 127.0.0.1|"+options, "|", "\n"+prefix)
		if err := os.WriteFile(filepath.Join(dir, "master"), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := master.LoadConfig(dir, nil, Module()); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: %v", options, err)
		}
	}
}

func TestADirectoryThatStallsIsAnOutage(t *testing.T) {
	mute, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer mute.Close()
	for _, c := range []Config{{URLs: []string{"ldap://"}}, {URLs: []string{"ldaps://"}}, {URLs: []string{"ldap://"}, StartTLS: true}} {
		c.URLs[0], c.BindDN = c.URLs[0]+mute.Addr().String(), "uid={{ username }}"
		directory, err := New(c)
		if err != nil {
			t.Fatal(err)
		}
		ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
		if _, err := directory.Authenticate(ctx, "ann", "a"); errors.Is(err, job.ErrUnauthenticated) || !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("%+v: %v", c, err)
		}
		cancel()
	}
}

func TestPasswordsLeaveTheHostInClearOnlyIfThatIsAskedFor(t *testing.T) {
	for _, c := range []struct {
		url                         string
		startTLS, insecure, refused bool
	}{
		{url: "ldap://ldap.example", refused: true}, {url: "ldap://ldap.example", startTLS: true}, {url: "ldap://ldap.example", insecure: true},
		{url: "ldaps://ldap.example"}, {url: "ldap://localhost"}, {url: "ldap://[::1]:389"},
	} {
		_, err := New(Config{URLs: []string{c.url}, StartTLS: c.startTLS, InsecureClearPasswords: c.insecure, BindDN: "uid={{ username }}"})
		if errors.Is(err, errClear) != c.refused || err != nil && !c.refused {
			t.Errorf("%+v: %v", c, err)
		}
	}
}
