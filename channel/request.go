package channel

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/saltwire/saltwire/auth"
	"github.com/saltwire/saltwire/channel/message"
	"github.com/saltwire/saltwire/crypt"
	"github.com/saltwire/saltwire/payload"
	"github.com/saltwire/saltwire/retry"
)

// A PlainError is a reply that was not sealed. It is how a master refuses a request,
// but anyone on the network could have sent it.
type PlainError struct {
	Cmd, Peer string
	// Reply is a text such as "bad load", or a map.
	Reply payload.Raw
}

func (e *PlainError) Error() string {
	advice := ""
	if e.RetryClass() == retry.SignIn {
		advice = " (the keys have rotated, the minion's key is no longer accepted, or its clock is behind by more than request_server_ttl)"
	}
	return fmt.Sprintf("%s to %s: the master answered %.200s%s", e.Cmd, e.Peer, e.Reply, advice)
}

// RetryClass is SignIn for "bad load", Wait for a cluster that is not ready, and otherwise Unknown.
func (e *PlainError) RetryClass() retry.Class {
	if text, _ := e.Reply.Text(); strings.HasPrefix(text, badLoad) {
		return retry.SignIn
	}
	if e.Reply.Get("load").Get("cluster_retry").Truthy() {
		return retry.Wait
	}
	return retry.Unknown
}

// Do sends a command with the entries of the map fields, and returns the result.
// It makes one attempt, after signing in if need be. Wrap it in [retry.Do] or
// [retry.DoIdempotent]: a refusal is routine after a key rotation, and the next
// attempt signs in again.
func (c *Client) Do(ctx context.Context, cmd string, fields payload.Raw) (payload.Raw, error) {
	g, err := c.grant(ctx)
	if err != nil {
		return nil, err
	}
	return c.do(ctx, g, cmd, fields)
}

func (c *Client) do(ctx context.Context, g grant, cmd string, fields payload.Raw) (payload.Raw, error) {
	reply, nonce, err := c.exchange(ctx, g, cmd, fields)
	if err != nil {
		return nil, err
	}
	result, err := g.Session.OpenInPlace(reply, nonce)
	if err != nil {
		return nil, c.unreadable(g, cmd, reply, err)
	}
	return result, nil
}

// DoPrivate is [Client.Do] for a command whose reply is sealed for this minion alone
// and signed by the master, as that of _pillar is.
func (c *Client) DoPrivate(ctx context.Context, cmd string, fields payload.Raw) (payload.Raw, error) {
	g, err := c.grant(ctx)
	if err != nil {
		return nil, err
	}
	reply, nonce, err := c.exchange(ctx, g, cmd, fields)
	if err != nil {
		return nil, err
	}
	result, err := c.openPrivate(g, reply, nonce)
	if err != nil {
		return nil, c.unreadable(g, cmd, reply, err)
	}
	return result, nil
}

func (c *Client) exchange(ctx context.Context, g grant, cmd string, fields payload.Raw) (reply payload.Raw, nonce string, err error) {
	nonce = crypt.NewNonce()
	msg, err := c.seal(g, cmd, message.Traced(ctx, fields), nonce)
	if err != nil {
		return nil, "", retry.Mark(fmt.Errorf("seal %s: %w", cmd, err), retry.Permanent)
	}
	ctx, cancel := context.WithTimeout(ctx, c.cfg.RequestTimeout)
	defer cancel()
	if reply, err = c.requests.DoIn(ctx, commandOf(cmd).kind, msg); err != nil {
		return nil, "", fmt.Errorf("%s: %w", cmd, err)
	}
	if _, err := payload.Parse(reply); err != nil {
		return nil, "", retry.Mark(fmt.Errorf("%s to %s: reply: %w", cmd, c.cfg.Addr, err), retry.Unknown)
	}
	return reply, nonce, nil
}

