package crypt

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"log/slog"
	"slices"

	"github.com/saltwire/saltwire/payload"
)

const (
	cbcKeySize = 24
	gcmKeySize = 32
	// marker starts every sealed value. Nothing is pickled.
	marker = "pickle::"
)

// Errors of a [Cipher].
var (
	// ErrDecrypt means that the message was made with another key, or was changed.
	ErrDecrypt = errors.New("the message does not open with this key")
	// ErrNonce means that an authentic reply belongs to another request.
	ErrNonce = errors.New("the reply does not echo the request's nonce")
)

func (s Symmetric) keySize() (int, error) {
	switch s {
	case AESCBC:
		return cbcKeySize + sha256.Size, nil
	case AESGCM:
		return gcmKeySize, nil
	}
	return 0, fmt.Errorf("%w: symmetric_algorithm %.60q", ErrAlgorithm, s)
}

// Cipher encrypts and authenticates under one symmetric key. It is safe for concurrent use.
type Cipher struct {
	key   []byte
	block cipher.Block // for AESCBC
	gcm   cipher.AEAD  // for AESGCM
}

// GenerateCipher makes a cipher with a random key.
func GenerateCipher(alg Symmetric) (*Cipher, error) {
	size, err := alg.keySize()
	if err != nil {
		return nil, err
	}
	return newCipher(random(size))
}

// DeriveCipher makes the cipher that a random secret gives for one purpose.
func DeriveCipher(alg Symmetric, secret []byte, purpose string) (*Cipher, error) {
	size, err := alg.keySize()
	if err != nil {
		return nil, err
	}
	key, err := hkdf.Expand(sha256.New, secret, purpose, size)
	if err != nil {
		return nil, err
	}
	return newCipher(key)
}

// ParseCipher reads a key string. Its length shows the algorithm.
func ParseCipher(keyString []byte) (*Cipher, error) {
	key, err := base64.StdEncoding.AppendDecode(nil, keyString)
	if err != nil {
		return nil, fmt.Errorf("%w: the key string is not base64", ErrKey)
	}
	return newCipher(key)
}

func newCipher(key []byte) (c *Cipher, err error) {
	c = &Cipher{key: key}
	switch len(key) {
	case cbcKeySize + sha256.Size:
		c.block, err = aes.NewCipher(key[:cbcKeySize])
	case gcmKeySize:
		c.gcm, err = newGCM(key)
	default:
		err = fmt.Errorf("%w: a symmetric key of %d bytes", ErrKey, len(key))
	}
	if err != nil {
		return nil, err
	}
	return c, nil
}

// newGCM returns a cipher that puts a random nonce before each ciphertext.
func newGCM(key []byte) (cipher.AEAD, error) {
	block, err := aes.NewCipher(key)
	if err != nil {
		return nil, err
	}
	return cipher.NewGCMWithRandomNonce(block)
}

// KeyString returns the secret key as Salt passes it around, in base64.
func (c *Cipher) KeyString() []byte { return base64.StdEncoding.AppendEncode(nil, c.key) }

// Algorithm returns the cipher's algorithm.
func (c *Cipher) Algorithm() Symmetric {
	if c.gcm != nil {
		return AESGCM
	}
	return AESCBC
}

// Equal reports whether both have the same key. Nil equals nothing.
func (c *Cipher) Equal(other *Cipher) bool {
	return c != nil && other != nil && hmac.Equal(c.key, other.key)
}

func (c *Cipher) encryptedSize(plain int) int {
	if c.gcm != nil {
		return plain + c.gcm.Overhead()
	}
	return aes.BlockSize + (plain/aes.BlockSize+1)*aes.BlockSize + sha256.Size
}

// Encrypt encrypts plain bytes.
func (c *Cipher) Encrypt(plain []byte) []byte { return c.appendEncrypted(nil, "", plain) }

func (c *Cipher) appendEncrypted(dst []byte, prefix string, body []byte) []byte {
	start, size := len(dst), len(prefix)+len(body)
	dst = slices.Grow(dst, c.encryptedSize(size))
	if c.gcm != nil {
		plain := append(append(dst[start:], prefix...), body...)
		return dst[:start+len(c.gcm.Seal(plain[:0], nil, plain, nil))]
	}
	dst = dst[:start+aes.BlockSize]
	iv := dst[start:]
	rand.Read(iv)
	dst = pad(append(append(dst, prefix...), body...), size)
	// CBC and SHA-256 each wait for their own last block. Given a little of each in turn,
	// with the MAC a step behind, a processor works on both at once.
	cbc, mac := cipher.NewCBCEncrypter(c.block, iv), c.newMAC()
	sealed, ready := dst[start:], aes.BlockSize
	for done := 0; done < len(sealed); {
		end := min(done+2*sha256.BlockSize, len(sealed))
		cbc.CryptBlocks(sealed[ready:end], sealed[ready:end])
		step := sealed[done:min(done+sha256.BlockSize, end)]
		mac.Write(step)
		ready, done = end, done+len(step)
	}
	return mac.Sum(dst)
}

func (c *Cipher) newMAC() hash.Hash { return hmac.New(sha256.New, c.key[cbcKeySize:]) }

