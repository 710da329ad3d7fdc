package faults

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"net"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/saltwire/saltwire/auth"
	"github.com/saltwire/saltwire/crypt"
	"github.com/saltwire/saltwire/master"
)

// daemonDir, in the environment, makes the test binary a master in that folder.
const daemonDir = "SALTWIRE_FAULTS_MASTER"

func TestMain(m *testing.M) {
	dir := os.Getenv(daemonDir)
	if dir == "" {
		os.Exit(m.Run())
	}
	if err := serveDaemon(dir); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// serveDaemon runs a master that obeys the lines of standard input, and answers each with one.
// It ends with that input, so it cannot outlive the test.
func serveDaemon(dir string) error {
	cfg := master.Config{
		PKIDir: dir + "/pki", CacheDir: dir + "/cache", Suite: suite, Auth: auth.Policy{Decide: auth.InsecureAcceptAll},
		Logger: slog.New(slog.NewTextHandler(os.Stderr, nil)), Endpoints: new(site).endpoints(),
	}
	ports, n := map[string]any{}, new(loopback)
	cfg.Listen = func(_, name string) (net.Listener, error) {
		l, err := n.Listen(name)
		ports[name], _ = n.ports.Load(name)
		return l, err
	}
	var m *master.Master
	ctx := context.Background()
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		var err error
		switch verb, word, _ := strings.Cut(lines.Text(), " "); verb {
		case "limit":
			size, _ := strconv.ParseUint(word, 10, 64)
			err = limitFileSize(size)
		case "start":
			if m, err = master.New(cfg); err != nil {
				return err
			}
			go func() { _ = m.Run(ctx) }()
		case "rotate":
			err = m.Rotate(ctx)
		case "seed":
			err = m.Keys().Seed(ctx, word, m.PublicKey())
		case "churn":
			go churn(ctx, m, word == "true")
		}
		a := answer{Ports: ports}
		if err != nil {
			a.Err = err.Error()
		}
		if err := json.NewEncoder(os.Stdout).Encode(a); err != nil {
			return err
		}
	}
	return nil
}

type answer struct {
	Err   string
	Ports map[string]any
}

func limitFileSize(size uint64) error {
	var limit syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_FSIZE, &limit); err != nil {
		return err
	}
	limit.Cur = min(size, limit.Max)
	return syscall.Setrlimit(syscall.RLIMIT_FSIZE, &limit)
}

// churn keeps the key folders and the generation file busy, so that a kill finds them in use.
func churn(ctx context.Context, m *master.Master, rotate bool) {
	key, _ := crypt.GenerateKey(suite)
	for i := range 10_000 {
		id := fmt.Sprint("spare", i%8)
		_ = m.Keys().Seed(ctx, id, key.Public())
		_ = m.Keys().Reject(ctx, id, auth.Accepted)
		if rotate && i%4 == 0 {
			_ = m.Rotate(ctx)
		}
		time.Sleep(time.Millisecond)
	}
}

// daemon is a master in a process of its own.
type daemon struct {
	t       *testing.T
	dir     string
	network loopback

	process *exec.Cmd
	orders  *bufio.Writer
	answers *json.Decoder

	mu  sync.Mutex
	log strings.Builder
}

func (d *daemon) Write(p []byte) (int, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.log.Write(p)
}

func (d *daemon) logged() string {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.log.String()
}

// start runs the master, after the orders in first.
func (d *daemon) start(first ...string) {
	program, err := os.Executable()
	must(d.t, err)
	d.process = exec.Command(program)
	d.process.Env, d.process.Stderr = append(os.Environ(), daemonDir+"="+d.dir), d
	in, err := d.process.StdinPipe()
	must(d.t, err)
	out, err := d.process.StdoutPipe()
	must(d.t, err)
	must(d.t, d.process.Start())
	d.orders, d.answers = bufio.NewWriter(in), json.NewDecoder(out)
	for _, order := range append(first, "start") {
		d.do(order)
	}
}

func (d *daemon) do(order string) {
	if why := d.try(order); why != "" {
		d.t.Fatalf("%s: %s", order, why)
	}
}

// try returns the text of an order's error.
func (d *daemon) try(order string) string {
	_, _ = d.orders.WriteString(order + "\n")
	_ = d.orders.Flush()
	var a answer
	if err := d.answers.Decode(&a); err != nil {
		d.kill()
		d.t.Fatalf("%s: %v\n%s", order, err, d.logged())
	}
	for name, addr := range a.Ports {
		d.network.ports.Store(name, addr)
	}
	return a.Err
}

// kill sends SIGKILL.
func (d *daemon) kill() {
	if d.process != nil {
		d.network.ports.Clear()
		_ = d.process.Process.Kill()
		_ = d.process.Wait()
		d.process = nil
	}
	if log := d.logged(); strings.Contains(log, "DATA RACE") || strings.Contains(log, "panic:") {
		d.t.Error(log)
	}
}
