package auth

import (
	"errors"
	"fmt"

	"github.com/saltwire/saltwire/crypt"
	"github.com/saltwire/saltwire/payload"
)

// An Attempt is one sign-in, from the request to its reply.
type Attempt struct {
	identity *Identity
	exchange crypt.Exchange
	offer    *crypt.Offer
}

// Begin starts a sign-in.
func (i *Identity) Begin() (a *Attempt, err error) {
	a = &Attempt{identity: i, exchange: crypt.Exchange{
		Encryption: i.suite.Encryption, Signing: i.suite.Signing, MinionID: i.cfg.ID, Nonce: crypt.NewNonce(),
	}}
	if i.suite.Encryption.IsExchange() {
		a.offer, err = a.exchange.Offer(i.cfg.Key)
	}
	return a, err
}

// Load returns the request, which travels in a clear envelope. It has no token:
// the signed nonce proves the master, and saves both ends an RSA operation.
func (a *Attempt) Load() payload.Raw {
	x, cfg := a.exchange, &a.identity.cfg
	load := new(payload.Builder).Text("cmd", "_auth").Text("id", x.MinionID).Text("nonce", x.Nonce).
		Text("enc_algo", string(x.Encryption)).Text("sig_algo", string(x.Signing)).
		Text("pub", cfg.Key.Public().PEM()).Optional("autosign_grains", cfg.AutosignGrains)
	if a.offer != nil {
		load.Bytes("minion_ephemeral", a.offer.Share).Bytes("minion_ephemeral_sig", a.offer.Signature)
	}
	return load.Build()
}

// Finish reads the master's reply. It pins a new master key only after every
// other check has passed.
func (a *Attempt) Finish(reply payload.Raw) (*Credentials, error) {
	signed, ok := reply.Get("load").Bytes()
	if !ok {
		return nil, a.unsigned(reply)
	}
	inner, err := payload.Parse(signed)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrMalformed, err)
	}
	if string(bytesOf(inner, "nonce")) != a.exchange.Nonce {
		return nil, crypt.ErrNonce
	}
	signature, pin := bytesOf(reply, "sig"), a.identity.pin
	if ret := inner.Get("ret"); ret != nil {
		if err := pin.checkRefusal(a.exchange.Signing, signed, signature); err != nil {
			return nil, err
		}
		return nil, a.refusal(ret)
	}
	text := bytesOf(inner, "pub_key")
	master, err := crypt.ParsePublicKey(text)
	if err == nil {
		err = master.Verify(a.exchange.Signing, signed, signature)
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrMalformed, err)
	}
	// The minion's private key opens nothing for a sender that it does not trust.
	var creds *Credentials
	err = pin.admit(master, a.exchange.Signing, text, bytesOf(inner, "pub_sig"), func() (err error) {
		creds, err = a.open(inner, master)
		return err
	})
	if err != nil {
		return nil, err
	}
	// Only now is the sender known to be the master, whose word may end the minion.
	if err := a.judge(creds); err != nil {
		return nil, err
	}
	return creds, nil
}

// unsigned explains a reply that anyone could have sent, so none of its errors is permanent.
func (a *Attempt) unsigned(reply payload.Raw) error {
	switch text, _ := reply.Get("load").Get("ret").Text(); text {
	case "bad sig algo":
		return a.identity.mismatch("signing_algorithm")
	case "bad enc algo":
		return a.identity.mismatch("encryption_algorithm")
	}
	return fmt.Errorf("%w: the master answered a protocol %d sign-in with the unsigned %.120s", ErrMalformed, Version, reply)
}

func (a *Attempt) refusal(ret payload.Raw) error {
	id := a.exchange.MinionID
	if text, _ := ret.Text(); text == "full" {
		return fmt.Errorf("%w (on the master: see max_minions, and salt-key -l pre)", ErrFull)
	}
	if pending, _ := ret.Bool(); pending {
		return fmt.Errorf("key of %q is %w (on the master: salt-key -a %s)", id, ErrPending, id)
	}
	return fmt.Errorf("key of %q was %w (on the master: salt-key -f %s)", id, ErrRejected, id)
}

func (a *Attempt) open(inner payload.Raw, master *crypt.PublicKey) (*Credentials, error) {
	port, _ := inner.Get("publish_port").Int()
	creds := &Credentials{Master: master, Version: Version, PublishPort: int(port), Joint: inner.Get(jointField).Truthy()}
	var err error
	if a.offer != nil {
		answer := &crypt.Answer{
			Share: bytesOf(inner, "master_ephemeral"), Signature: bytesOf(inner, "master_ephemeral_sig"),
			Fleet: bytesOf(inner, "aes_wrap"), Session: bytesOf(inner, "session_wrap"),
		}
		creds.Fleet, creds.Session, err = a.exchange.Finish(a.offer, answer, master, a.identity.cfg.Key.Public())
	} else if creds.Fleet, err = a.decrypt(inner.Get("aes")); err == nil {
		creds.Session = creds.Fleet
		if session := inner.Get("session"); session != nil {
			creds.Session, err = a.decrypt(session)
		} else {
			creds.Version = 2
		}
		err = errors.Join(err, master.VerifyProof(fleetDigest(creds.Fleet), bytesOf(inner, "sig")))
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrMalformed, err)
	}
	return creds, nil
}

func (a *Attempt) decrypt(field payload.Raw) (*crypt.Cipher, error) {
	ciphertext, _ := field.Bytes()
	keyString, err := a.identity.cfg.Key.Decrypt(a.exchange.Encryption, ciphertext)
	if err != nil {
		return nil, err
	}
	return crypt.ParseCipher(keyString)
}

func (a *Attempt) judge(creds *Credentials) error {
	cfg := &a.identity.cfg
	if creds.Version < cfg.MinVersion {
		return fmt.Errorf("%w: the master speaks protocol %d, and %q needs %d (upgrade the master, or lower minimum_auth_version on the minion)",
			ErrVersion, creds.Version, cfg.ID, cfg.MinVersion)
	}
	if want, got := cfg.Suite.Symmetric, creds.Fleet.Algorithm(); want != "" && got != want {
		return fmt.Errorf("%w: symmetric_algorithm is %s on %q and %s on the master", ErrSymmetric, want, cfg.ID, got)
	}
	return nil
}
