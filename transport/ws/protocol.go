package ws

import (
	"github.com/saltwire/saltwire/payload"
	"github.com/saltwire/saltwire/transport"
)

type protocol struct{}

// Protocol returns the ws transport.
func Protocol() transport.Protocol { return protocol{} }

func (protocol) Name() string { return "ws" }

// Traits has Deaf because the publish server of Salt 3007 never reads, and a busy minion of Salt reads late.
func (protocol) Traits() transport.Traits {
	return transport.Traits{TLS: true, Serial: true, Deaf: true}
}

func (protocol) Open(s *transport.Stream, end transport.End) (transport.Codec, error) {
	c := &codec{stream: s, role: end.Role}
	switch end.Role {
	case transport.RoleRequester:
		return c, upgrade(s, end.Addr, "/")
	case transport.RoleSubscriber:
		return c, upgrade(s, end.Addr, "/ws")
	}
	return c, accept(s)
}

// Publication wraps msg in a msgpack bin, as Salt's minions expect.
func (protocol) Publication(msg []byte, _ []string, _ bool) transport.Publication {
	wrapper := payload.AppendBytesHeader(nil, len(msg))
	frame := startFrame(opBinary, len(wrapper)+len(msg))
	return transport.Publication{Frame: append(append(frame, wrapper...), msg...)}
}
