package auth_test

import (
	"errors"
	"fmt"
	"path/filepath"
	"sync"
	"testing"

	"github.com/saltwire/saltwire/auth"
)

func TestGrantsThatComeTogetherEachGetTheirOwnOutcome(t *testing.T) {
	const grants = 200
	path := filepath.Join(t.TempDir(), "generation")
	s := must(auth.OpenDiskGenerations(path))
	for number := range uint64(2) {
		check(t, s.Replace(t.Context(), auth.Generation{Number: number + 1, Secret: make([]byte, 32)}))
	}
	var all sync.WaitGroup
	for i := range grants {
		all.Go(func() {
			number := uint64(1 + i%2)
			err := s.Grant(t.Context(), number, auth.Holder{ID: fmt.Sprint(i)})
			if stale := number == 1; stale && !errors.Is(err, auth.ErrRotated) || !stale && err != nil {
				t.Errorf("under generation %d: %v", number, err)
			}
		})
	}
	all.Wait()
	for _, s := range []*auth.DiskGenerations{s, must(auth.OpenDiskGenerations(path))} {
		if holders := must(s.Holders(t.Context(), 2)); len(holders) != grants/2 {
			t.Errorf("%d holders, want %d", len(holders), grants/2)
		}
	}
}
