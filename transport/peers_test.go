package transport_test

import (
	"bytes"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/coder/websocket"
	"github.com/go-zeromq/zmq4"

	"github.com/saltwire/saltwire/transport"
)

func (r *rig) zmqSocket(socket zmq4.Socket, attach func(zmq4.Socket, string) error, addr string) zmq4.Socket {
	r.Cleanup(func() { socket.Close() })
	if err := attach(socket, "tcp://"+addr); err != nil {
		r.Fatal(err)
	}
	return socket
}

func (r *rig) zmqSend(socket zmq4.Socket, frames ...[]byte) {
	if err := socket.SendMulti(zmq4.NewMsgFrom(frames...)); err != nil {
		r.Error(err)
	}
}

func TestAgainstZmq4Sockets(t *testing.T) {
	r := newRig(t, protocols["zeromq"])
	_, addr := r.responder(echo)
	req := r.zmqSocket(zmq4.NewReq(t.Context()), zmq4.Socket.Dial, addr)
	dealer := r.zmqSocket(zmq4.NewDealer(t.Context()), zmq4.Socket.Dial, addr)

	router := r.zmqSocket(zmq4.NewRouter(t.Context()), zmq4.Socket.Listen, "127.0.0.1:0")
	c := r.requester(router.Addr().String())
	go func() {
		for range sizes {
			r.zmqSend(router, must(router.Recv()).Frames...)
		}
	}()

	s, addr := r.publisher(transport.PublishConfig{})
	sub := r.zmqSocket(zmq4.NewSub(t.Context()), zmq4.Socket.Dial, addr)
	if err := sub.SetOption(zmq4.OptionSubscribe, ""); err != nil {
		t.Fatal(err)
	}
	r.await("the subscription", func() bool { return s.Stats().Subscribers == 1 })

	for _, size := range sizes {
		msg := filled(size)
		r.expectEcho(c, msg)
		r.zmqSend(req, msg)
		r.zmqSend(dealer, []byte("tag"), nil, msg)
		r.publish(s, msg)
		for socket, route := range map[zmq4.Socket]string{req: "", sub: "", dealer: "tag||"} {
			if got := bytes.Join(must(socket.Recv()).Frames, []byte("|")); string(got) != route+string(msg) {
				t.Errorf("%s got %d bytes for %d", socket.Type(), len(got), len(msg))
			}
		}
	}
}

func TestAgainstAnotherWebSocket(t *testing.T) {
	r := newRig(t, protocols["ws"])
	_, addr := r.responder(echo)
	conn, _, err := websocket.Dial(t.Context(), "ws://"+addr+"/any/path", nil) //nolint:bodyclose // Dial owns the body
	if err != nil {
		t.Fatal(err)
	}
	conn.SetReadLimit(-1)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		conn := must(websocket.Accept(w, req, nil))
		defer func() { _ = conn.CloseNow() }()
		conn.SetReadLimit(-1)
		for kind, msg, err := conn.Read(t.Context()); err == nil; kind, msg, err = conn.Read(t.Context()) {
			_ = conn.Write(t.Context(), kind, msg)
		}
	}))
	defer server.Close()
	c := r.requester(server.Listener.Addr().String())

	for _, size := range sizes {
		msg := filled(size)
		r.expectEcho(c, msg)
		fragments := must(conn.Writer(t.Context(), websocket.MessageBinary))
		must(fragments.Write(msg[:len(msg)/3]))
		must(fragments.Write(msg[len(msg)/3:]))
		fragments.Close()
		if _, got, err := conn.Read(t.Context()); !bytes.Equal(got, msg) {
			t.Errorf("got %d bytes for %d: %v", len(got), len(msg), err)
		}
	}
	if err := conn.Close(websocket.StatusNormalClosure, ""); err != nil {
		t.Errorf("closing handshake: %v", err)
	}
}
