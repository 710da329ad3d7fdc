package transport

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"sync/atomic"
	"time"
)

// link is one connection of any role. One goroutine at a time reads it;
// its crew writes what is queued.
type link struct {
	*settings
	raw    net.Conn // closed directly, because closing TLS can block
	conn   net.Conn
	codec  Codec
	ping   []byte
	ctx    context.Context // ends with the link, and its cause says why
	cancel context.CancelCauseFunc
	crew   *crew
	peer   *Peer // nil in a client

	in  Stream
	out outbox

	// onBeat is the role's own check at each heartbeat. It runs in the reading
	// goroutine, and an error ends the link.
	onBeat   func() error
	nextBeat time.Time
	quiet    time.Duration // for how many whole heartbeats nothing has arrived
	wrote    atomic.Bool   // something was written since the last heartbeat
	pushed   atomic.Bool   // the peer took part of a long write since then
	lenient  atomic.Bool   // the peer may be Salt's minion on tcp or ws; see PublishServer
}

// longPatience is how many times Limits.Silence a link is kept whose peer may be alive, although it is mute.
const longPatience = 30

// patience is how long the peer may leave pings unanswered, or take none of our bytes.
func (l *link) patience() time.Duration {
	if l.lenient.Load() {
		return longPatience * l.Silence
	}
	return l.Silence
}

func newLink(ctx context.Context, s *settings, conn net.Conn, group *crew) *link {
	l := &link{settings: s, raw: conn, conn: conn, crew: group}
	l.ctx, l.cancel = context.WithCancelCause(context.WithoutCancel(ctx))
	l.in.link, l.in.max = l, s.MaxMessage
	l.out.turn = make(chan struct{}, 1)
	return l
}

// handshake runs TLS and the protocol's greeting.
func (l *link) handshake(end End, deadline time.Time) error {
	if err := l.raw.SetDeadline(deadline); err != nil {
		return err
	}
	serving := end.Role == RoleResponder || end.Role == RolePublisher
	if l.tls != nil {
		wrap := tls.Client
		if serving {
			wrap = tls.Server
		}
		conn := wrap(l.raw, l.tls)
		if err := conn.Handshake(); err != nil {
			return fmt.Errorf("TLS handshake: %w", err)
		}
		l.conn = conn
	}
	size := ownBuffer
	if serving && !l.Local {
		size = MaxPeek // a master has thousands of these, nearly all idle
	}
	l.in.own = make([]byte, size)
	codec, err := l.protocol.Open(&l.in, end)
	if err != nil {
		return fmt.Errorf("%s handshake: %w", l.protocol.Name(), err)
	}
	l.codec, l.ping = codec, codec.Ping()
	l.in.account.release(l.in.endMessage())
	return l.planBeat()
}

func (l *link) planBeat() error {
	l.nextBeat = time.Now().Add(l.Heartbeat)
	return l.conn.SetReadDeadline(l.nextBeat)
}

// close ends the link. The first cause is kept. It never waits for the peer.
func (l *link) close(cause error) {
	l.cancel(cause)
	l.raw.Close()
	l.out.discard()
	if l.peer != nil {
		l.peer.wake()
	}
}

// err is why the link ended, or nil while it lives.
func (l *link) err() error {
	if l.ctx.Err() == nil {
		return nil
	}
	return context.Cause(l.ctx)
}

// read returns the next message, and what it holds of the link's account.
func (l *link) read() (Message, hold, error) {
	m, err := l.codec.Read()
	if err != nil {
		return Message{}, hold{}, err
	}
	if len(m.Body) > l.in.max {
		return Message{}, hold{}, tooLarge(uint64(len(m.Body)), l.in.max)
	}
	return m, l.in.endMessage(), nil
}

// beat runs whenever the read deadline passes, which is once a heartbeat.
// Counting beats spares each message a look at the clock, and does not blame
// the peer for time in which this process did not run.
func (l *link) beat() error {
	got := l.in.arrived
	l.in.arrived = 0
	if pushed := l.pushed.Swap(false); got > 0 || pushed {
		l.quiet = 0
	} else {
		l.quiet += l.Heartbeat
	}
	if l.in.partial && l.outlasts(l.quiet, l.Silence) || l.ping != nil && l.outlasts(l.quiet, l.patience()) {
		return ErrSilent
	}
	if l.in.account.hogs(got, l.Heartbeat) {
		return errSlow
	}
	if l.onBeat != nil {
		if err := l.onBeat(); err != nil {
			return err
		}
	}
	// A peer that is busy sending needs to hear from us too.
	if wrote := l.wrote.Swap(false); l.quiet > 0 || !wrote {
		l.sendControl(l.ping)
	}
	return l.planBeat()
}

// outlasts reports whether the next beat could come too late to keep within
// bound a state that has lasted for d in whole beats.
func (l *link) outlasts(d, bound time.Duration) bool {
	return d+2*l.Heartbeat > bound
}

// pause holds the reading goroutine until wake is ready, for one heartbeat at
// most. It cannot answer pings meanwhile, so it shows life by sending its own.
func (l *link) pause(wake <-chan struct{}) error {
	timer := time.NewTimer(l.Heartbeat)
	defer timer.Stop()
	select {
	case <-wake:
	case <-timer.C:
	case <-l.ctx.Done():
		return l.err()
	}
	if now := time.Now(); now.Sub(l.in.pinged) >= l.Heartbeat {
		l.in.pinged = now
		l.sendControl(l.ping)
	}
	return nil
}

// signal leaves a wake-up in a channel of capacity 1.
func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// dialer opens links to one address.
type dialer struct {
	*settings
	addr    string
	connect func(ctx context.Context, network, addr string) (net.Conn, error)
}

func newDialer(addr string, cfg ClientConfig) (dialer, error) {
	s, err := ServerConfig{Protocol: cfg.Protocol, TLS: cfg.TLS, Logger: cfg.Logger, Limits: cfg.Limits}.check()
	if err != nil {
		return dialer{}, err
	}
	d := dialer{settings: s, addr: addr, connect: cfg.Dial}
	host, _, err := net.SplitHostPort(addr)
	if d.connect == nil {
		if err != nil {
			return dialer{}, fmt.Errorf("transport: %w", err)
		}
		d.connect = new(net.Dialer).DialContext
	}
	if s.tls != nil && s.tls.ServerName == "" {
		s.tls = s.tls.Clone()
		s.tls.ServerName = host
	}
	return d, nil
}

// dial returns a link that has done its handshake. The link outlives ctx.
func (d dialer) dial(ctx context.Context, end End, group *crew) (*link, error) {
	deadline := time.Now().Add(d.HandshakeTimeout)
	bounded, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	conn, err := d.connect(bounded, "tcp", d.addr)
	if err != nil {
		return nil, err
	}
	l := newLink(context.Background(), d.settings, conn, group)
	stop := context.AfterFunc(ctx, func() { l.close(ctx.Err()) })
	end.Addr = d.addr
	err = l.handshake(end, deadline)
	if !stop() {
		err = ctx.Err()
	}
	if err != nil {
		l.close(err)
		return nil, err
	}
	return l, nil
}
