package py_test

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/saltwire/saltwire/internal/py"
)

func TestDictKeepsItsOrderThroughAnyChanges(t *testing.T) {
	dice := rand.New(rand.NewPCG(1, 0))
	d, order := new(py.Dict), []py.Value{}
	for step := range 20000 {
		n := dice.Int64N(int64(1 + step/40%200))
		key, at := []py.Value{n, float64(n)}[dice.IntN(2)], slices.IndexFunc(order, func(k py.Value) bool { return py.Equal(k, n) })
		if d.Has(key) != (at >= 0) {
			t.Fatalf("step %d: Has(%v) is wrong", step, key)
		}
		switch dice.IntN(20) {
		case 0:
			d = d.Copy()
		case 1, 2, 3, 4, 5, 6, 7, 8:
			if d.Delete(key); at >= 0 {
				order = slices.Delete(order, at, at+1)
			}
		default:
			if d.Set(key, n); at < 0 {
				order = append(order, key)
			}
		}
		if !slices.Equal(d.Keys(), order) {
			t.Fatalf("step %d: got %v, want %v", step, d.Keys(), order)
		}
	}
}
