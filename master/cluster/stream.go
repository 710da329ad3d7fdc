package cluster

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/retry"
)

const (
	formatKey = "saltwire_format"
	format    = "1"
	// identityKey tells a stream from an earlier one of its name.
	identityKey = "saltwire_identity"
	// attemptTimeout bounds one exchange with NATS.
	attemptTimeout = 2 * time.Second
)

// stream is one of the cluster's two. Subjects are given without its prefix.
type stream struct {
	*Member
	handle   jetstream.Stream
	prefix   string
	identity string
	joinedAt uint64 // its last sequence when this member came
}

func (c *Member) openStreams(ctx context.Context, keepJobs time.Duration) (err error) {
	if c.state, err = c.openStream(ctx, "state", jetstream.StreamConfig{MaxMsgsPerSubject: 1}); err != nil {
		return err
	}
	keepJobs = max(cmp.Or(keepJobs, 24*time.Hour), 0)
	if c.history, err = c.openStream(ctx, "jobs", jetstream.StreamConfig{MaxAge: keepJobs}); err != nil {
		return err
	}
	if cfg := c.history.handle.CachedInfo().Config; cfg.MaxAge != keepJobs {
		if cfg.MaxAge = keepJobs; keepJobs > 0 {
			cfg.Duplicates = min(cfg.Duplicates, keepJobs)
		}
		_, err = c.js.UpdateStream(ctx, cfg)
	}
	return err
}

func (c *Member) openStream(ctx context.Context, kind string, cfg jetstream.StreamConfig) (*stream, error) {
	ctx, cancel := context.WithTimeout(ctx, 5*attemptTimeout)
	defer cancel()
	s := &stream{Member: c, prefix: c.cfg.Name + "." + kind + "."}
	cfg.Name, cfg.Subjects, cfg.Metadata = c.cfg.Name+"-"+kind, []string{s.prefix + ">"}, map[string]string{formatKey: format, identityKey: rand.Text()}
	if cfg.AllowMsgTTL, cfg.Replicas = true, c.cfg.Replicas; cfg.Replicas == 0 && c.conn.ConnectedClusterName() != "" {
		cfg.Replicas = 3
	}
	var err error
	if s.handle, err = c.js.Stream(ctx, cfg.Name); errors.Is(err, jetstream.ErrStreamNotFound) {
		s.handle, err = c.js.CreateStream(ctx, cfg)
	}
	if err != nil {
		return nil, fmt.Errorf("stream %s (NATS needs JetStream, and as many servers as replicas): %w", cfg.Name, err)
	}
	info := s.handle.CachedInfo()
	if found := info.Config.Metadata[formatKey]; found != format {
		return nil, retry.Mark(fmt.Errorf("stream %s has the format %q, and this release reads %s", cfg.Name, found, format), retry.Permanent)
	}
	if repaired := info.Config; !repaired.AllowMsgTTL { // an old server has made it
		repaired.AllowMsgTTL = true
		if s.handle, err = c.js.UpdateStream(ctx, repaired); err == nil && !s.handle.CachedInfo().Config.AllowMsgTTL {
			err = retry.Mark(errors.New("a server ignores that"), retry.Permanent)
		}
		if err != nil {
			return nil, fmt.Errorf("let the messages of stream %s expire (all of NATS must be 2.11 or later): %w", cfg.Name, err)
		}
	}
	s.identity, s.joinedAt = info.Config.Metadata[identityKey], info.State.LastSeq
	return s, nil
}

// token makes any text one part of a subject, so that an id cannot bring dots or wildcards.
func token(text string) string { return base64.RawURLEncoding.EncodeToString([]byte(text)) }

func untoken(part string) string {
	text, _ := base64.RawURLEncoding.DecodeString(part)
	return string(text)
}

