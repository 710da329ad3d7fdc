//go:build unix

package saltlab

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"syscall"
	"time"
)

// TempDir makes a folder whose path is short enough for Unix sockets inside it.
func TempDir(t TB) string {
	t.Helper()
	parent := os.TempDir()
	if len(parent) > 30 {
		parent = "/tmp"
	}
	dir, err := os.MkdirTemp(parent, "lab")
	check(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}

// WriteFiles writes files, named by slash-separated paths, and their folders below dir.
func WriteFiles(t TB, dir string, files map[string]string) {
	t.Helper()
	for name, content := range files {
		path := filepath.Join(dir, name)
		check(t, os.MkdirAll(filepath.Dir(path), 0o750))
		check(t, os.WriteFile(path, []byte(content), 0o600))
	}
}

// FreePort reserves a loopback port until the test ends, against other test
// processes too. It lies below the ports of outgoing connections, so none of
// those takes it while a daemon restarts.
func FreePort(t TB) int {
	t.Helper()
	locks := filepath.Join(os.TempDir(), fmt.Sprint("saltlab-ports-", os.Getuid()))
	var err error
	for range 1000 {
		port := 20000 + rand.IntN(4000)
		var lock *os.File
		if lock, err = lockFile(filepath.Join(locks, strconv.Itoa(port)), syscall.LOCK_NB); err != nil {
			continue
		}
		var l net.Listener
		if l, err = new(net.ListenConfig).Listen(context.Background(), "tcp", Addr(port)); err != nil {
			_ = lock.Close()
			continue
		}
		check(t, l.Close())
		t.Cleanup(func() { _ = lock.Close() })
		return port
	}
	t.Fatalf("saltlab: found no free port: %v", err)
	return 0
}

// Addr returns the loopback address of a port.
func Addr(port int) string { return "127.0.0.1:" + strconv.Itoa(port) }

func listening(port int) bool {
	conn, err := (&net.Dialer{Timeout: time.Second}).Dial("tcp", Addr(port))
	return err == nil && conn.Close() == nil
}
