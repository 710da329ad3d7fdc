package crypt_test

import (
	"fmt"
	"log"

	"github.com/saltwire/saltwire/crypt"
	"github.com/saltwire/saltwire/payload"
)

func ExampleCipher() {
	cipher, err := crypt.GenerateCipher(crypt.AESCBC)
	if err != nil {
		log.Fatal(err)
	}
	nonce := crypt.NewNonce()
	sealed := cipher.Seal(payload.Text("pong"), nonce)
	fmt.Println(cipher.Open(sealed, nonce))

	_, err = cipher.Open(sealed, crypt.NewNonce())
	fmt.Println(err)
	// Output:
	// "pong" <nil>
	// the reply does not echo the request's nonce
}

func ExampleSuite_Resolve() {
	suite, _ := crypt.Suite{Key: crypt.Ed25519}.Resolve()
	fmt.Println(suite.Signing, suite.Encryption, suite.Symmetric)
	// Output: Ed25519-NONE X25519-HKDF-SHA256 aes-192-cbc-hmac-sha256
}
