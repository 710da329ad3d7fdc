package uplink

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/saltwire/saltwire/channel"
	"github.com/saltwire/saltwire/channel/message"
	"github.com/saltwire/saltwire/payload"
	"github.com/saltwire/saltwire/retry"
	"github.com/saltwire/saltwire/transport"
)

const (
	// maxStrikes is how often a load may fail while its master takes others.
	maxStrikes = 5
	// maxRaises is how often a load is sent to a handler of Salt's that raises on it.
	maxRaises = 3
	// Linger is how long deliveries that are under way get after a stop.
	Linger = 3 * time.Second
)

// ErrRefused reports a load that a master cannot take, however often it is sent.
var ErrRefused = errors.New("the master cannot take it")

var errRaised = retry.Mark(errors.New("it failed while handling the load (see its log)"), retry.Unknown)

// A Parcel is a request that is harmless to repeat and must arrive.
type Parcel struct {
	Cmd  string
	Load payload.Raw
	// Place is from [Link.Join]. By default the parcel comes last.
	Place *Place
	// Insist repeats a load on which Salt's handler raised, which it answers with an empty text.
	Insist bool
	// Notice, if set, makes a small load to send in place of one that the master cannot take.
	Notice func(why error) payload.Raw
	// Hold, if set, is asked before each pause. An error ends the delivery.
	Hold func() error
	// Detour, if set, is asked for a link to use in place of one that is down. It may return nil.
	Detour func() *Link
}

// Deliver sends a parcel until the master acknowledges it, and returns the reply.
// It pauses under ctx and sends under sending, which should outlast ctx by [Linger].
// If it returns ErrRefused, the master has the parcel's notice, if there is one. None
// follows a handler that raised: Salt fires a return first, and the notice would belie it.
//
// While the master cannot be reached, only the first of the waiting parcels is tried, and then they go in their order.
func (l *Link) Deliver(ctx, sending context.Context, p Parcel) (payload.Raw, error) {
	if p.Place == nil {
		p.Place = l.Join()
	}
	defer p.Place.Leave()
	d := delivery{Parcel: p, home: l}
	for loop := l.policy.Loop(); ; {
		if err := d.awaitTurn(ctx, sending); err != nil {
			return nil, err
		}
		via := d.route()
		delivered := via.delivered.Load()
		reply, err := via.Do(sending, p.Cmd, p.Load)
		text, isText := reply.Text()
		switch {
		case err == nil && p.Insist && isText && text == "":
			if d.raises++; d.raises == maxRaises {
				return nil, fmt.Errorf("%w: %s: %w", ErrRefused, via.Addr(), errRaised)
			}
			err = errRaised
		case err == nil:
			if p.Insist && reply.IsNil() { // neither an event nor any other reply says that something was stored
				via.delivered.Add(1)
			}
			l.line.setOpen(l.Up())
			return reply, nil
		case d.hopeless(sending, via, err, delivered):
			why := fmt.Errorf("%w: %w", ErrRefused, err)
			if p.Notice == nil {
				return nil, why
			}
			// The load is kept until this has arrived, as the fault may be the master's after all.
			if _, err = via.Do(sending, p.Cmd, p.Notice(why)); err == nil {
				return nil, why
			}
			d.strikes = 0
		}
		d.delivered = delivered
		if err := d.wait(ctx, loop, err); err != nil {
			return nil, err
		}
	}
}

type delivery struct {
	Parcel
	home                      *Link
	failures, strikes, raises int
	waited                    bool
	// delivered is the link's count when the last failed attempt began.
	delivered uint64
}

func (d *delivery) route() *Link {
	if (d.failures > 0 || d.waited) && d.Detour != nil && !d.home.Up() {
		return cmp.Or(d.Detour(), d.home)
	}
	return d.home
}

// reached reports whether a failed request may have come before the master's eyes.
func reached(err error) bool {
	if _, plain := errors.AsType[*channel.PlainError](err); plain {
		return true
	}
	return retry.Classify(err) == retry.Unknown
}

// hopeless reports whether the load itself is why it fails. A master that is down, busy
// or unable to store says nothing about the load, so a failure counts only with proof
// from before it: the master has stored another load since the last attempt, or it
// cannot even read this one. Later proof may be that of a master which has just recovered.
func (d *delivery) hopeless(ctx context.Context, via *Link, err error, deliveredBefore uint64) bool {
	switch {
	case errors.Is(err, transport.ErrTooLarge):
		return true
	case !reached(err), d.failures == 0, via.policy.Class(err) == retry.Wait:
		return false
	case errors.Is(err, context.DeadlineExceeded), errors.Is(err, transport.ErrSilent):
		if deliveredBefore == d.delivered {
			return false
		}
	case !answers(ctx, via, nil):
		d.strikes = 0
		return false
	case deliveredBefore == d.delivered && answers(ctx, via, new(payload.Builder).Raw("ballast", d.Load).Build()):
		return false
	}
	d.strikes++
	return d.strikes >= maxStrikes
}

// answers reports whether the master reads these fields in a request that stores nothing.
func answers(ctx context.Context, via *Link, fields payload.Raw) bool {
	_, err := via.Do(ctx, message.Envs{}.Command(), fields)
	return err == nil
}

// wait returns nil when it is time for the next attempt. The retry policy is asked about each failure.
func (d *delivery) wait(ctx context.Context, loop *retry.Loop, cause error) error {
	l := d.home
	d.failures++
	switch class := l.policy.Class(cause); {
	case class == retry.Permanent:
		return cause
	case class == retry.SignIn && d.failures == 1: // a rotation is routine
		return loop.Next(context.WithoutCancel(ctx), cause)
	case retry.Classify(cause) == retry.Unknown && l.Up(): // the fault may be this parcel's
		d.Place.stepAside()
	default:
		l.line.setOpen(false)
	}
	if d.Hold != nil {
		if err := d.Hold(); err != nil {
			return err
		}
	}
	if d.failures&(d.failures-1) == 0 && d.failures > 1 && ctx.Err() == nil {
		l.log.WarnContext(ctx, "held until the master acknowledges it", "command", d.Cmd, "attempts", d.failures, "error", cause)
	}
	err := l.pause(ctx, loop, cause)
	if err != nil && ctx.Err() != nil && !reached(cause) {
		l.abandoned.Store(true)
	}
	return err
}

// awaitTurn lets a parcel that has no room to wait try out of turn.
func (d *delivery) awaitTurn(ctx, sending context.Context) error {
	if d.Place.hasTurn() || d.Hold != nil && d.Hold() != nil {
		return nil
	}
	if d.waited = true; d.Place.await(sending) && !d.home.abandoned.Load() {
		return nil
	}
	return fmt.Errorf("%w: earlier ones have not reached %s", cmp.Or(context.Cause(ctx), context.Cause(sending)), d.home.Addr())
}
