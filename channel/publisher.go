package channel

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"time"

	"github.com/saltwire/saltwire/auth"
	"github.com/saltwire/saltwire/channel/message"
	"github.com/saltwire/saltwire/crypt"
	"github.com/saltwire/saltwire/internal/logs"
	"github.com/saltwire/saltwire/internal/private"
	"github.com/saltwire/saltwire/internal/ticket"
	"github.com/saltwire/saltwire/payload"
	"github.com/saltwire/saltwire/transport"
)

// PublisherConfig configures a [Publisher].
type PublisherConfig struct {
	// Authority is required. It can have only one publisher.
	Authority *auth.Authority
	// Servers each get every publish. Give them [Identify].
	Servers []*transport.PublishServer
	// Signing is the algorithm with which jobs are signed (Salt's publish_signing_algorithm). The default suits the master's key.
	Signing crypt.Signing
	// InsecureUnsignedPublishes sends jobs without a signature (Salt's sign_pub_messages: false).
	// Any minion that can
	// tamper with another's connection can then send it a job.
	InsecureUnsignedPublishes bool
	// Shared says that the subscribers may sign in with other masters, as in a cluster. By default they have only this one.
	Shared bool
}

// A Publication is a job on its way to the minions.
type Publication struct {
	// Load is an encoded [message.Job]. The publisher adds the serial.
	Load payload.Raw
	// Readers are the minions that are expected to act on it.
	Readers []string
	// Targeted lets a transport leave the other minions out.
	Targeted bool
}

// Publisher is the master's end of the publish channel. It is safe for concurrent
// use: publishes are sealed and signed side by side, and leave in the order of their serials.
type Publisher struct {
	cfg  PublisherConfig
	desk ticket.Desk
	// last holds the channel that closes when the latest publish has left. Taking it is taking a turn.
	last chan chan struct{}
}

// NewPublisher checks the configuration.
func NewPublisher(cfg PublisherConfig) (*Publisher, error) {
	if cfg.Authority == nil {
		return nil, errors.New("a publisher needs an authority")
	}
	suite, err := crypt.Suite{Key: cfg.Authority.Key().Public().Type(), Signing: cfg.Signing}.Resolve()
	if err != nil {
		return nil, err
	}
	cfg.Signing, cfg.Servers = suite.Signing, slices.Clone(cfg.Servers)
	p := &Publisher{cfg: cfg, desk: private.Open(cfg.Authority), last: make(chan chan struct{}, 1)}
	p.desk.Serve(audience{&p.cfg})
	none := make(chan struct{})
	close(none)
	p.last <- none
	return p, nil
}

// audience is the subscribers of all servers.
type audience struct{ *PublisherConfig }

func (a audience) Has(id string) bool {
	return slices.ContainsFunc(a.Servers, func(s *transport.PublishServer) bool { return s.IsPresent(id) })
}

func (a audience) Size() int {
	all, anonymous := 0, 0
	for _, server := range a.Servers {
		stats := server.Stats()
		all, anonymous = all+stats.Subscribers, anonymous+stats.Anonymous
	}
	switch {
	case a.Shared:
		return ticket.Countless
	case anonymous == 0:
		return 0
	}
	return all
}

func (a audience) Revoke(id string) {
	for _, server := range a.Servers {
		server.Disconnect(id)
	}
}

// Ready waits as [Publisher.Publish] would, and sends nothing. Call it before you
// record a job, so that a caller who gives up during the wait leaves no trace.
func (p *Publisher) Ready(ctx context.Context) error {
	select {
	case before := <-p.last:
		defer func() { p.last <- before }()
		return p.desk.Wait(ctx)
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Publish queues a job for the subscribers, without waiting for any of them. It
// may wait for the sign-ins that follow a key rotation. If it fails with ctx's error, nothing was sent.
func (p *Publisher) Publish(ctx context.Context, pub Publication) error {
	var before chan struct{}
	select {
	case before = <-p.last:
	case <-ctx.Done():
		return ctx.Err()
	}
	t, err := p.desk.Take(ctx, pub.Readers)
	if !pub.Targeted {
		pub.Readers = nil
	}
	if err != nil {
		p.last <- before
		return err
	}
	sent := make(chan struct{})
	defer close(sent)
	p.last <- sent
	msg, err := p.seal(message.Traced(ctx, pub.Load), t)
	<-before
	if err != nil {
		return err
	}
	for _, server := range p.cfg.Servers {
		err = errors.Join(err, server.Publish(msg, pub.Readers))
	}
	return err
}

func (p *Publisher) seal(load payload.Raw, t ticket.Ticket) ([]byte, error) {
	load = new(payload.Builder).Grow(len(load)+20).Copy(load, "serial").Int("serial", int64(t.Serial)).Build()
	sealed := t.Fleet.Seal(load, "")
	if p.cfg.InsecureUnsignedPublishes {
		return newEnvelope("aes", sealed, 0).Build(), nil
	}
	ciphertext, _ := sealed.Bytes()
	signature, err := p.cfg.Authority.Key().Sign(p.cfg.Signing, ciphertext)
	return newEnvelope("aes", sealed, len(signature)+32).Text("sig_algo", string(p.cfg.Signing)).Bytes("sig", signature).Build(), err
}

// Identify returns the check of a tcp subscriber's hello, for [transport.PublishConfig].
func Identify(authority *auth.Authority, logger *slog.Logger) func(hello []byte) (id string, ok bool) {
	log := logs.Limited(logger)
	return func(hello []byte) (id string, ok bool) {
		ctx, cancel := context.WithTimeout(context.Background(), 20*time.Second)
		defer cancel()
		e, err := parseEnvelope(hello)
		if err == nil {
			id, err = authority.Identify(ctx, e.load)
		}
		if err != nil {
			log.Log(ctx, refusalLevel(err), "subscriber refused", "error", err)
		}
		return id, err == nil
	}
}
