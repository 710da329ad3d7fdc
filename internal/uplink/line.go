package uplink

import (
	"container/list"
	"context"
	"sync"
)

// A line keeps the parcels for one master in order across an outage. While the master
// answers, they travel side by side. Once it does not, each waits for those before it.
type line struct {
	mu     sync.Mutex
	places list.List // of *Place, oldest first
	// strict counts the places that later ones wait for.
	strict int
	// open says that the master is believed to answer.
	open bool
}

// A Place is a parcel's in its link's line.
type Place struct {
	line    *line
	element *list.Element
	strict  bool
	turn    chan struct{} // signalled when it may have come
}

// Join gives a parcel its place, which [Link.Deliver] or [Place.Leave] gives up.
func (l *Link) Join() *Place {
	p := &Place{line: &l.line, turn: make(chan struct{}, 1)}
	p.line.mu.Lock()
	defer p.line.mu.Unlock()
	p.element = p.line.places.PushBack(p)
	p.setStrict(!p.line.open)
	return p
}

// setOpen(false) makes all parcels wait for those before them, also once it is true again.
func (l *line) setOpen(open bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.open = open
	for e := l.places.Back(); !open && l.strict < l.places.Len(); e = e.Prev() {
		e.Value.(*Place).setStrict(true)
	}
}

// setStrict needs the line's mutex.
func (p *Place) setStrict(strict bool) {
	if p.strict == strict {
		return
	}
	if p.strict = strict; strict {
		p.line.strict++
		return
	}
	p.line.strict--
	for e := p.element.Next(); e != nil; e = e.Next() {
		next := e.Value.(*Place)
		select {
		case next.turn <- struct{}{}:
		default:
		}
		if next.strict {
			break
		}
	}
}

// stepAside lets later parcels pass.
func (p *Place) stepAside() {
	p.line.mu.Lock()
	defer p.line.mu.Unlock()
	p.setStrict(false)
}

// Leave gives the place up.
func (p *Place) Leave() {
	p.line.mu.Lock()
	defer p.line.mu.Unlock()
	p.setStrict(false)
	p.line.places.Remove(p.element)
}

func (p *Place) hasTurn() bool {
	p.line.mu.Lock()
	defer p.line.mu.Unlock()
	for e := p.line.places.Front(); p.line.strict > 0 && e != p.element; e = e.Next() {
		if e.Value.(*Place).strict {
			return false
		}
	}
	return true
}

// await reports whether the turn has come before ctx has ended.
func (p *Place) await(ctx context.Context) bool {
	for !p.hasTurn() {
		select {
		case <-p.turn:
		case <-ctx.Done():
			return false
		}
	}
	return true
}
