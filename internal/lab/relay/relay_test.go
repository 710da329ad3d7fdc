package relay_test

import (
	"errors"
	"io"
	"net"
	"os"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/saltwire/saltwire/internal/lab/bubble"
	"github.com/saltwire/saltwire/internal/lab/relay"
	"github.com/saltwire/saltwire/internal/memnet"
)

// hear returns what arrives on conn until it closes or a minute has passed.
func hear(conn net.Conn) (string, error) {
	_ = conn.SetReadDeadline(time.Now().Add(time.Minute))
	got, err := io.ReadAll(conn)
	return string(got), err
}

func say(conn net.Conn, text string) { _, _ = io.WriteString(conn, text) }

func TestFaults(t *testing.T) {
	tests := map[string]func(t *testing.T, l *relay.Link, client, server net.Conn){
		"delay keeps the order and does not add up": func(t *testing.T, l *relay.Link, client, server net.Conn) {
			l.Delay(relay.Up, 5*time.Second)
			start := time.Now()
			say(client, "a")
			time.Sleep(time.Second)
			say(client, "b")
			client.Close()
			if got, err := hear(server); got != "ab" || err != nil || time.Since(start) != 6*time.Second {
				t.Errorf("%q, %v after %v", got, err, time.Since(start))
			}
		},
		"discard is silent, one way, and leaves no hole": func(t *testing.T, l *relay.Link, client, server net.Conn) {
			l.Discard(relay.Down)
			say(server, "lost")
			say(client, "kept")
			if got, _ := hear(server); got != "kept" {
				t.Errorf("the server heard %q", got)
			}
			l.Heal()
			say(server, "after")
			server.Close()
			if got, err := hear(client); got != "" || !errors.Is(err, os.ErrDeadlineExceeded) {
				t.Errorf("the client heard %q, %v", got, err)
			}
		},
		"stall loses nothing": func(t *testing.T, l *relay.Link, client, server net.Conn) {
			l.Stall(relay.Both)
			say(client, "late")
			early, _ := hear(server)
			l.Heal()
			if late, _ := hear(server); early != "" || late != "late" {
				t.Errorf("heard %q and then %q", early, late)
			}
		},
		"cut closes both ends": func(t *testing.T, l *relay.Link, client, server net.Conn) {
			l.Cut()
			_, clientErr := hear(client)
			_, serverErr := hear(server)
			synctest.Wait()
			if open, total := l.Connections(); clientErr != nil || serverErr != nil || open != 0 || total != 1 {
				t.Errorf("%v, %v; %d of %d open", clientErr, serverErr, open, total)
			}
		},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			bubble.Test(t, func(t *testing.T) {
				var network memnet.Network
				var link relay.Link
				defer link.Close()
				ln, _ := network.Listen("master:1")
				dial := link.Dialer(network.Dial)
				client, _ := dial(t.Context(), "tcp", "master:1")
				server, _ := ln.Accept()
				link.Refuse()
				if _, err := dial(t.Context(), "tcp", "master:1"); !errors.Is(err, syscall.ECONNREFUSED) {
					t.Errorf("refused dial: %v", err)
				}
				test(t, &link, client, server)
			})
		})
	}
}

func TestRelayFollowsItsUpstream(t *testing.T) {
	r, err := relay.Listen("127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer r.Close()
	for _, name := range []string{"first", "second"} {
		ln, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		defer ln.Close()
		r.SetUpstream(ln.Addr().String())
		client, err := net.Dial("tcp", r.Addr())
		if err != nil {
			t.Fatal(err)
		}
		defer client.Close()
		server, _ := ln.Accept()
		say(server, name)
		server.Close()
		if got, err := hear(client); got != name {
			t.Errorf("heard %q, %v; want %q", got, err, name)
		}
	}
}
