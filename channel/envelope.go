package channel

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/saltwire/saltwire/crypt"
	"github.com/saltwire/saltwire/payload"
)

const (
	// badLoad is the plain reply that makes a minion sign in again.
	badLoad = "bad load"
	// checkCommand asks one of our masters whether the sender's keys are current.
	// The answer is the publish port, or nil.
	checkCommand = "_check_keys"
)

var errEnvelope = errors.New("not an envelope with enc and load")

// envelope is the outside of a request or a publish.
type envelope struct {
	sealed     bool
	load       payload.Raw
	version    int
	id         string
	encryption crypt.Encryption
	signing    crypt.Signing
	signature  []byte
}

func parseEnvelope(msg []byte) (envelope, error) {
	e := envelope{encryption: crypt.OAEPSHA1, signing: crypt.PKCS1SHA1}
	raw, err := payload.Parse(msg)
	if err != nil {
		return e, err
	}
	known := false
	for key, value := range raw.Fields() {
		text, _ := value.Bytes()
		switch name, _ := key.Bytes(); string(name) {
		case "enc":
			e.sealed = string(text) == "aes"
			known = e.sealed || string(text) == "clear"
		case "load":
			e.load = value
		case "version":
			version, _ := value.Int()
			e.version = int(min(max(version, 0), 1000))
		case "id":
			e.id = string(text)
		case "enc_algo":
			setText(&e.encryption, text)
		case "sig_algo":
			setText(&e.signing, text)
		case "sig":
			e.signature = text
		}
	}
	if !known || e.load == nil {
		return e, errEnvelope
	}
	return e, nil
}

// setText spares the allocation where the default is named again.
func setText[T ~string](field *T, text []byte) {
	if string(*field) != string(text) {
		*field = T(text)
	}
}

func newEnvelope(enc string, load payload.Raw, more int) *payload.Builder {
	return new(payload.Builder).Grow(len(load)+more+32).Text("enc", enc).Raw("load", load)
}

// inner is what the channel itself reads in a sealed request.
type inner struct {
	cmd, nonce       string
	id               string
	hasID            bool
	token, signature []byte
	sent             int64
	// rest is the load without nonce, token and signature, in its order.
	rest payload.Raw
}

// parseInner takes the fields of proof out of load, in place.
func parseInner(load payload.Raw) (in inner, err error) {
	if load.Kind() != payload.KindMap {
		return in, fmt.Errorf("the load is %s, not a map", load.Kind())
	}
	start := len(load) - len(load.Entries())
	end, kept := start, 0
	for key, value := range load.Fields() {
		name, isText := key.Bytes()
		text, _ := value.Bytes()
		switch string(name) {
		case "nonce":
			in.nonce = string(text)
			continue
		case "tok":
			in.token = bytes.Clone(text)
			continue
		case "sig":
			in.signature = bytes.Clone(text)
			continue
		case "cmd":
			in.cmd = string(text)
		case "ts":
			in.sent, _ = value.Int()
		case "id":
			if in.hasID && in.id != string(text) {
				return in, errors.New("the load names two ids")
			}
			in.id, in.hasID = string(text), true
		}
		// Python reads an unknown extension as bytes, so such a key could become a second "id" on the bus.
		if !isText {
			return in, fmt.Errorf("a key of the load is %s, not text", key.Kind())
		}
		end += copy(load[end:], key)
		end += copy(load[end:], value)
		kept++
	}
	if in.nonce != "" && len(in.nonce) != crypt.NonceLength {
		return in, fmt.Errorf("the nonce does not have %d characters", crypt.NonceLength)
	}
	header := payload.AppendMapHeader(make([]byte, 0, 5), kept)
	in.rest = load[start-len(header) : end : end]
	copy(in.rest, header)
	return in, nil
}