// try repeats an exchange with NATS for as long as the configuration allows.
func (c *Member) try(ctx context.Context, exchange func(context.Context) error) error {
	patient, cancel := context.WithTimeout(ctx, c.cfg.Timeout)
	defer cancel()
	defer context.AfterFunc(c.life, cancel)()
	var last error
	err := retry.DoIdempotent(patient, c.cfg.Retry, func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, attemptTimeout)
		defer cancel()
		last = exchange(ctx)
		return last
	})
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return ctx.Err()
	case patient.Err() == nil && c.cfg.Retry.Class(last) == retry.Permanent:
		return last
	}
	return c.unavailable(last)
}

func (c *Member) unavailable(cause error) error {
	if !c.conn.IsConnected() {
		cause = errors.New("there is no connection")
	}
	return fmt.Errorf("%w: NATS: %v", job.ErrUnavailable, cause) //nolint:errorlint // a timeout inside must not pass for the caller's
}

// follow passes on the records after a sequence, in order, until ctx ends. No filters means all.
// If the stream has gone back, it goes on at its end and calls restored, unless that is nil.
func (s *stream) follow(ctx context.Context, after uint64, filters []string, apply func(context.Context, record), restored func()) {
	for i := range filters {
		filters[i] = s.prefix + filters[i]
	}
	for loop := s.cfg.Retry.Loop(); ctx.Err() == nil; {
		before := after
		err := s.consume(ctx, &after, filters, apply, restored)
		if after != before {
			loop.Reset()
		}
		s.log.DebugContext(ctx, "reading a stream again", "stream", s.prefix, "error", err)
		if err := loop.Next(ctx, err); err != nil && ctx.Err() == nil {
			s.end(fmt.Errorf("follow %s: %w", s.prefix, err))
			return
		}
	}
}

func (s *stream) consume(ctx context.Context, after *uint64, filters []string, apply func(context.Context, record), restored func()) error {
	opening, cancel := context.WithTimeout(ctx, attemptTimeout)
	defer cancel()
	name := s.handle.CachedInfo().Config.Name
	current, err := s.js.Stream(opening, name)
	if err != nil {
		return err
	}
	// Its sequences start again, so nothing that this member has applied can be trusted to line up.
	if current.CachedInfo().Config.Metadata[identityKey] != s.identity {
		return retry.Mark(errors.New("the stream has been deleted and made again; restart the master"), retry.Permanent)
	}
	if info := current.CachedInfo(); restored != nil && info.State.LastSeq < *after && (info.Cluster == nil || info.Cluster.Leader != "") {
		*after = info.State.LastSeq
		restored()
	}
	if *after == math.MaxUint64 {
		return errors.New("the stream has no leader")
	}
	consumer, err := s.js.CreateConsumer(opening, name, jetstream.ConsumerConfig{
		DeliverPolicy: jetstream.DeliverByStartSequencePolicy, OptStartSeq: *after + 1, FilterSubjects: filters,
		AckPolicy: jetstream.AckNonePolicy, MemoryStorage: true, Replicas: 1, InactiveThreshold: 30 * time.Second,
	})
	if err != nil {
		return err
	}
	messages, err := consumer.Messages(jetstream.PullMaxBytes(16<<20), jetstream.PullHeartbeat(time.Second), jetstream.PullExpiry(10*time.Second))
	if err != nil {
		return err
	}
	defer messages.Stop()
	defer context.AfterFunc(ctx, messages.Stop)()
	for delivered := uint64(1); ; delivered++ {
		msg, err := messages.Next()
		if err != nil {
			return err
		}
		meta, err := msg.Metadata()
		if err != nil {
			return err
		}
		if meta.Sequence.Consumer != delivered {
			return errors.New("a message was lost on its way")
		}
		r, err := s.open(ctx, msg.Subject(), meta.Sequence.Stream, msg.Headers(), msg.Data())
		if errors.Is(err, job.ErrUnavailable) || ctx.Err() != nil {
			return cmp.Or(err, ctx.Err())
		} else if err != nil && !errors.Is(err, errMissing) { // missing parts belong to a value that has been replaced
			s.log.ErrorContext(ctx, "skipped a record of the cluster", "error", err)
		}
		apply(ctx, r)
		*after = r.sequence
	}
}
