// Package ws is the WebSocket transport of Salt 3007 and later: one binary
// message for each request, reply or publish, optionally in TLS.
//
// It speaks the part of RFC 6455 that Salt uses, without extensions, and does
// not link net/http. A server accepts any path.
//
// Salt's own ends refuse a message over 4 MiB. When its master does, the
// request fails with transport.ErrTooLarge.
package ws
