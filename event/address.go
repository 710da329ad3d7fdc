package event

import (
	"cmp"
	"encoding/hex"
	"errors"
	"fmt"
	"net"
	"path/filepath"
	"strconv"

	"github.com/saltwire/saltwire/internal/hashtype"
)

// Salt's default ports for ipc_mode: tcp.
const (
	MinionPubPort  = 4510
	MinionPullPort = 4511
	MasterPubPort  = 4512
	MasterPullPort = 4513
)

// Address names the two sockets of a bus.
type Address struct {
	// Network is "unix" or "tcp".
	Network string
	// Pub is where events are read, and Pull where they are fired.
	Pub, Pull string
}

// MasterAddress returns the Unix sockets of the master with this sock_dir.
// Empty means Salt's default, /var/run/salt/master.
func MasterAddress(sockDir string) Address {
	return unixAddress(cmp.Or(sockDir, "/var/run/salt/master"), "master_event")
}

// MinionAddress returns the Unix sockets of the minion with this sock_dir, id
// (or hash_id) and hash_type. Empty means /var/run/salt/minion and sha256.
func MinionAddress(sockDir, id, hashType string) (Address, error) {
	newHash, err := hashtype.Lookup(hashType)
	if err != nil {
		return Address{}, fmt.Errorf("event: %w", err)
	}
	if id == "" {
		return Address{}, errors.New("event: a minion's sockets are named after its id, which is empty")
	}
	h := newHash()
	h.Write([]byte(id))
	return unixAddress(cmp.Or(sockDir, "/var/run/salt/minion"), "minion_event_"+hex.EncodeToString(h.Sum(nil)[:5])), nil
}

// TCPAddress returns the sockets of a daemon with ipc_mode: tcp. An empty host
// means 127.0.0.1. Whoever can reach these ports can read and fire every event.
func TCPAddress(host string, pubPort, pullPort int) Address {
	host = cmp.Or(host, "127.0.0.1")
	return Address{"tcp", net.JoinHostPort(host, strconv.Itoa(pubPort)), net.JoinHostPort(host, strconv.Itoa(pullPort))}
}

func unixAddress(dir, name string) Address {
	return Address{"unix", filepath.Join(dir, name+"_pub.ipc"), filepath.Join(dir, name+"_pull.ipc")}
}

func (a Address) check() error {
	if a.Network != "unix" && a.Network != "tcp" || a.Pub == "" || a.Pull == "" {
		return fmt.Errorf("event: an Address needs the network unix or tcp and both sockets, not %+v", a)
	}
	return nil
}
