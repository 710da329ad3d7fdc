package auth

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/saltwire/saltwire/crypt"
)

// A Generation is the source of all of a master's symmetric keys between two rotations.
type Generation struct {
	// Number rises with each rotation. Zero means that there is no generation yet.
	Number uint64 `json:"number"`
	// Secret never leaves the masters.
	Secret  []byte    `json:"secret"`
	Created time.Time `json:"created"`
}

// Format prints the generation without its secret.
func (g Generation) Format(f fmt.State, _ rune) { _, _ = fmt.Fprintf(f, "generation %d", g.Number) }

// LogValue hides the secret from log/slog.
func (g Generation) LogValue() slog.Value { return slog.StringValue(fmt.Sprint(g)) }

// A Holder is a minion's key to which a generation's keys were given.
type Holder struct {
	ID string `json:"id"`
	// Fingerprint is the SHA-256 of the key's PEM, in hexadecimal.
	Fingerprint string `json:"key"`
}

func holderOf(id string, key *crypt.PublicKey) Holder {
	sum := sha256.Sum256([]byte(key.PEM()))
	return Holder{id, hex.EncodeToString(sum[:])}
}

// A GenerationStore keeps the current generation and its holders. It is safe for concurrent use.
type GenerationStore interface {
	// Current returns the generation in use, or the zero value. It is called for every request.
	Current(ctx context.Context) (Generation, error)
	// Replace makes next current, without holders, if it follows the current
	// generation directly. Otherwise someone else was first, and it returns ErrRotated.
	Replace(ctx context.Context, next Generation) error
	// Grant records a holder durably, or returns ErrRotated if number is not current.
	Grant(ctx context.Context, number uint64, h Holder) error
	// Holders returns the holders in no set order, or ErrRotated if number is not current.
	Holders(ctx context.Context, number uint64) ([]Holder, error)
	// NextSerial returns the serial of the next publish. A minion silently drops
	// a publish whose serial is not above the last that it saw under the same key.
	NextSerial(ctx context.Context) (uint64, error)
}

// MemoryGenerations is a [GenerationStore] that lasts as long as the process. The zero value is ready.
type MemoryGenerations struct {
	mu      sync.RWMutex
	current Generation
	holders map[Holder]struct{}
	serial  uint64
}

// Current implements [GenerationStore].
func (s *MemoryGenerations) Current(context.Context) (Generation, error) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.current, nil
}

// Replace implements [GenerationStore].
func (s *MemoryGenerations) Replace(_ context.Context, next Generation) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if next.Number != s.current.Number+1 {
		return ErrRotated
	}
	s.current, s.holders = next, map[Holder]struct{}{}
	return nil
}

// Grant implements [GenerationStore].
func (s *MemoryGenerations) Grant(_ context.Context, number uint64, h Holder) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if number != s.current.Number || number == 0 {
		return ErrRotated
	}
	s.holders[h] = struct{}{}
	return nil
}

func (s *MemoryGenerations) holds(number uint64, h Holder) bool {
	s.mu.RLock()
	defer s.mu.RUnlock()
	_, ok := s.holders[h]
	return ok && number == s.current.Number
}

// Holders implements [GenerationStore].
func (s *MemoryGenerations) Holders(_ context.Context, number uint64) ([]Holder, error) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if number != s.current.Number {
		return nil, ErrRotated
	}
	return slices.AppendSeq(make([]Holder, 0, len(s.holders)), maps.Keys(s.holders)), nil
}

// NextSerial implements [GenerationStore].
func (s *MemoryGenerations) NextSerial(context.Context) (uint64, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.serial++
	return s.serial, nil
}
