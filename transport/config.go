package transport

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"time"

	"github.com/saltwire/saltwire/internal/logs"
)

// ClientConfig configures the dialing end of either port.
type ClientConfig struct {
	// Protocol is required.
	Protocol Protocol
	// Dial is called for every new connection. The default is a net.Dialer,
	// which resolves the name each time and tries all of its addresses.
	Dial func(ctx context.Context, network, addr string) (net.Conn, error)
	// TLS, if set, wraps every connection. An empty ServerName means the host
	// that is dialed.
	TLS *tls.Config
	// Logger is silent if nil.
	Logger *slog.Logger
	// Limits bounds what a peer can cost. Each zero field has a safe default.
	Limits Limits
}

// ServerConfig configures the listening end of either port.
type ServerConfig struct {
	// Protocol is required.
	Protocol Protocol
	// TLS, if set, wraps every connection. Set its ClientAuth for mutual TLS.
	TLS *tls.Config
	// Hosts, if the servers of both ports share it, keeps strangers from displacing
	// the anonymous subscribers of minions that have made a request.
	Hosts *Hosts
	// Memory lets several servers share one budget. Without it a server has its own.
	Memory *Memory
	// Logger is silent if nil.
	Logger *slog.Logger
	// Limits bounds what a peer can cost. Each zero field has a safe default.
	Limits Limits
}

// Limits bounds what a peer can cost. A zero field takes its default. A connection is
// trusted once a minion has proved itself on it; see [Peer.Trust].
type Limits struct {
	// MaxMessage is the size of the largest message, in either direction.
	// The default is 128 MiB.
	MaxMessage int
	// HandshakeTimeout bounds dialing, TLS and the protocol's greeting
	// together. The default is 20 s.
	HandshakeTimeout time.Duration
	// Silence is the time within which a link is given up if it answers no
	// ping, stalls in the middle of a message or takes none of our bytes.
	// The default is 60 s. Salt's minions on tcp and ws get longer; see [PublishServer].
	Silence time.Duration
	// Heartbeat is how often a link is checked, and pinged if it is quiet.
	// The default, and the most, is a quarter of Silence.
	Heartbeat time.Duration
	// Idle is how long a server keeps an unused request connection that it
	// cannot ping. Trusted tcp connections are exempt. The default is twice
	// Silence, since a RequestClient drops such a connection within Silence.
	Idle time.Duration
	// QueueBytes bounds each queue of one connection, its largest message
	// aside. A server evicts a subscriber that is further behind; a reader
	// with more than this waiting stops reading. The default is 64 MiB.
	QueueBytes int
	// MaxConnections bounds one server's connections. At the bound a new one
	// displaces the oldest untrusted one, or is refused if all are trusted.
	// The default is 32,768.
	MaxConnections int
	// MemoryBytes bounds the messages and replies that servers hold for all their peers
	// together, beyond 8 KiB for each of a connection's first two. A third is for the
	// messages of trusted connections, a third for those of the others, and a third for
	// replies. In each part one message at a time may go beyond it. When a part is spent,
	// senders wait, and those that hold some of it and move less than 64 KiB a second are
	// cut off. The default is 96 MiB.
	MemoryBytes int
	// UntrustedBytes replaces the third of MemoryBytes that is for untrusted connections.
	// On the publish port it also bounds their places in queues.
	UntrustedBytes int
	// Pipeline bounds the requests of one connection that are handled at once.
	// The default is 32; on ws it is always 1, and for an untrusted one at most 2.
	Pipeline int
	// Pool bounds the concurrent requests of each kind (see [RequestClient.DoIn]) of one RequestClient.
	// Each of them takes a connection. The default is 8.
	Pool int
}

func (l Limits) withDefaults() (Limits, error) {
	if min(l.MaxMessage, l.QueueBytes, l.MaxConnections, l.MemoryBytes, l.UntrustedBytes, l.Pipeline, l.Pool) < 0 ||
		min(l.HandshakeTimeout, l.Silence, l.Heartbeat, l.Idle) < 0 {
		return l, fmt.Errorf("transport: a limit is negative: %+v", l)
	}
	// The ceiling keeps sums of sizes within a 32-bit int.
	l.MaxMessage = min(cmp.Or(l.MaxMessage, 128<<20), 1<<30-1<<20)
	l.HandshakeTimeout = cmp.Or(l.HandshakeTimeout, 20*time.Second)
	l.Silence = min(max(cmp.Or(l.Silence, time.Minute), 4*time.Millisecond), 365*24*time.Hour) // its multiples must not overflow
	l.Heartbeat = min(cmp.Or(l.Heartbeat, l.Silence), l.Silence/4)
	l.Idle = cmp.Or(l.Idle, 2*l.Silence)
	l.QueueBytes = cmp.Or(l.QueueBytes, 64<<20)
	l.MaxConnections = cmp.Or(l.MaxConnections, 1<<15)
	l.MemoryBytes = cmp.Or(l.MemoryBytes, 96<<20)
	l.UntrustedBytes = cmp.Or(l.UntrustedBytes, l.MemoryBytes/3)
	l.Pipeline = cmp.Or(l.Pipeline, 32)
	l.Pool = cmp.Or(l.Pool, 8)
	return l, nil
}

// settings is a checked configuration of either end.
type settings struct {
	Limits
	Traits
	protocol Protocol
	tls      *tls.Config
	log      *slog.Logger
}

func (c ServerConfig) check() (*settings, error) {
	if c.Protocol == nil {
		return nil, errors.New("transport: no Protocol is set")
	}
	traits := c.Protocol.Traits()
	if c.TLS != nil && !traits.TLS {
		return nil, fmt.Errorf("transport: %s has no TLS; use tcp or ws", c.Protocol.Name())
	}
	limits, err := c.Limits.withDefaults()
	if err != nil {
		return nil, err
	}
	if traits.Serial {
		limits.Pipeline = 1
	}
	log := logs.Limited(c.Logger)
	return &settings{Limits: limits, Traits: traits, protocol: c.Protocol, tls: c.TLS, log: log}, nil
}

func (s *settings) checkSize(msg []byte) error {
	if len(msg) > s.MaxMessage {
		return tooLarge(uint64(len(msg)), s.MaxMessage)
	}
	return nil
}
