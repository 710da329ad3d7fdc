package eauth_test

import (
	"context"
	"crypto/md5"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/crypto/bcrypt"

	"github.com/saltwire/saltwire/auth/eauth"
	"github.com/saltwire/saltwire/job"
)

const secret = "a long secret of many bytes"

func save(t testing.TB, path, text string) string {
	t.Helper()
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestPasswordFiles(t *testing.T) {
	blowfish, _ := bcrypt.GenerateFromPassword([]byte(secret), bcrypt.MinCost)
	sha := sha1.Sum([]byte(secret))
	htpasswd := eauth.FileConfig{Format: eauth.Htpasswd}
	for line, config := range map[string]eauth.FileConfig{
		"alice:" + secret + "\r\nalice:later":                                              {},
		secret + "|x|alice":                                                                {Separator: "|", UserField: 3, PasswordField: 1},
		fmt.Sprintf("alice:%X", sha256.Sum256([]byte(secret))):                             {Hash: "sha256"},
		fmt.Sprintf("alice:other:0\nalice:salt:%x", md5.Sum([]byte("alice:salt:"+secret))): {Format: eauth.Htdigest, Realm: "salt"},
		"alice:$2y" + string(blowfish[3:]):                                                 htpasswd,
		"alice:{SHA}" + base64.StdEncoding.EncodeToString(sha[:]):                          htpasswd,
		"alice:$apr1$abcdefgh$uL6qQQtNFssFfMIGs9B5p1":                                      htpasswd, // from openssl passwd -apr1
	} {
		config.Path = save(t, filepath.Join(t.TempDir(), "users"), "\ufeff"+line+"\r\n\r\n# a note\r\n")
		file, err := eauth.File(config)
		if err != nil {
			t.Fatal(err)
		}
		if _, err := file.Authenticate(t.Context(), "alice", secret); err != nil {
			t.Errorf("%s: %v", line, err)
		}
		for _, wrong := range [][2]string{{"alice", "later"}, {"alice", ""}, {"Alice", secret}, {"bob", secret}} {
			if _, err := file.Authenticate(t.Context(), wrong[0], wrong[1]); !errors.Is(err, job.ErrUnauthenticated) {
				t.Errorf("%s with %q: %v", line, wrong, err)
			}
		}
	}
}

func TestPasswordFileFaultsAreNamed(t *testing.T) {
	path := save(t, filepath.Join(t.TempDir(), "users"), "alice:$6$salt$hash\n")
	file, err := eauth.File(eauth.FileConfig{Path: path, Format: eauth.Htpasswd})
	if err != nil {
		t.Fatal(err)
	}
	for text, want := range map[string]string{"alice:" + secret: "htpasswd -B", "bob:x\nalice": "line 2", "bob:x": "refused"} {
		save(t, path, text)
		if _, err := file.Authenticate(t.Context(), "alice", secret); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: %v", text, err)
		}
	}
}

func FuzzPasswordFile(f *testing.F) {
	f.Add("alice:$apr1$salt$hash\nbob:{SHA}x", "alice", "guess")
	path := filepath.Join(f.TempDir(), "users")
	f.Fuzz(func(t *testing.T, text, user, password string) {
		if file, err := eauth.File(eauth.FileConfig{Path: save(t, path, text)}); err == nil {
			if _, err := file.Authenticate(t.Context(), user, password); err == nil && !strings.Contains(text, user+":"+password) {
				t.Error("a password that is not in the file was accepted")
			}
		}
	})
}

// A caller that has gone gets no turn to hash, which shows who would have waited for one.
func TestAnUnknownNameWaitsLikeAKnownOne(t *testing.T) {
	file, err := eauth.File(eauth.FileConfig{Path: save(t, filepath.Join(t.TempDir(), "users"), "alice:"+secret)})
	if err != nil {
		t.Fatal(err)
	}
	gone, leave := context.WithCancel(t.Context())
	leave()
	for _, name := range []string{"alice", "bob"} {
		if _, err := file.Authenticate(gone, name, "guess"); !errors.Is(err, context.Canceled) {
			t.Errorf("%s: %v", name, err)
		}
	}
}