func (c *Client) seal(g grant, cmd string, fields payload.Raw, nonce string) ([]byte, error) {
	identity := c.cfg.Identity
	suite := identity.Suite()
	token, err := identity.Token()
	if err != nil {
		return nil, err
	}
	load := new(payload.Builder).Grow(len(fields)+len(token)+400).Text("cmd", cmd).Text("id", identity.ID()).
		Copy(fields, "cmd", "id", "ts", "nonce", "tok", "sig").Int("ts", c.cfg.Now().Unix())
	if c.cfg.SignRequests {
		signed := payload.Normalize(load.Build())
		signature, err := identity.Key().Sign(suite.Signing, signed)
		if err != nil {
			return nil, err
		}
		load.Copy(signed).Bytes("sig", signature)
	}
	sealed := g.Session.Seal(load.Text("nonce", nonce).Bytes("tok", token).Build(), "")
	e := newEnvelope("aes", sealed, 128).Int("version", int64(g.Version)).
		Text("enc_algo", string(suite.Encryption)).Text("sig_algo", string(suite.Signing))
	if g.Version >= auth.Version {
		e.Text("id", identity.ID())
	}
	return e.Build(), nil
}

// unreadable explains a reply that did not open, and gives up keys that may be the cause.
func (c *Client) unreadable(g grant, cmd string, reply payload.Raw, err error) error {
	// On zeromq and ws, an error text and a ciphertext have the same msgpack type.
	if text, isText := reply.Bytes(); isText && utf8.Valid(text) || !isText && reply.Get("key") == nil {
		plain := &PlainError{cmd, c.cfg.Addr, reply}
		if plain.RetryClass() == retry.SignIn {
			c.expire(g)
		}
		return plain
	}
	// Salt can carry a request out and then answer under a new session key.
	c.expire(g)
	return retry.Mark(fmt.Errorf("%s to %s: reply: %w", cmd, c.cfg.Addr, err), retry.Unknown)
}

// replyKey is the key of the last private reply. Our master uses it again, which spares an RSA operation.
type replyKey struct {
	wrapped []byte
	cipher  *crypt.Cipher
}

func (c *Client) unwrap(g grant, wrapped []byte) (*crypt.Cipher, error) {
	c.mu.Lock()
	known := c.replyKey
	c.mu.Unlock()
	if known != nil && bytes.Equal(known.wrapped, wrapped) {
		return known.cipher, nil
	}
	var keyString []byte
	var err error
	if alg := c.cfg.Identity.Suite().Encryption; alg.IsExchange() {
		keyString, err = g.Session.Decrypt(wrapped)
	} else {
		keyString, err = c.cfg.Identity.Key().Decrypt(alg, wrapped)
	}
	if err != nil {
		return nil, err
	}
	cipher, err := crypt.ParseCipher(keyString)
	if err == nil {
		c.mu.Lock()
		c.replyKey = &replyKey{bytes.Clone(wrapped), cipher}
		c.mu.Unlock()
	}
	return cipher, err
}

func (c *Client) openPrivate(g grant, reply payload.Raw, nonce string) (payload.Raw, error) {
	wrapped, ok := reply.Get("key").Bytes()
	if !ok {
		return nil, errors.New("it has no key")
	}
	cipher, err := c.unwrap(g, wrapped)
	if err != nil {
		return nil, err
	}
	signed, err := cipher.Open(reply.Get("pillar"), "")
	if err != nil {
		return nil, err
	}
	text, _ := signed.Get("data").Bytes()
	signature, _ := signed.Get("sig").Bytes()
	if err := g.Master.Verify(c.cfg.Identity.Suite().Signing, text, signature); err != nil {
		return nil, err
	}
	data, err := payload.Parse(text)
	if err != nil {
		return nil, err
	}
	key, _ := data.Get("key").Bytes()
	if echoed, _ := data.Get("nonce").Text(); echoed != nonce || !bytes.Equal(key, wrapped) {
		return nil, crypt.ErrNonce
	}
	return data.Get("pillar"), nil
}
