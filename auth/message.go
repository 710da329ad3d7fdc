package auth

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"

	"github.com/saltwire/saltwire/crypt"
	"github.com/saltwire/saltwire/payload"
)

// Version is the protocol version that both ends ask for unless told otherwise.
// Under version 2 any minion can read and forge the requests of any other.
const Version = 3

// maxSignIn bounds a sign-in request. The largest suite needs 10 KiB.
const maxSignIn = 64 << 10

// tokenText is what a minion signs to prove its identity in each request.
const tokenText = "salt"

// jointField marks the reply of a master whose fleet and session keys change together.
const jointField = "joint_keys"

// resolveVersion applies the default to a lowest allowed version.
func resolveVersion(lowest int) (int, error) {
	lowest = cmp.Or(lowest, Version)
	if lowest != 2 && lowest != Version {
		return 0, fmt.Errorf("minimum_auth_version is %d, but only protocols 2 and 3 are spoken", lowest)
	}
	return lowest, nil
}

// request is a sign-in as the master reads it.
type request struct {
	crypt.Exchange
	key    *crypt.PublicKey
	token  []byte
	offer  crypt.Offer
	grains payload.Raw
	lane   *lane
}

func parseRequest(load payload.Raw) (*request, error) {
	if len(load) > maxSignIn {
		return nil, fmt.Errorf("%w: it has %d bytes, and the limit is %d", ErrMalformed, len(load), maxSignIn)
	}
	r := &request{Exchange: crypt.Exchange{Encryption: crypt.OAEPSHA1, Signing: crypt.PKCS1SHA1}}
	var pem []byte
	for key, value := range load.Fields() {
		data, _ := value.Bytes()
		switch name, _ := key.Bytes(); string(name) {
		case "id":
			r.MinionID = string(data)
		case "nonce":
			r.Nonce = string(data)
		case "enc_algo":
			r.Encryption = crypt.Encryption(data)
		case "sig_algo":
			r.Signing = crypt.Signing(data)
		case "pub":
			pem = data
		case "token":
			r.token = data
		case "minion_ephemeral":
			r.offer.Share = data
		case "minion_ephemeral_sig":
			r.offer.Signature = data
		case "autosign_grains":
			r.grains = value
		}
	}
	// The master signs the nonce, so a longer one would have it sign a stranger's text.
	if len(r.Nonce) != crypt.NonceLength {
		return nil, fmt.Errorf("%w: the nonce of %.80q does not have %d characters", ErrMalformed, r.MinionID, crypt.NonceLength)
	}
	var err error
	if r.key, err = crypt.ParsePublicKey(pem); err != nil {
		return nil, fmt.Errorf("%w: key of %.80q: %w", ErrMalformed, r.MinionID, err)
	}
	return r, nil
}

// fleetDigest is what the inner signature of a reply covers.
func fleetDigest(fleet *crypt.Cipher) []byte {
	sum := sha256.Sum256(fleet.KeyString())
	return hex.AppendEncode(nil, sum[:])
}

func bytesOf(value payload.Raw, key string) []byte {
	data, _ := value.Get(key).Bytes()
	return data
}
