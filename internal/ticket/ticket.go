// Package ticket is what a master's publisher and its authority know of each other.
package ticket

import (
	"context"

	"github.com/saltwire/saltwire/crypt"
)

// A Ticket lets one publish go out.
type Ticket struct {
	Fleet  *crypt.Cipher
	Serial uint64
}

// A Desk gives tickets out. It is the authority's side.
type Desk interface {
	// Take returns the key and serial of the next publish, which the readers are expected to
	// act on. It first rotates the keys if they are too old, or if anyone who holds them is
	// no longer accepted, and it waits until the publish cannot overtake an earlier one.
	// Take one ticket at a time, and send the publishes in the order of their tickets.
	Take(ctx context.Context, readers []string) (Ticket, error)
	// Wait does all that Take does before it gives a ticket out.
	Wait(ctx context.Context) error
	// Serve names who hears the publishes.
	Serve(Audience)
	// Workers is how many operations with the master's private key should go on at once.
	Workers() int
}

// An Audience is the subscribers. It is the publisher's side.
type Audience interface {
	// Has reports whether a subscriber has proved that it is this minion.
	Has(id string) bool
	// Size returns the number of subscribers, or zero if all of them have proved who they are.
	Size() int
	// Revoke is told once of each holder of the current keys who is no longer accepted.
	Revoke(id string)
}

// Countless is the Size of an audience whose sign-ins cannot be counted here, as in a cluster.
const Countless = 1 << 30
