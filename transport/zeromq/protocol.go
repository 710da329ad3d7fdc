package zeromq

import (
	"crypto/sha1"
	"encoding/hex"

	"github.com/saltwire/saltwire/transport"
)

// The topics that are not a minion's.
const (
	broadcastTopic = "broadcast"
	syndicTopic    = "syndic"
)

type protocol struct{ filtered bool }

// Protocol returns zeromq as Salt has it by default: every minion gets every publish.
func Protocol() transport.Protocol { return protocol{} }

// Filtered returns zeromq with Salt's zmq_filtering: a targeted publish goes
// only to the minions that it names. A filtered minion hears nothing from
// Salt's master unless that filters too.
func Filtered() transport.Protocol { return protocol{filtered: true} }

func (protocol) Name() string { return "zeromq" }

func (protocol) Traits() transport.Traits { return transport.Traits{Topics: true} }

func (p protocol) Open(s *transport.Stream, end transport.End) (transport.Codec, error) {
	if err := handshake(s, end.Role); err != nil {
		return nil, err
	}
	c := &codec{stream: s, role: end.Role}
	if end.Role != transport.RoleSubscriber {
		return c, nil
	}
	if c.topic = minionTopic(end.ID); end.Syndic {
		c.topic = syndicTopic
	}
	topics := []string{""}
	if p.filtered {
		topics = []string{broadcastTopic, c.topic}
	}
	var joins []byte
	for _, topic := range topics {
		joins = appendFrame(joins, 0, append([]byte{join}, topic...))
	}
	_, err := s.Write(joins)
	return c, err
}

func (p protocol) Publication(msg []byte, ids []string, syndics bool) transport.Publication {
	pub := transport.Publication{Frame: appendFrame(make([]byte, 0, longHeader+len(msg)), 0, msg)}
	if !p.filtered {
		return pub
	}
	add := func(name string) {
		pub.Topics = append(pub.Topics, transport.Topic{Name: name, Prefix: appendFrame(nil, flagMore, []byte(name))})
	}
	for _, id := range ids {
		add(minionTopic(id))
	}
	if len(ids) == 0 {
		add(broadcastTopic)
	} else if syndics {
		add(syndicTopic)
	}
	return pub
}

func minionTopic(id string) string {
	sum := sha1.Sum([]byte(id))
	return hex.EncodeToString(sum[:])
}
