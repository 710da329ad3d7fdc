package transport

// A Protocol is a handshake and a framing. It keeps no state of its own.
type Protocol interface {
	// Name is the value of Salt's transport option.
	Name() string
	Traits() Traits
	// Open does the handshake on a new connection.
	Open(s *Stream, end End) (Codec, error)
	// Publication frames a publish once for all subscribers. Ids and syndics
	// matter only to a protocol that targets by topic.
	Publication(msg []byte, ids []string, syndics bool) Publication
}

// Traits tells the engine how a protocol's peers behave.
type Traits struct {
	// TLS says that connections may be wrapped in TLS.
	TLS bool
	// Serial says that only their order ties replies to requests. A request
	// that gets no reply then ends its connection.
	Serial bool
	// OneWay says that requests have no replies. They are handled in order.
	OneWay bool
	// Topics says that a subscriber gets nothing until it joins a topic.
	Topics bool
	// Hello says that a subscriber names itself in its first message.
	Hello bool
	// Deaf says that some peers on the publish port answer pings late or never.
	// A subscriber relies on pings only once one has been answered, and a
	// publisher only once the subscriber has sent one of its own.
	Deaf bool
	// Local says that peers are on this host: they are trusted from the start,
	// and may stay quiet for ever.
	Local bool
}

// Role is the part that one end of a connection plays.
type Role uint8

// The two ends of the request port and of the publish port.
const (
	RoleRequester Role = iota
	RoleResponder
	RolePublisher
	RoleSubscriber
)

// End describes our end of a new connection.
type End struct {
	Role   Role
	Addr   string // the address that was dialed; empty on a server
	ID     string // a subscriber's minion id
	Syndic bool   // whether a subscriber is a syndic
}

// A Codec frames the messages of one connection. Read has one caller at a
// time; Frame and Ping may be called beside it and beside each other.
type Codec interface {
	// Read returns the next message, which the caller then owns. It answers
	// the peer's pings itself, through Stream.Control. It must keep no bytes of
	// later messages, as it is called only when the Stream has some.
	Read() (Message, error)
	// Frame returns the bytes that carry a request, a reply or a hello, in two
	// parts, so that the second can be body itself and need no copy.
	Frame(body, tag []byte) (first, second []byte)
	// Ping returns a frame that the peer answers promptly, or nil if there is
	// none for this connection.
	Ping() []byte
}

// Kind says what a Message is.
type Kind uint8

// The kinds of Message.
const (
	KindData    Kind = iota // Body is for the application
	KindIgnored             // the codec has dealt with it
	KindPong                // the answer to a ping or a hello
	KindJoin                // a subscriber wants the topics that start with Body
	KindLeave               // the reverse of KindJoin
)

// Message is what a Codec reads.
type Message struct {
	Kind Kind
	Body []byte
	// Tag is what the reply to a request must repeat. A hello has one if its
	// sender wants an answer.
	Tag []byte
}

// Publication is a framed publish.
type Publication struct {
	Frame []byte
	// Topics, if there are any, limits Frame to their subscribers, who get one
	// copy for each topic.
	Topics []Topic
}

// Topic is a topic's name, and the bytes that go before a frame sent under it.
type Topic struct {
	Name   string
	Prefix []byte
}
