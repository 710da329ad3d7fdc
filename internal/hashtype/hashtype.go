// Package hashtype has the hashes that Salt's hash_type option can name.
package hashtype

import (
	"crypto/md5"  //nolint:gosec // Salt offers it.
	"crypto/sha1" //nolint:gosec // Salt offers it.
	"crypto/sha256"
	"crypto/sha512"
	"fmt"
	"hash"
)

// Lookup returns the constructor of a hash. The empty name means sha256.
func Lookup(name string) (func() hash.Hash, error) {
	switch name {
	case "", "sha256":
		return sha256.New, nil
	case "sha224":
		return sha256.New224, nil
	case "sha384":
		return sha512.New384, nil
	case "sha512":
		return sha512.New, nil
	case "sha1":
		return sha1.New, nil
	case "md5":
		return md5.New, nil
	}
	return nil, fmt.Errorf("hash_type %.40q is not one of sha256, sha224, sha384, sha512, sha1 and md5", name)
}
