// Package zeromq is Salt's default transport: ZMTP 3 over TCP with the NULL
// mechanism, REQ to ROUTER for requests and PUB to SUB for publishes.
//
// The greeting and the READY exchange are done by github.com/go-zeromq/zmq4, on
// a connection that package transport owns and guards. Frames are read and
// written here. Replies are routed by connection, so a claimed ZeroMQ identity
// means nothing. Both ends send and answer pings on both ports.
package zeromq
