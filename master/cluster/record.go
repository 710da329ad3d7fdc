package cluster

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/payload"
	"github.com/saltwire/saltwire/retry"
)

// partsHeader marks a record that was too large for one message. Its value names the parts, as "name count".
const partsHeader = "Saltwire-Parts"

var (
	errTaken   = retry.Mark(errors.New("another write came first"), retry.Permanent)
	errMissing = retry.Mark(errors.New("no such record"), retry.Permanent)
)

// A record is a value that is sealed together with its subject, so that it cannot be moved to another.
type record struct {
	subject  string
	sequence uint64
	value    payload.Raw // nil if it cannot be read
	parts    string      // the name of its parts, if it has any
}

type write struct {
	expected *uint64
	lifetime time.Duration
	doubt    *bool
}

// expect makes a write fail with errTaken unless the subject's last sequence is this one. Zero means none.
func expect(sequence uint64) func(*write) { return func(w *write) { w.expected = &sequence } }

func lasting(d time.Duration) func(*write) {
	return func(w *write) { w.lifetime = max(d.Round(time.Second), time.Second) }
}

// noteDoubt sets a flag if an attempt may have been stored though it failed.
func noteDoubt(flag *bool) func(*write) { return func(w *write) { w.doubt = flag } }

// put stores a value once, however often it has to be sent, and returns its sequence.
func (s *stream) put(ctx context.Context, subject string, value payload.Raw, options ...func(*write)) (uint64, error) {
	var w write
	for _, option := range options {
		option(&w)
	}
	msg := s.message(subject, value)
	if size := int(min(s.conn.MaxPayload(), 1<<20)) - 4<<10; len(msg.Data) > size {
		name, count := rand.Text(), 0
		for data := range slices.Chunk(msg.Data, max(size, 1<<10)) {
			part := nats.NewMsg(fmt.Sprintf("%spart.%s.%d", s.prefix, name, count))
			part.Data, count = data, count+1
			if _, err := s.send(ctx, part, write{lifetime: w.lifetime}); err != nil {
				return 0, err
			}
		}
		msg.Data = nil
		msg.Header.Set(partsHeader, fmt.Sprint(name, " ", count))
	}
	applied := s.progress.applied.value.Load()
	sequence, err := s.send(ctx, msg, w)
	if err == nil && s == s.state && sequence <= applied {
		if w.doubt != nil {
			*w.doubt = true
		}
		return 0, s.unavailable(errors.New("it has been restored to an earlier state"))
	}
	return sequence, err
}

func (s *stream) message(subject string, value payload.Raw) *nats.Msg {
	msg := nats.NewMsg(s.prefix + subject)
	msg.Data = s.cipher.Seal(value, subject+" ")
	return msg
}

func (s *stream) send(ctx context.Context, msg *nats.Msg, w write) (sequence uint64, err error) {
	options := []jetstream.PublishOpt{jetstream.WithRetryAttempts(0)}
	if w.expected != nil {
		options = append(options, jetstream.WithExpectLastSequencePerSubject(*w.expected))
	} else {
		options = append(options, jetstream.WithMsgID(rand.Text()))
	}
	if w.lifetime > 0 {
		options = append(options, jetstream.WithMsgTTL(w.lifetime))
	}
	err = s.try(ctx, func(ctx context.Context) error {
		if !s.conn.IsConnected() {
			return nats.ErrDisconnected
		}
		ack, err := s.js.PublishMsg(ctx, msg, options...)
		if err == nil {
			sequence = ack.Sequence
			return nil
		}
		// A write that is still in flight gives another code, and may yet fail: that is tried again.
		if refusal, ok := errors.AsType[*jetstream.APIError](err); ok && refusal.ErrorCode == jetstream.JSErrCodeStreamWrongLastSequence {
			return errTaken
		}
		if w.doubt != nil && !errors.Is(err, jetstream.ErrNoStreamResponse) {
			*w.doubt = true
		}
		return err
	})
	return sequence, err
}

// fetch returns the first message from a sequence on whose subject matches a filter.
func (s *stream) fetch(ctx context.Context, filter string, from uint64) (msg *jetstream.RawStreamMsg, err error) {
	err = s.try(ctx, func(ctx context.Context) (err error) {
		if from == 0 {
			msg, err = s.handle.GetLastMsgForSubject(ctx, s.prefix+filter)
		} else {
			msg, err = s.handle.GetMsg(ctx, from, jetstream.WithGetMsgSubject(s.prefix+filter))
		}
		if errors.Is(err, jetstream.ErrMsgNotFound) {
			return errMissing
		}
		return err
	})
	return msg, err
}

// get returns the last record of a subject, as the stream's leader has it.
func (s *stream) get(ctx context.Context, subject string) (record, error) {
	msg, err := s.fetch(ctx, subject, 0)
	if err != nil {
		return record{}, err
	}
	return s.open(ctx, msg.Subject, msg.Sequence, msg.Header, msg.Data)
}

// scan yields the records that match a filter, oldest first. It stops after an error.
func (s *stream) scan(ctx context.Context, filter string) iter.Seq2[record, error] {
	return func(yield func(record, error) bool) {
		for from := uint64(1); ; {
			msg, err := s.fetch(ctx, filter, from)
			if errors.Is(err, errMissing) {
				return
			}
			var r record
			if err == nil {
				from = msg.Sequence + 1
				if r, err = s.open(ctx, msg.Subject, msg.Sequence, msg.Header, msg.Data); errors.Is(err, errMissing) {
					continue // its parts have just expired
				}
			}
			if !yield(r, err) || err != nil {
				return
			}
		}
	}
}

func (s *stream) open(ctx context.Context, subject string, sequence uint64, header nats.Header, data []byte) (r record, err error) {
	r = record{subject: strings.TrimPrefix(subject, s.prefix), sequence: sequence}
	if strings.HasPrefix(r.subject, "part.") {
		return r, nil
	}
	if name, number, large := strings.Cut(header.Get(partsHeader), " "); large {
		count, _ := strconv.Atoi(number)
		if r.parts = name; strings.ContainsAny(name, ".*> ") {
			return r, fmt.Errorf("%s: %w: its parts have a bad name", subject, job.ErrInvalid)
		}
		for i := range count {
			part, err := s.fetch(ctx, fmt.Sprintf("part.%s.%d", name, i), 0)
			if err != nil {
				return r, err
			}
			data = append(data, part.Data...)
		}
	}
	if r.value, err = s.cipher.OpenInPlace(data, r.subject+" "); err != nil {
		return r, fmt.Errorf("%s: %w", subject, err)
	}
	return r, nil
}

// purge removes records that nothing refers to any more. A failure only wastes space.
func (s *stream) purge(ctx context.Context, filter string) {
	ctx, cancel := context.WithTimeout(ctx, attemptTimeout)
	defer cancel()
	if err := s.handle.Purge(ctx, jetstream.WithPurgeSubject(s.prefix+filter)); err != nil {
		s.log.WarnContext(ctx, "cannot remove old records of the cluster", "subjects", s.prefix+filter, "error", err)
	}
}
