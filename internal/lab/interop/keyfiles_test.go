//go:build salt

package interop

import (
	"encoding/hex"
	"fmt"
	"strings"
	"testing"

	"github.com/saltwire/saltwire/crypt"
	ct "github.com/saltwire/saltwire/internal/lab/clienttest"
	"github.com/saltwire/saltwire/internal/lab/saltlab"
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

func TestEveryRSAAlgorithmWorksBothWaysWithSalt(t *testing.T) {
	t.Parallel()
	// For each line it checks our work, and prints its own.
	const script = `import sys, salt.crypt
pem, *lines = sys.stdin.read().split("\0")
key, public = salt.crypt.PrivateKey(pem.encode()), salt.crypt.PublicKey(sys.argv[1].encode())
for alg, ours in map(str.split, lines):
    if alg.startswith("OAEP"):
        print(key.decrypt(bytes.fromhex(ours), alg) == b"text", public.encrypt(b"text", alg).hex())
    else:
        print(public.verify(b"text", bytes.fromhex(ours), alg), key.sign(b"text", alg).hex())`
	algorithms := strings.Fields(`OAEP-SHA1 OAEP-SHA224 OAEP-SHA256 OAEP-SHA384 OAEP-SHA512 PSS-SHA256 PSS-SHA384 PSS-SHA512
		PKCS1v15-SHA1 PKCS1v15-SHA224 PKCS1v15-SHA256 PKCS1v15-SHA384 PKCS1v15-SHA512`)
	key, text := ct.Must(crypt.GenerateKey(crypt.Suite{})), []byte("text")
	input := string(ct.Must(key.PEM("")))
	for _, alg := range algorithms {
		if strings.HasPrefix(alg, "OAEP") {
			input += fmt.Sprintf("\x00%s %x", alg, ct.Must(key.Public().Encrypt(crypt.Encryption(alg), text)))
		} else {
			input += fmt.Sprintf("\x00%s %x", alg, ct.Must(key.Sign(crypt.Signing(alg), text)))
		}
	}
	words := strings.Fields(saltlab.Python(t, saltlab.Latest, script, input, key.Public().PEM()))
	for i, alg := range algorithms {
		theirs := ct.Must(hex.DecodeString(words[2*i+1]))
		opened, _ := key.Decrypt(crypt.Encryption(alg), theirs)
		if words[2*i] != "True" || string(opened) != "text" && key.Public().Verify(crypt.Signing(alg), text, theirs) != nil {
			t.Errorf("%s: Salt says %s of ours, and makes %x", alg, words[2*i], theirs)
		}
	}
}
