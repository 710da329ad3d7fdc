//go:build salt

package interop

import (
	"strings"
	"testing"

	"github.com/saltwire/saltwire/crypt"
	"github.com/saltwire/saltwire/internal/saltlab"
)

func TestSaltAndWeReadEachOthersLockedKeys(t *testing.T) {
	t.Parallel()
	// It prints the public half of our key, and then a pair of its own.
	const script = `import sys, salt.crypt
from cryptography.hazmat.primitives import serialization as s
ours = s.load_pem_private_key(sys.stdin.read().encode(), b"sesame").public_key()
print(ours.public_bytes(s.Encoding.PEM, s.PublicFormat.SubjectPublicKeyInfo).decode(),
      *salt.crypt.gen_keys(2048, "sesame", key_type=sys.argv[1]), sep="\0")`
	for _, kind := range []crypt.KeyType{crypt.RSA, crypt.Ed25519} {
		ours, err := crypt.GenerateKey(crypt.Suite{Key: kind})
		if err != nil {
			t.Fatal(err)
		}
		locked, err := ours.PEM("sesame")
		if err != nil {
			t.Fatal(err)
		}
		parts := strings.Split(saltlab.Python(t, saltlab.Latest, script, string(locked), string(kind)), "\x00")
		theirs, err := crypt.ParsePrivateKey([]byte(parts[1]), "sesame")
		if err != nil || theirs.Public().PEM() != strings.TrimSpace(parts[2]) || ours.Public().PEM() != strings.TrimSpace(parts[0]) {
			t.Errorf("%s: %v", kind, err)
		}
	}
}
