package memnet_test

import (
	"bytes"
	"errors"
	"io"
	"net"
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/saltwire/saltwire/internal/lab/bubble"
	"github.com/saltwire/saltwire/internal/memnet"
)

func TestListenAndDial(t *testing.T) {
	var network memnet.Network
	ln, err := network.Listen("10.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	addr := ln.Addr().String()
	if _, err := network.Listen(addr); !errors.Is(err, syscall.EADDRINUSE) {
		t.Errorf("second listener: %v", err)
	}
	near, _ := network.Dial(t.Context(), "tcp", addr)
	far, _ := ln.Accept()
	if near.LocalAddr().String() != far.RemoteAddr().String() || near.RemoteAddr().String() != addr {
		t.Errorf("ends at %v and %v", near.LocalAddr(), near.RemoteAddr())
	}

	unaccepted, _ := network.Dial(t.Context(), "tcp", addr)
	ln.Close()
	if _, err := unaccepted.Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
		t.Errorf("connection in the backlog: %v", err)
	}
	if _, err := ln.Accept(); !errors.Is(err, net.ErrClosed) {
		t.Errorf("accept after close: %v", err)
	}
	if _, err := network.Dial(t.Context(), "tcp", addr); !errors.Is(err, syscall.ECONNREFUSED) {
		t.Errorf("dial after close: %v", err)
	}
}

func TestBytesArriveBeforeTheClose(t *testing.T) {
	a, b := memnet.Pipe(nil, nil)
	sent := bytes.Repeat([]byte("0123456"), memnet.Buffer)
	go func() {
		_, _ = a.Write(sent)
		a.Close()
	}()
	if got, err := io.ReadAll(b); err != nil || !bytes.Equal(got, sent) {
		t.Errorf("read %d of %d bytes: %v", len(got), len(sent), err)
	}
	if _, err := b.Write(sent); !errors.Is(err, syscall.EPIPE) {
		t.Errorf("write to a closed peer: %v", err)
	}
}

func TestDeadlines(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		a, _ := memnet.Pipe(nil, nil)
		start := time.Now()
		_ = a.SetDeadline(start.Add(time.Minute))
		time.AfterFunc(time.Second, func() { _ = a.SetReadDeadline(start.Add(time.Hour)) })
		if n, err := a.Write(make([]byte, memnet.Buffer+1)); n != memnet.Buffer || !errors.Is(err, os.ErrDeadlineExceeded) || time.Since(start) != time.Minute {
			t.Errorf("wrote %d bytes in %v: %v", n, time.Since(start), err)
		}
		if _, err := a.Read(make([]byte, 1)); !errors.Is(err, os.ErrDeadlineExceeded) || time.Since(start) != time.Hour {
			t.Errorf("read for %v: %v", time.Since(start), err)
		}
	})
}
