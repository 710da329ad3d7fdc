package event

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"time"
)

// Listeners are the open sockets of a bus.
type Listeners struct {
	Pub, Pull net.Listener
}

// Listen opens the sockets at addr, for [Server.Serve].
//
// For Unix sockets it makes their folder, and replaces the files that a killed
// daemon has left, but not those of a running one. The pull socket gets the mode
// 0600. So does the pub socket, unless pubMode is set; Salt uses 0660 when other
// users may run commands. The files are removed when the listeners close.
func Listen(addr Address, pubMode fs.FileMode) (Listeners, error) {
	if err := addr.check(); err != nil {
		return Listeners{}, err
	}
	pub, err := listen(addr.Network, addr.Pub, cmp.Or(pubMode, 0o600))
	if err != nil {
		return Listeners{}, fmt.Errorf("open the event bus at %s: %w", addr.Pub, err)
	}
	pull, err := listen(addr.Network, addr.Pull, 0o600)
	if err != nil {
		pub.Close()
		return Listeners{}, fmt.Errorf("open the event bus at %s: %w", addr.Pull, err)
	}
	return Listeners{pub, pull}, nil
}

// Address returns where the listeners are, with the ports that the system chose.
func (l Listeners) Address() Address {
	return Address{l.Pub.Addr().Network(), l.Pub.Addr().String(), l.Pull.Addr().String()}
}

// Close closes listeners that are not going to be served.
func (l Listeners) Close() error { return errors.Join(l.Pub.Close(), l.Pull.Close()) }

func listen(network, addr string, mode fs.FileMode) (net.Listener, error) {
	if network == "tcp" {
		return net.Listen(network, addr)
	}
	if limit := len(syscall.RawSockaddrUnix{}.Path) - 1; len(addr) > limit {
		return nil, fmt.Errorf("a socket's path can have %d bytes; choose a shorter sock_dir", limit)
	}
	if err := os.MkdirAll(filepath.Dir(addr), 0o755); err != nil {
		return nil, err
	}
	if err := checkVacant(addr); err != nil {
		return nil, err
	}
	// A socket is born with the umask's mode, so it is made in a private folder.
	private, err := os.MkdirTemp(filepath.Dir(addr), ".")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(private)
	born := filepath.Join(private, "s")
	ln, err := net.ListenUnix(network, &net.UnixAddr{Net: network, Name: born})
	if err != nil {
		return nil, err
	}
	ln.SetUnlinkOnClose(false)
	if err = os.Chmod(born, mode); err == nil {
		err = os.Rename(born, addr)
	}
	if err != nil {
		ln.Close()
		return nil, err
	}
	return &socketFile{UnixListener: ln, path: addr}, nil
}

// checkVacant reports why the file at path, if there is one, may not be replaced.
func checkVacant(path string) error {
	info, err := os.Lstat(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	if info.Mode().Type() != fs.ModeSocket {
		return errors.New("a file that is not a socket is in the way")
	}
	conn, err := net.DialTimeout("unix", path, time.Second)
	if err == nil {
		conn.Close()
		return fmt.Errorf("another daemon serves this bus: %w", syscall.EADDRINUSE)
	}
	if errors.Is(err, syscall.ECONNREFUSED) {
		return nil
	}
	return err
}

// socketFile is a listener that was moved to path.
type socketFile struct {
	*net.UnixListener
	path    string
	removal sync.Once
}

func (s *socketFile) Addr() net.Addr { return &net.UnixAddr{Net: "unix", Name: s.path} }

func (s *socketFile) Close() error {
	s.removal.Do(func() { os.Remove(s.path) })
	return s.UnixListener.Close()
}
