package master

import (
	"context"
	"crypto/tls"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync/atomic"

	"github.com/saltwire/saltwire/channel"
	"github.com/saltwire/saltwire/event"
	"github.com/saltwire/saltwire/internal/logs"
	"github.com/saltwire/saltwire/internal/private"
	"github.com/saltwire/saltwire/transport"
)

// sockets is all that a master listens on.
type sockets struct {
	cfg     *Config
	ports   []*ports
	bus     *event.Listeners
	markers []net.Listener
	hosts   transport.Hosts
	memory  transport.Memory
}

// ports is an open endpoint.
type ports struct {
	Endpoint
	request, publish net.Listener
	publishes        *transport.PublishServer
	certificates     atomic.Pointer[tls.Config] // nil until they are reloaded
}

func (s *sockets) listen() (err error) {
	for _, e := range s.cfg.Endpoints {
		p := &ports{Endpoint: e}
		s.ports = append(s.ports, p)
		if p.publish, err = s.cfg.Listen("tcp", e.PublishAddr); err != nil {
			return fmt.Errorf("publish port of %s: %w", e.Protocol.Name(), err)
		}
		if p.request, err = s.cfg.Listen("tcp", e.RequestAddr); err != nil {
			return fmt.Errorf("request port of %s: %w", e.Protocol.Name(), err)
		}
		p.RequestAddr, p.PublishAddr = p.request.Addr().String(), p.publish.Addr().String()
	}
	addr := s.cfg.Events.Address
	if addr == (event.Address{}) {
		return nil
	}
	var mode fs.FileMode
	if len(s.cfg.Operators.PublisherACL)+len(s.cfg.Operators.Backends) > 0 {
		mode = 0o660
	}
	bus, err := event.Listen(addr, mode)
	if err != nil {
		return fmt.Errorf("event bus: %w", err)
	}
	s.bus = &bus
	return s.markRunning(s.cfg.SockDir)
}

func (s *sockets) markRunning(dir string) error {
	if dir == "" {
		return nil
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	// The salt command and salt-api give up unless these exist, though they never connect. They
	// have to be sockets: Salt's master would not start over a plain file that a crash left.
	for _, name := range []string{"publish_pull.ipc", "workers.ipc"} {
		path := filepath.Join(dir, name)
		_ = os.Remove(path)
		marker, err := net.Listen("unix", path)
		if err != nil {
			return err
		}
		s.markers = append(s.markers, marker)
		if err := os.Chmod(path, 0o600); err != nil {
			return err
		}
	}
	return nil
}

func (s *sockets) close() {
	listeners := slices.Clone(s.markers)
	for _, p := range s.ports {
		listeners = append(listeners, p.request, p.publish)
	}
	if s.bus != nil {
		listeners = append(listeners, s.bus.Pub, s.bus.Pull)
	}
	for _, listener := range listeners {
		if listener != nil {
			_ = listener.Close() // those that were served are closed already
		}
	}
}

func (s *sockets) serverConfig(p *ports) transport.ServerConfig {
	secure := p.TLS
	if secure != nil && secure.GetConfigForClient == nil {
		secure = secure.Clone()
		secure.GetConfigForClient = func(*tls.ClientHelloInfo) (*tls.Config, error) { return p.certificates.Load(), nil }
	}
	return transport.ServerConfig{Protocol: p.Protocol, TLS: secure, Hosts: &s.hosts, Memory: &s.memory, Logger: s.cfg.Logger, Limits: s.cfg.Limits}
}

func (m *Master) openPublisher() (err error) {
	var servers []*transport.PublishServer
	for _, p := range m.sockets.ports {
		p.publishes, err = transport.NewPublishServer(transport.PublishConfig{
			ServerConfig: m.sockets.serverConfig(p), Identify: channel.Identify(m.authority, m.cfg.Logger),
			OnPresence: func(id string, present bool) { m.presence.Connect(id, present) }, OrderMasters: m.cfg.OrderMasters,
		})
		if err != nil {
			return err
		}
		servers = append(servers, p.publishes)
	}
	m.publisher, err = channel.NewPublisher(channel.PublisherConfig{
		Authority: m.authority, Servers: servers, Shared: m.cfg.Peers != nil,
		Signing: m.cfg.Signing.Publish, InsecureUnsignedPublishes: m.cfg.Signing.InsecureUnsignedPublishes,
	})
	return err
}

func (m *Master) serveSockets(start func(func(context.Context) error), requests *channel.Server) {
	for _, p := range m.sockets.ports {
		m.log.Info("listening", "transport", p.Protocol.Name(), "request", p.RequestAddr, "publish", p.PublishAddr)
		start(func(ctx context.Context) error { return p.publishes.Serve(ctx, p.publish) })
		start(func(ctx context.Context) error {
			_, text, _ := net.SplitHostPort(p.PublishAddr)
			port, err := strconv.Atoi(text)
			if err != nil {
				return fmt.Errorf("the publish address %q has no port to announce", p.PublishAddr)
			}
			server, err := transport.NewRequestServer(private.Open(requests)(port), m.sockets.serverConfig(p))
			if err != nil {
				return err
			}
			return server.Serve(ctx, p.request)
		})
	}
	if m.sockets.bus == nil {
		return
	}
	start(func(ctx context.Context) error {
		server, err := event.NewServer(m.bus, event.ServerConfig{
			Divert:  m.peers.FireLocal,
			Framing: m.cfg.Events.Framing, MaxEventSize: m.cfg.Events.MaxEventSize,
			Logger: logs.OrDiscard(m.cfg.Logger).With("socket", "event bus", "limit", "saltwire: {event_queue_bytes} (Events.QueueBytes)"),
			Limits: transport.Limits{QueueBytes: m.cfg.Events.QueueBytes},
		})
		if err != nil {
			return err
		}
		return server.Serve(ctx, *m.sockets.bus)
	})
}

// Addr returns the request address of the first endpoint, which is what its minions dial.
func (m *Master) Addr() string { return m.sockets.ports[0].RequestAddr }

// Endpoints returns the endpoints, with the addresses that they listen on.
func (m *Master) Endpoints() []Endpoint {
	endpoints := make([]Endpoint, len(m.sockets.ports))
	for i, p := range m.sockets.ports {
		endpoints[i] = p.Endpoint
	}
	return endpoints
}
