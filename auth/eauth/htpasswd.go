package eauth

import (
	"bytes"
	"crypto/md5"
	"crypto/sha1"
	"encoding/base64"
	"errors"
	"slices"
	"strings"

	"golang.org/x/crypto/bcrypt"
)

func checkHtpasswd(stored, password string) (bool, error) {
	if strings.HasPrefix(stored, "$2") {
		err := bcrypt.CompareHashAndPassword([]byte(stored), []byte(password))
		if errors.Is(err, bcrypt.ErrMismatchedHashAndPassword) {
			return false, nil
		}
		return err == nil, err
	}
	if digest, ok := strings.CutPrefix(stored, "{SHA}"); ok {
		sum := sha1.Sum([]byte(password))
		return equal(digest, base64.StdEncoding.EncodeToString(sum[:])), nil
	}
	if rest, ok := strings.CutPrefix(stored, "$apr1$"); ok {
		salt, digest, _ := strings.Cut(rest, "$")
		return equal(digest, apacheMD5([]byte(password), []byte(salt))), nil
	}
	return false, errors.New("the hash is not bcrypt, Apache's MD5 or SHA-1; make a new one with htpasswd -B")
}

// apacheMD5 is what htpasswd writes by default: MD5-crypt under another name.
func apacheMD5(password, salt []byte) string {
	sum := md5.Sum(slices.Concat(password, salt, password))
	input := slices.Concat(password, []byte("$apr1$"), salt, bytes.Repeat(sum[:], len(password)/md5.Size+1)[:len(password)])
	for bits := len(password); bits > 0; bits >>= 1 {
		input = append(input, []byte{password[0], 0}[bits&1])
	}
	sum = md5.Sum(input)
	for round := range 1000 {
		first, last := sum[:], password
		if round%2 == 1 {
			first, last = last, first
		}
		input = append(input[:0], first...)
		if round%3 != 0 {
			input = append(input, salt...)
		}
		if round%7 != 0 {
			input = append(input, password...)
		}
		sum = md5.Sum(append(input, last...))
	}
	const alphabet = "./0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
	var text []byte
	for _, group := range [][]int{{0, 6, 12}, {1, 7, 13}, {2, 8, 14}, {3, 9, 15}, {4, 10, 5}, {11}} {
		bits := 0
		for _, i := range group {
			bits = bits<<8 | int(sum[i])
		}
		for range len(group) + 1 {
			text, bits = append(text, alphabet[bits&63]), bits>>6
		}
	}
	return string(text)
}