// Decrypt reverses [Cipher.Encrypt]. It leaves the ciphertext as it is.
func (c *Cipher) Decrypt(ciphertext []byte) ([]byte, error) { return c.decrypt(ciphertext, false) }

func (c *Cipher) decrypt(ciphertext []byte, inPlace bool) ([]byte, error) {
	// GCM would wipe a ciphertext that fails, which another key may yet open.
	if c.gcm != nil {
		plain, err := c.gcm.Open(nil, nil, ciphertext, nil)
		if err != nil {
			return nil, ErrDecrypt
		}
		return plain, nil
	}
	end := len(ciphertext) - sha256.Size
	if end < aes.BlockSize {
		return nil, ErrDecrypt
	}
	mac := c.newMAC()
	if mac.Write(ciphertext[:end]); !hmac.Equal(mac.Sum(nil), ciphertext[end:]) {
		return nil, ErrDecrypt
	}
	text := ciphertext[aes.BlockSize:end:end]
	if !inPlace {
		text = bytes.Clone(text)
	}
	plain, ok := decryptCBC(c.block, ciphertext[:aes.BlockSize], text)
	if !ok {
		return nil, ErrDecrypt
	}
	return plain, nil
}

// Seal encrypts a value, and returns the ciphertext as a msgpack bin. A reply
// is sealed with its request's nonce; anything else with an empty one.
func (c *Cipher) Seal(value payload.Raw, nonce string) payload.Raw {
	return c.AppendSeal(make([]byte, 0, len(value)+SealOverhead), value, nonce)
}

// SealOverhead is the most that sealing adds to a value.
const SealOverhead = 5 + 2*aes.BlockSize + len(marker) + NonceLength + sha256.Size

// AppendSeal is [Cipher.Seal] into a buffer.
func (c *Cipher) AppendSeal(dst []byte, value payload.Raw, nonce string) payload.Raw {
	size := c.encryptedSize(len(marker) + len(nonce) + len(value))
	return c.appendEncrypted(payload.AppendBytesHeader(dst, size), marker+nonce, value)
}

// Open reverses [Cipher.Seal], and checks the value as [payload.Parse] does.
func (c *Cipher) Open(sealed payload.Raw, nonce string) (payload.Raw, error) {
	return c.open(sealed, nonce, false)
}

// OpenInPlace is [Cipher.Open] for a caller that is done with sealed once it has opened:
// the value may take its memory, but for the last 16 bytes. After [ErrDecrypt] it is intact.
func (c *Cipher) OpenInPlace(sealed payload.Raw, nonce string) (payload.Raw, error) {
	return c.open(sealed, nonce, true)
}

func (c *Cipher) open(sealed payload.Raw, nonce string, inPlace bool) (payload.Raw, error) {
	ciphertext, _ := sealed.Bytes()
	plain, err := c.decrypt(ciphertext, inPlace)
	if err != nil {
		return nil, err
	}
	plain, ok := bytes.CutPrefix(plain, []byte(marker))
	if !ok {
		return nil, fmt.Errorf("%w: a sealed value lacks its marker", payload.ErrMalformed)
	}
	if plain, ok = bytes.CutPrefix(plain, []byte(nonce)); !ok {
		return nil, ErrNonce
	}
	return payload.Parse(plain)
}

// Format prints the algorithm and not the key.
func (c *Cipher) Format(f fmt.State, _ rune) { _, _ = fmt.Fprintf(f, "%s key", c.Algorithm()) }

// LogValue hides the key from log/slog.
func (c *Cipher) LogValue() slog.Value { return slog.StringValue(fmt.Sprint(c)) }

// NonceLength is the length of a nonce.
const NonceLength = 32

// NewNonce returns a random nonce, which ties a reply to its request.
func NewNonce() string { return hex.EncodeToString(random(NonceLength / 2)) }

func random(n int) []byte {
	b := make([]byte, n)
	rand.Read(b)
	return b
}

// pad appends the PKCS #7 padding for a text of the given size.
func pad(dst []byte, size int) []byte {
	n := aes.BlockSize - size%aes.BlockSize
	for range n {
		dst = append(dst, byte(n))
	}
	return dst
}

// decryptCBC works in place.
func decryptCBC(block cipher.Block, iv, plain []byte) ([]byte, bool) {
	if len(plain) == 0 || len(plain)%aes.BlockSize != 0 {
		return nil, false
	}
	// The standard library's CBC makes a call to join each block with the one before. Joining a batch at once is a fifth quicker.
	var before [aes.BlockSize + 1024]byte
	copy(before[:], iv)
	for batch := range slices.Chunk(plain, len(before)-aes.BlockSize) {
		copy(before[aes.BlockSize:], batch)
		for i := 0; i < len(batch); i += aes.BlockSize {
			block.Decrypt(batch[i:], batch[i:])
		}
		subtle.XORBytes(batch, batch, before[:])
		copy(before[:], before[len(batch):][:aes.BlockSize])
	}
	padding := int(plain[len(plain)-1])
	if padding == 0 || padding > aes.BlockSize {
		return nil, false
	}
	return plain[:len(plain)-padding], true
}
