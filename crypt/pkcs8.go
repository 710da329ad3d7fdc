package crypt

import (
	"crypto"
	"crypto/aes"
	"crypto/cipher"
	"crypto/pbkdf2"
	"crypto/x509/pkix"
	"encoding/asn1"
	"fmt"
)

// The standard library lacks encrypted PKCS #8 (RFC 8018). This is the profile
// that Salt and OpenSSL write: PBES2 with PBKDF2, HMAC-SHA256 and AES-256-CBC.

const (
	encryptedKeyType = "ENCRYPTED PRIVATE KEY"
	kdfRounds        = 600_000
	maxKDFRounds     = 10_000_000
)

var (
	oidPBES2      = asn1.ObjectIdentifier{1, 2, 840, 113549, 1, 5, 13}
	oidPBKDF2     = asn1.ObjectIdentifier{1, 2, 840, 113549, 1, 5, 12}
	oidHMACSHA256 = asn1.ObjectIdentifier{1, 2, 840, 113549, 2, 9}
	oidAES256CBC  = asn1.ObjectIdentifier{2, 16, 840, 1, 101, 3, 4, 1, 42}
)

type encryptedKey struct {
	Scheme struct {
		OID    asn1.ObjectIdentifier
		Params struct {
			KDF struct {
				OID    asn1.ObjectIdentifier
				Params struct {
					Salt      []byte
					Rounds    int
					KeyLength int `asn1:"optional"`
					PRF       pkix.AlgorithmIdentifier
				}
			}
			Cipher struct {
				OID asn1.ObjectIdentifier
				IV  []byte
			}
		}
	}
	Data []byte
}

func (e *encryptedKey) block(passphrase string) (cipher.Block, error) {
	kdf := e.Scheme.Params.KDF.Params
	key, err := pbkdf2.Key(crypto.SHA256.New, passphrase, kdf.Salt, kdf.Rounds, 32)
	if err != nil {
		return nil, err
	}
	return aes.NewCipher(key)
}

func encryptPKCS8(der []byte, passphrase string) ([]byte, error) {
	var e encryptedKey
	params := &e.Scheme.Params
	e.Scheme.OID, params.KDF.OID, params.Cipher.OID = oidPBES2, oidPBKDF2, oidAES256CBC
	params.KDF.Params.Salt, params.KDF.Params.Rounds = random(16), kdfRounds
	params.KDF.Params.PRF = pkix.AlgorithmIdentifier{Algorithm: oidHMACSHA256, Parameters: asn1.NullRawValue}
	params.Cipher.IV = random(aes.BlockSize)
	block, err := e.block(passphrase)
	if err != nil {
		return nil, err
	}
	e.Data = pad(der, len(der))
	cipher.NewCBCEncrypter(block, params.Cipher.IV).CryptBlocks(e.Data, e.Data)
	return asn1.Marshal(e)
}

func decryptPKCS8(der []byte, passphrase string) ([]byte, error) {
	var e encryptedKey
	_, err := asn1.Unmarshal(der, &e)
	params := e.Scheme.Params
	if err != nil || !e.Scheme.OID.Equal(oidPBES2) || !params.KDF.OID.Equal(oidPBKDF2) ||
		!params.KDF.Params.PRF.Algorithm.Equal(oidHMACSHA256) || !params.Cipher.OID.Equal(oidAES256CBC) ||
		len(params.Cipher.IV) != aes.BlockSize || params.KDF.Params.Rounds > maxKDFRounds {
		return nil, fmt.Errorf("%w: an encrypted PKCS #8 key must use PBKDF2 with SHA-256, and AES-256-CBC", ErrKey)
	}
	block, err := e.block(passphrase)
	if err != nil {
		return nil, err
	}
	plain, ok := decryptCBC(block, params.Cipher.IV, e.Data)
	if !ok {
		return nil, ErrPassphrase
	}
	return plain, nil
}
