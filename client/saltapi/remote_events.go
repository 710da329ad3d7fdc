package saltapi

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/saltwire/saltwire/client"
	"github.com/saltwire/saltwire/event"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/payload"
)

// Subscribe implements [client.Backend]. The first call opens the event stream. From then
// on the Remote reconnects by itself, and subscriptions yield a gap each time that it is back.
func (r *Remote) Subscribe(ctx context.Context, globs ...string) (*event.Subscription, error) {
	if err := r.connecting.Enter(ctx); err != nil {
		return nil, err
	}
	defer r.connecting.Leave()
	if r.life.Err() != nil {
		return nil, event.ErrClosed
	} else if r.streaming {
		return r.bus.Subscribe(ctx, globs...)
	}
	f, err := r.openFeed(ctx)
	if err != nil {
		return nil, err
	}
	sub, err := r.bus.Subscribe(ctx, globs...)
	r.streaming = true
	r.group.Go(func() { r.follow(f) })
	return sub, err
}

// feed is one response of /events.
type feed struct {
	lines *bufio.Scanner
	close func()
}

// openFeed returns once salt-api listens to the bus, which its first line shows.
func (r *Remote) openFeed(ctx context.Context) (feed, error) {
	life, end := context.WithCancel(r.life)
	ctx, cancel := context.WithTimeout(ctx, r.cfg.RequestTimeout)
	defer cancel()
	defer context.AfterFunc(r.life, cancel)()
	stop := context.AfterFunc(ctx, end)
	var body io.ReadCloser
	err := r.as(ctx, nil, func(token string) error {
		response, err := r.send(life, http.MethodGet, "/events", token, nil) //nolint:bodyclose // the feed closes it
		if err != nil {
			return err
		}
		if body = response.Body; !strings.HasPrefix(strings.ToLower(response.Header.Get("Content-Type")), "text/event-stream") {
			return invalid("%s/events is not an event stream", r.cfg.URL)
		}
		return nil
	})
	f := feed{bufio.NewScanner(body), func() {
		if end(); body != nil {
			_ = body.Close()
		}
	}}
	f.lines.Buffer(nil, r.cfg.MaxAnswer)
	if err == nil && !f.lines.Scan() {
		err = fmt.Errorf("%w: %s/events: %w", client.ErrUnreachable, r.cfg.URL, cmp.Or(f.lines.Err(), io.ErrUnexpectedEOF))
	}
	if !stop() {
		err = fmt.Errorf("%w: %s/events: %w", client.ErrUnreachable, r.cfg.URL, ctx.Err())
	}
	if errors.Is(err, job.ErrDenied) && !strings.Contains(err.Error(), needsEvents) {
		err = fmt.Errorf("%s: %w", needsEvents, err)
	}
	if err != nil {
		f.close()
	}
	return f, err
}

// follow keeps the stream up until the Remote closes or its policy gives up.
func (r *Remote) follow(f feed) {
	loop := r.cfg.Retry.Loop()
	for {
		began := time.Now()
		cause := r.read(f)
		if time.Since(began) > time.Minute {
			loop.Reset()
		}
		for err := cause; err != nil; f, err = r.openFeed(r.life) {
			if err := loop.Next(r.life, err); err != nil {
				r.giveUp(err)
				return
			}
		}
		r.bus.Gap(cause)
	}
}

func (r *Remote) giveUp(err error) {
	if r.connecting.Enter(r.life) == nil {
		if r.life.Err() == nil {
			r.bus.EndSubscriptions(err)
		}
		r.streaming = false
		r.connecting.Leave()
	}
}

// read forwards a feed's events until it fails. A server that has sent a heartbeat must go on doing so.
func (r *Remote) read(f feed) error {
	defer f.close()
	var watchdog *time.Timer
	defer func() {
		if watchdog != nil {
			watchdog.Stop()
		}
	}()
	for f.lines.Scan() {
		line := f.lines.Bytes()
		if watchdog != nil {
			watchdog.Reset(4 * heartbeat)
		} else if string(line) == ":" {
			watchdog = time.AfterFunc(4*heartbeat, f.close)
		}
		if text, ok := bytes.CutPrefix(line, []byte("data:")); ok {
			r.forward(text)
		}
	}
	return fmt.Errorf("%s/events broke off: %s", r.cfg.URL, cmp.Or(f.lines.Err(), io.EOF).Error())
}

// forward takes the tag from the data, as Salt's own tag line is not escaped.
func (r *Remote) forward(text []byte) {
	whole, err := payload.FromJSON(text)
	e := event.Event{Tag: word(whole, "tag"), Data: whole.Get("data")}
	if err == nil && e.Tag == GapTag && e.Data.Get("id") == nil {
		r.bus.Gap(errors.New("salt-api missed events"))
	} else if err != nil || r.bus.Forward(e) != nil {
		r.log.Warn("undecodable event skipped", "bytes", len(text))
	}
}
