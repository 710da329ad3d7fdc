package saltapi

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/saltwire/saltwire/internal/saltyaml"
	"github.com/saltwire/saltwire/payload"
)

func randomDocument(r *rand.Rand, depth int) document {
	if depth == 0 || r.IntN(5) == 0 {
		return []document{{}, textOf("no"), textOf(strings.Repeat("a b\n", r.IntN(20_000))), valueOf(payload.AppendInt(nil, 7)), mapOf(), listOf()}[r.IntN(6)]
	}
	d := []document{mapOf(), listOf()}[r.IntN(2)]
	for i := range 2 + r.IntN(5) {
		if item := randomDocument(r, depth-1); d.kind == payload.KindMap {
			d = d.with(fmt.Sprint([]string{"", "k", "a: b\n", strings.Repeat("long ", 300)}[r.IntN(4)], i), item)
		} else {
			d.items = append(d.items, item)
		}
	}
	if r.IntN(2) == 0 {
		return valueOf(d.whole())
	}
	return d
}

func TestALargeAnswerIsTheSameInPieces(t *testing.T) {
	split := 0
	for seed := range uint64(12) {
		d := randomDocument(rand.New(rand.NewPCG(seed, 1)), 4)
		var out bytes.Buffer
		p := pieces{write: func(text []byte) error {
			if len(text) > 2*pieceBytes {
				t.Errorf("seed %d: a piece of %d bytes", seed, len(text))
			}
			out.Write(text)
			return nil
		}}
		want := d.whole().String()
		if p.json(d); out.String() != want || p.err != nil {
			t.Errorf("seed %d: the JSON differs: %v", seed, p.err)
		}
		out.Reset()
		p.yaml(d, nil)
		loaded, err := saltyaml.Load(out.Bytes())
		if back, _ := payload.Marshal(loaded); back.String() != want {
			t.Errorf("seed %d: the YAML differs: %v", seed, err)
		}
		if d.splits() {
			split++
		}
	}
	if split < 4 {
		t.Errorf("only %d were large", split)
	}
}
