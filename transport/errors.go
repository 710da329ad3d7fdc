package transport

import (
	"errors"
	"fmt"

	"github.com/saltwire/saltwire/retry"
)

// The causes that an [*Error] can wrap, besides those of the network, TLS and
// the caller's context.
var (
	// ErrTooLarge reports a message over our limit or the peer's.
	ErrTooLarge = errors.New("message is too large")
	// ErrProtocol reports bytes that the protocol does not allow.
	ErrProtocol = errors.New("peer broke the protocol (do both ends use the same transport?)")
	// ErrSilent reports a link that stayed mute or stalled for Limits.Silence.
	ErrSilent = errors.New("peer went silent")
	// ErrUnidentified reports a master that hung up on a subscriber's hello,
	// as a PublishServer does when the hello is sealed with an old key.
	ErrUnidentified = errors.New("master did not accept the subscriber's identity")
	// ErrClosed reports the use of a client or subscription after Close.
	ErrClosed = errors.New("closed")
)

// Why a connection was ended from this side.
var (
	errIdle      = errors.New("connection is idle")
	errSlow      = errors.New("peer is too slow")
	errNoMemory  = errors.New("its message has waited too long for memory (raise Limits.MemoryBytes)")
	errDisplaced = errors.New("too many connections")
	errNoReply   = errors.New("request gets no reply")
)

const (
	opRequest   = "request to"
	opSubscribe = "subscribe to"
	opReceive   = "receive from"
	opPublish   = "publish to"
)

// Error is a failed exchange with a peer.
type Error struct {
	Op   string // what was being done, such as "request to"
	Peer string // the peer's address
	Sent bool   // whether the message may have arrived
	Err  error
}

func (e *Error) Error() string {
	text := fmt.Sprintf("%s %s: %v", e.Op, e.Peer, e.Err)
	if e.Sent {
		text += " (the message may have arrived)"
	}
	return text
}

func (e *Error) Unwrap() error { return e.Err }

// RetryClass is Permanent where repeating the call cannot help, SignIn for
// ErrUnidentified, Unknown if the message may have arrived, and otherwise
// Transient. A bad certificate is Transient, as the peer can replace it.
func (e *Error) RetryClass() retry.Class {
	// An oversized publish is gone with its connection; the next one may fit.
	repeats := e.Op != opReceive && e.Op != opSubscribe
	switch {
	case errors.Is(e.Err, ErrClosed), repeats && errors.Is(e.Err, ErrTooLarge):
		return retry.Permanent
	case errors.Is(e.Err, ErrUnidentified):
		return retry.SignIn
	case e.Sent:
		return retry.Unknown
	}
	return retry.Transient
}

func tooLarge(size uint64, limit int) error {
	return fmt.Errorf("%w: %d bytes, and the limit is %d", ErrTooLarge, size, limit)
}
