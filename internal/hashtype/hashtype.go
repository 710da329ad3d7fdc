// Package hashtype has the hashes that Salt's hash_type option can name.
package hashtype

import (
	"crypto"
	_ "crypto/md5"  //nolint:gosec // Salt offers it.
	_ "crypto/sha1" //nolint:gosec // Salt offers it.
	_ "crypto/sha256"
	_ "crypto/sha512"
	"fmt"
	"hash"
)

// Parse returns the hash with a name. The empty name means sha256.
func Parse(name string) (crypto.Hash, error) {
	switch name {
	case "", "sha256":
		return crypto.SHA256, nil
	case "sha224":
		return crypto.SHA224, nil
	case "sha384":
		return crypto.SHA384, nil
	case "sha512":
		return crypto.SHA512, nil
	case "sha1":
		return crypto.SHA1, nil
	case "md5":
		return crypto.MD5, nil
	}
	return 0, fmt.Errorf("hash_type %.40q is not one of sha256, sha224, sha384, sha512, sha1 and md5", name)
}

// Lookup is [Parse] for a caller that wants the constructor.
func Lookup(name string) (func() hash.Hash, error) {
	h, err := Parse(name)
	return h.New, err
}
