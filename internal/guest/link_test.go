package guest

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"testing"
	"time"

	"github.com/saltwire/saltwire/internal/lab/bubble"
	"github.com/saltwire/saltwire/retry"
)

func TestADialersPanicMayPassAndItsLateConnectionIsClosed(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		host := &Host{Life: t.Context(), Log: slog.New(slog.DiscardHandler)}
		_, err := host.Dialer(func(context.Context, string, string) (net.Conn, error) { panic("boom") }, 1)(t.Context(), "", "")
		if class := retry.Classify(err); class != retry.Transient {
			t.Errorf("%v is %v", err, class)
		}
		near, far := net.Pipe()
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if _, err := host.Dialer(func(context.Context, string, string) (net.Conn, error) { time.Sleep(time.Minute); return near, nil }, 1)(ctx, "", ""); err == nil {
			t.Error("a late connection was taken")
		}
		if _, err := far.Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
			t.Errorf("its far end reads %v", err)
		}
	})
}
