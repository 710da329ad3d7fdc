// Package vectors has messages and throwaway keys that were recorded from real Salt, for tests.
package vectors

import (
	_ "embed"
	"encoding/base64"
	"slices"

	"github.com/saltwire/saltwire/payload"
)

//go:embed testdata/crypto.json
var crypto []byte

// Node is a part of the vectors. Its methods panic if what they are asked for is missing.
type Node struct{ payload.Raw }

// Crypto returns the part of the cryptographic vectors at a path.
func Crypto(path ...string) Node { return Node{must(payload.FromJSON(crypto))}.At(path...) }

// At returns the part at a path.
func (n Node) At(path ...string) Node {
	for _, key := range path {
		if n.Raw = n.Get(key); n.Raw == nil {
			panic("no vector " + key)
		}
	}
	return n
}

// Each returns the items of a list that is not empty.
func (n Node) Each() (items []Node) {
	for _, item := range slices.Collect(n.Items()) {
		items = append(items, Node{item})
	}
	_ = items[0]
	return items
}

// Str returns the text at a path. Null is the empty text.
func (n Node) Str(path ...string) string {
	text, _ := n.At(path...).Text()
	return text
}

// B64 returns the bytes at a path, whose last key lacks the ending _b64.
func (n Node) B64(path ...string) []byte {
	path = slices.Clone(path)
	path[len(path)-1] += "_b64"
	return must(base64.StdEncoding.DecodeString(n.Str(path...)))
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}
