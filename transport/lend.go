package transport

import (
	"math/bits"
	"slices"

	"github.com/saltwire/saltwire/internal/private"
	"github.com/saltwire/saltwire/internal/reply"
)

// Replies of up to maxLent bytes, such as lists and chunks of files, get a buffer that is used again.
// Those come in a few sizes, each half the one before.
const (
	maxLent   = 1<<20 + 16<<10
	lentSizes = 7
)

// sizeFor returns which of the sizes holds a reply of at most maxLent bytes.
func sizeFor(size int) int { return min(bits.Len(uint(maxLent/size)), lentSizes) - 1 }

type lenderDoor = private.Door[reply.Lender]

// lender is a peer as package channel sees it.
type lender struct{ *Peer }

// loan is a reply's buffer, and its share of the budget.
type loan struct {
	buffer []byte
	pooled *[]byte
	held   hold
}

func (p lender) Lend(size int) ([]byte, error) {
	if size <= allowance {
		return make([]byte, 0, size), nil
	}
	l := new(loan)
	if err := p.reserve(&l.held, size); err != nil {
		return nil, err
	}
	if size > maxLent {
		l.buffer = make([]byte, 0, size)
	} else {
		if l.pooled = p.server.replies[sizeFor(size)].Get(); *l.pooled == nil {
			*l.pooled = make([]byte, 0, maxLent>>sizeFor(size))
		}
		l.buffer = *l.pooled
	}
	p.server.mu.Lock()
	defer p.server.mu.Unlock()
	p.loans = append(p.loans, l)
	return l.buffer, nil
}

// reserve waits until the budget has room for a reply, or the connection ends.
func (p *Peer) reserve(h *hold, size int) error {
	if !p.account.counted() || size <= allowance {
		return nil
	}
	h.pool = &p.account.memory.replies
	err := h.grow(size, func(granted <-chan struct{}) error {
		select {
		case <-granted:
			return nil
		case <-p.link.ctx.Done():
			return p.link.ctx.Err()
		}
	})
	if err != nil {
		h.release()
	}
	return err
}

// loanOf returns the loan that a reply was built in, or nil.
func (p *Peer) loanOf(reply []byte) *loan {
	if cap(reply) <= allowance {
		return nil
	}
	p.server.mu.Lock()
	defer p.server.mu.Unlock()
	i := slices.IndexFunc(p.loans, func(l *loan) bool { return &l.buffer[:1][0] == &reply[:1][0] })
	if i < 0 {
		return nil
	}
	l := p.loans[i]
	p.loans = slices.Delete(p.loans, i, i+1)
	return l
}

func (p *Peer) repay(l *loan) {
	if l.held.release(); l.pooled != nil {
		p.server.replies[sizeFor(cap(l.buffer))].Put(l.pooled)
	}
}
