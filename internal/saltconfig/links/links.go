// Package links reads the options that say how Salt's daemons reach each other.
// Errors collect in the saltconfig.Config.
package links

import (
	"strings"

	"github.com/saltwire/saltwire/crypt"
	"github.com/saltwire/saltwire/event"
	"github.com/saltwire/saltwire/internal/saltconfig"
	"github.com/saltwire/saltwire/transport"
	"github.com/saltwire/saltwire/transport/tcp"
	"github.com/saltwire/saltwire/transport/ws"
	"github.com/saltwire/saltwire/transport/zeromq"
)

// Name returns the option transport, in lower case.
func Name(c *saltconfig.Config) string { return strings.ToLower(c.String("transport", "zeromq")) }

// Protocol returns the transport with a name, as c's other options shape it.
func Protocol(c *saltconfig.Config, name string) transport.Protocol {
	switch strings.ToLower(name) {
	case "tcp":
		return tcp.Protocol()
	case "ws":
		return ws.Protocol()
	case "zeromq":
	default:
		c.Errorf("transport", "%q is none of zeromq, tcp and ws", name)
	}
	if c.Bool("zmq_filtering", false) {
		return zeromq.Filtered()
	}
	return zeromq.Protocol()
}

// Suite returns the algorithms. Those that are not set stay zero.
func Suite(c *saltconfig.Config) crypt.Suite {
	return crypt.Suite{
		Key:        crypt.KeyType(c.String("key_type", "")),
		Bits:       c.Int("keysize", 0),
		Signing:    crypt.Signing(c.String("signing_algorithm", "")),
		Encryption: crypt.Encryption(c.String("encryption_algorithm", "")),
		Symmetric:  crypt.Symmetric(c.String("symmetric_algorithm", "")),
	}
}

// Framing returns saltwire: {event_framing}.
func Framing(c *saltconfig.Config) event.Framing {
	own := c.Saltwire()
	framing, err := event.ParseFraming(own.String("event_framing", ""))
	if err != nil {
		own.Errorf("event_framing", "%w", err)
	}
	return framing
}
