package ws

import (
	"bufio"
	"bytes"
	"crypto/rand"
	"crypto/sha1"
	"encoding/base64"
	"fmt"
	"io"
	"net/textproto"
	"strings"

	"github.com/saltwire/saltwire/transport"
)

const (
	maxHandshake  = 8 << 10
	upgradeFields = "Upgrade: websocket\r\nConnection: Upgrade\r\n"
	versionField  = "Sec-WebSocket-Version: 13\r\n"
)

// upgrade is the client's side of the opening handshake.
func upgrade(s *transport.Stream, host, path string) error {
	if strings.ContainsAny(host, " \r\n") {
		return fmt.Errorf("bad host %q", host)
	}
	var nonce [16]byte
	rand.Read(nonce[:])
	key := base64.StdEncoding.EncodeToString(nonce[:])
	if _, err := fmt.Fprintf(s, "GET %s HTTP/1.1\r\nHost: %s\r\n%s%sSec-WebSocket-Key: %s\r\n\r\n", path, host, upgradeFields, versionField, key); err != nil {
		return err
	}
	status, header, err := readHead(s, "HTTP/1.")
	if err != nil {
		return err
	}
	if _, code, _ := strings.Cut(status, " "); !strings.HasPrefix(code, "101") || header.Get("Sec-WebSocket-Accept") != proof(key) {
		return fmt.Errorf("%w: no WebSocket upgrade in the answer %.80q", transport.ErrProtocol, status)
	}
	return nil
}

// accept is the server's side of the opening handshake.
func accept(s *transport.Stream) error {
	_, header, err := readHead(s, "GET ")
	if err != nil {
		return err
	}
	key := header.Get("Sec-WebSocket-Key")
	if key == "" || !strings.EqualFold(header.Get("Upgrade"), "websocket") || header.Get("Sec-WebSocket-Version") != "13" {
		_, _ = io.WriteString(s, "HTTP/1.1 426 Upgrade Required\r\n"+upgradeFields+versionField+"Content-Length: 0\r\n\r\n") // a courtesy
		return fmt.Errorf("%w: the HTTP request asks for no WebSocket", transport.ErrProtocol)
	}
	_, err = fmt.Fprintf(s, "HTTP/1.1 101 Switching Protocols\r\n%sSec-WebSocket-Accept: %s\r\n\r\n", upgradeFields, proof(key))
	return err
}

// proof is the answer to a client's key (RFC 6455, section 4.2.2).
func proof(key string) string {
	sum := sha1.Sum([]byte(key + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"))
	return base64.StdEncoding.EncodeToString(sum[:])
}

// readHead reads an HTTP message up to its empty line, and not a byte further.
// It gives up at the first byte that differs from start.
func readHead(s *transport.Stream, start string) (line string, header textproto.MIMEHeader, err error) {
	head := make([]byte, 0, 256)
	for !bytes.HasSuffix(head, []byte("\r\n\r\n")) {
		b, err := s.Next(1)
		if err != nil {
			return "", nil, err
		}
		if n := len(head); n < len(start) && b[0] != start[n] || n == maxHandshake {
			return "", nil, fmt.Errorf("%w: expected %q and up to %d bytes of headers", transport.ErrProtocol, start, maxHandshake)
		}
		head = append(head, b[0])
	}
	r := textproto.NewReader(bufio.NewReaderSize(bytes.NewReader(head), len(head)))
	if line, err = r.ReadLine(); err == nil {
		header, err = r.ReadMIMEHeader()
	}
	if err != nil {
		return "", nil, fmt.Errorf("%w: %w", transport.ErrProtocol, err)
	}
	return line, header, nil
}
