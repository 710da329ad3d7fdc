package master_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/saltwire/saltwire/auth"
	"github.com/saltwire/saltwire/auth/eauth"
	"github.com/saltwire/saltwire/crypt"
	"github.com/saltwire/saltwire/internal/saltconfig"
	"github.com/saltwire/saltwire/master"
)

func TestFilesAsEditorsSaveThem(t *testing.T) {
	wide := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder()
	t.Run("UTF-16", func(t *testing.T) {
		readSaved(t, func(text string) string { return must(wide.String(strings.ReplaceAll(text, "\n", "\r\n"))) })
	})
	t.Run("CR", func(t *testing.T) { readSaved(t, strings.NewReplacer("\n", "\r").Replace) })
}

func readSaved(t *testing.T, save func(string) string) {
	key, dir := must(crypt.GenerateKey(quickSuite())), t.TempDir()
	for name, text := range map[string]string{
		"master": "root_dir: " + dir + "\npki_dir: " + dir + "\nautoreject_file: " + dir + "/no\nmaster_sign_pubkey: true\nmaster_use_pubkey_signature: true\n",
		"minion": "root_dir: " + dir + "\nmaster: 127.0.0.1\n", "etc/salt/minion_id": "\nweb1\n",
		"no": "# none of these\ndb*\n", "master_pubkey_signature": "YWJj\n", "users": "bo:other\nal:secret\n",
		"k.pem": string(must(key.PEM(""))), "k.pub": key.Public().PEM(),
	} {
		check(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o700))
		check(t, os.WriteFile(filepath.Join(dir, name), []byte(save(text)), 0o600))
	}
	policy := must(master.LoadConfig(dir, nil)).Auth
	if verdict := policy.Decide(t.Context(), auth.Applicant{ID: "db1"}); verdict != auth.Rejected || policy.KeySignature != "YWJj" {
		t.Errorf("db1 is %s, and the signature is %q", verdict, policy.KeySignature)
	}
	if id := must(saltconfig.Load(dir, saltconfig.Minion)).ID(); id != "web1" {
		t.Errorf("the minion's id is %q", id)
	}
	pair := must(auth.LoadKeyPair(filepath.Join(dir, "k.pem"), crypt.Suite{}, ""))
	if !pair.Public().Equal(key.Public()) || !must(auth.ReadPublicKey(filepath.Join(dir, "k.pub"))).Equal(key.Public()) {
		t.Error("another key was read")
	}
	must(must(eauth.File(eauth.FileConfig{Path: filepath.Join(dir, "users")})).Authenticate(t.Context(), "al", "secret"))
}

func TestAnOptionInAnotherLetterCaseIsNamed(t *testing.T) {
	for text, want := range map[string]string{
		"Max_Minions: 7\n":           "Max_Minions: the option is spelled max_minions",
		"Saltwire: {syndics: [a]}\n": "Saltwire: the option is spelled saltwire",
	} {
		if _, err := master.LoadConfig(saltDir(t, map[string]string{"master": text}), nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: %v", text, err)
		}
	}
	must(master.LoadConfig(saltDir(t, map[string]string{"master": "ID: 7\nsaltwire: {ignore: [ID]}\n"}), nil))
}
