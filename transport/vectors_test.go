package transport_test

import (
	"bufio"
	"bytes"
	"context"
	"crypto/sha1"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"regexp"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/saltwire/saltwire/payload"
	"github.com/saltwire/saltwire/transport"
	"github.com/saltwire/saltwire/transport/zeromq"
)

// units are the captured units of one port, in hex.
type units map[string]string

func (u units) join(names ...string) (stream []byte) {
	for _, name := range names {
		stream = append(stream, must(hex.DecodeString(u[name]))...)
	}
	return stream
}

type frames struct {
	Captures []struct {
		Release, Transport string
		Request            units `json:"request_port"`
		Publish            units `json:"publish_port"`
	}
	Filtering struct {
		ID        string `json:"minion_id"`
		Subscribe []string
		Publish   string
	} `json:"zmq_filtering"`
}

func loadFrames(t testing.TB) (f frames) {
	if err := json.Unmarshal(must(os.ReadFile("testdata/frames.json")), &f); err != nil || len(f.Captures) == 0 {
		t.Fatalf("no captures: %v", err)
	}
	return f
}

// scriptedMaster sends stream to whoever connects, and answers nothing. On ws
// it first fits the stream's handshake to the client's key.
func (r *rig) scriptedMaster(stream []byte) string {
	return r.run(func(ctx context.Context, ln net.Listener) error {
		context.AfterFunc(ctx, func() { ln.Close() })
		for conn, err := ln.Accept(); err == nil; conn, err = ln.Accept() {
			context.AfterFunc(ctx, func() { conn.Close() })
			stream := stream
			if r.protocol() == "ws" {
				key := must(http.ReadRequest(bufio.NewReader(conn))).Header.Get("Sec-WebSocket-Key")
				sum := sha1.Sum([]byte(key + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"))
				stream = acceptField.ReplaceAllLiteral(stream, []byte("Accept: "+base64.StdEncoding.EncodeToString(sum[:])))
			}
			go func() { _, _ = conn.Write(stream) }()
		}
		return nil
	})
}

var acceptField = regexp.MustCompile(`(?i)Accept: \S+`)

// hear returns what conn has been sent so far.
func hear(conn net.Conn) []byte {
	_ = conn.SetReadDeadline(time.Now().Add(time.Second))
	got, _ := io.ReadAll(conn)
	return got
}

func (r *rig) expectEnvelope(msg []byte, enc string) {
	r.Helper()
	envelope, err := payload.Parse(msg)
	if got, _ := envelope.Get("enc").Text(); got != enc || envelope.Get("load") == nil {
		r.Errorf("not an envelope with enc %s: %.60q, %v", enc, msg, err)
	}
}

// replyIn cuts the envelope out of a captured reply.
func replyIn(protocol string, frame []byte) []byte {
	if protocol == "tcp" {
		return payload.Raw(frame).Get("body")
	}
	return frame[map[string]int{"zeromq": 4, "ws": 2}[protocol]:]
}

func TestCapturedTraffic(t *testing.T) {
	for _, c := range loadFrames(t).Captures {
		t.Run(c.Release+"/"+c.Transport, func(t *testing.T) {
			inMemory(t, protocols[c.Transport], func(r *rig) {
				reply := c.Request.join("reply")
				_, addr := r.responder(func(_ context.Context, _ *transport.Peer, msg []byte) ([]byte, error) {
					r.expectEnvelope(msg, "aes")
					return replyIn(c.Transport, reply), nil
				})
				minion := r.dial(addr)
				for _, b := range c.Request.join("minion_greeting", "minion_ready", "minion_http", "request") {
					must(minion.Write([]byte{b}))
					synctest.Wait()
				}
				if got := hear(minion); !bytes.HasSuffix(got, reply) {
					t.Errorf("our reply is %x, and Salt's %x", got, reply)
				}

				master := r.scriptedMaster(c.Request.join("master_greeting", "master_ready", "master_http", "sign_in_reply"))
				r.expectEnvelope(must(r.requester(master).Do(r.Context(), filled(1))), "clear")

				stream := c.Publish.join("master_greeting", "master_ready", "master_http", "ping", "publish")
				master = r.scriptedMaster(stream)
				if c.Transport == "zeromq" {
					master = r.pongingMaster(stream)
				}
				job := must(r.subscriber(master, "a").Next(r.Context()))
				r.expectEnvelope(job, "aes")

				s, addr := r.envelopePublisher()
				minion = r.dial(addr)
				must(minion.Write(c.Publish.join("minion_greeting", "minion_ready", "minion_http", "subscribe", "subscriber_id")))
				synctest.Wait()
				r.publish(s, job, "m")
				unwrapped := c.Transport == "tcp" && c.Release == "3006.30"
				if got := hear(minion); !unwrapped && !bytes.HasSuffix(got, c.Publish.join("publish")) || len(got) < len(job) {
					t.Errorf("our publish is %x", got)
				}
			})
		})
	}
}

// envelopePublisher takes an encrypted envelope for the hello of the minion "m".
func (r *rig) envelopePublisher() (*transport.PublishServer, string) {
	s := must(transport.NewPublishServer(transport.PublishConfig{ServerConfig: r.server, Identify: func(hello []byte) (string, bool) {
		r.expectEnvelope(hello, "aes")
		return "m", true
	}}))
	return s, r.run(s.Serve)
}

// pongingMaster is a zeromq master that sends stream, and then answers a subscriber's two pings.
func (r *rig) pongingMaster(stream []byte) string {
	return r.run(func(ctx context.Context, ln net.Listener) error {
		defer ln.Close()
		conn := must(ln.Accept())
		context.AfterFunc(ctx, func() { conn.Close() })
		must(conn.Write(stream))
		var heard []byte
		for range 2 {
			heard = append(heard, hear(conn)...)
			must(io.WriteString(conn, "\x04\x05\x04PONG"))
		}
		if bytes.Contains(stream, []byte("\x04PING")) && !bytes.Contains(heard, []byte("\x04\x05\x04PONG")) {
			return errors.New("the master's ping got no answer")
		}
		return nil
	})
}

func TestCapturedFiltering(t *testing.T) {
	f := loadFrames(t)
	inMemory(t, zeromq.Filtered(), func(r *rig) {
		port, publish := f.Captures[0].Publish, must(hex.DecodeString(f.Filtering.Publish))
		master := r.pongingMaster(slices.Concat(port.join("master_greeting", "master_ready"), publish))
		job := must(r.subscriber(master, f.Filtering.ID).Next(r.Context()))

		s, addr := r.envelopePublisher()
		minion := r.dial(addr)
		must(minion.Write(port.join("minion_greeting", "minion_ready")))
		for _, subscribe := range f.Filtering.Subscribe {
			must(minion.Write(must(hex.DecodeString(subscribe))))
		}
		hear(minion)
		r.publish(s, job, "other", f.Filtering.ID)
		if got := hear(minion); !bytes.Equal(got, publish) {
			t.Errorf("our publish is %x", got)
		}
	})
}

func TestWSMasterThatAnswersNoPingsIsKept(t *testing.T) {
	captures := loadFrames(t).Captures
	inMemory(t, protocols["ws"], func(r *rig) {
		sub := r.subscriber(r.scriptedMaster(captures[len(captures)-1].Publish.join("master_http")), "a")
		_, err := sub.Next(r.within(20 * time.Minute))
		if _, total := r.link.Connections(); total != 1 || !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("%d connections; %v", total, err)
		}
	})
}
