package transport

import (
	"bytes"
	"io"
	"math/rand/v2"
	"net"
	"testing"
	"time"
)

func TestALongWriteGoesOnAfterAPeerHasPaused(t *testing.T) {
	ln, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer ln.Close()
	conn, err := net.Dial("tcp", ln.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	peer, err := ln.Accept()
	if err != nil {
		t.Fatal(err)
	}
	defer peer.Close()
	msg := make([]byte, 16<<20) // more than the system's buffers take
	_, _ = rand.NewChaCha8([32]byte{}).Read(msg)
	limits, _ := Limits{}.withDefaults()
	written := make(chan error)
	go func() {
		_, err := newLink(t.Context(), &settings{Limits: limits}, conn, new(crew)).write(msg)
		conn.Close()
		written <- err
	}()
	time.Sleep(4 * atOnce)
	got, _ := io.ReadAll(peer)
	if err := <-written; err != nil || !bytes.Equal(got, msg) {
		t.Errorf("%d of %d bytes arrived: %v", len(got), len(msg), err)
	}
}
