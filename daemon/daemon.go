package daemon

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"path/filepath"
	"runtime/debug"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	systemd "github.com/coreos/go-systemd/v22/daemon"
	"golang.org/x/sync/singleflight"

	"github.com/saltwire/saltwire/config"
)

// A Role says from which of Salt's files, and under which names, a daemon's own options are read.
type Role string

// The roles.
const (
	Master Role = "master"
	Minion Role = "minion"
	Syndic Role = "syndic"
	API    Role = "api"
)

// option returns the role's name for one of the master's options. Three daemons share that file.
func (r Role) option(name string) string {
	switch {
	case r == API && name == "log_file":
		return "api_logfile"
	case r == API || r == Syndic:
		return string(r) + "_" + name
	}
	return name
}

// Service is a running role, as its process sees it. Each field is optional.
type Service struct {
	// Stats returns a struct, whose fields become metrics: a uint64 is a counter, and an int a gauge.
	// The process counts as healthy for as long as Stats returns.
	Stats func() any
	// Ready returns nil if the role can do its work now.
	Ready func(context.Context) error
	// Reload is called at each SIGHUP. It returns the changed options that need a restart.
	Reload func() (restart []string, err error)
}

// Connected returns a [Service].Ready for a minion or a syndic, which is ready while masters returns more than 0.
func Connected(masters func() int) func(context.Context) error {
	return func(context.Context) error {
		if masters() == 0 {
			return errors.New("no master is connected")
		}
		return nil
	}
}

// Process is the running program.
type Process struct {
	// Dir is Salt's configuration folder.
	Dir string
	// Logger writes to standard error, and to the log file if the options name one.
	Logger *slog.Logger

	role    Role
	log     *logs
	pidFile *os.File
	started chan struct{}
	service atomic.Pointer[Service]
	// checking is the call of Stats that is under way, so that a role that hangs costs one goroutine.
	checking               singleflight.Group
	reloads, failedReloads atomic.Uint64
}

// Main reads the flags -c, -l and -version, calls run, and exits with 1 if that fails.
func Main(role Role, run func(ctx context.Context, p *Process) error) {
	dir := flag.String("c", "/etc/salt", "Salt's configuration `folder`")
	level := flag.String("l", "", "log `level`: debug, info, warning or error; the default is the option log_level, or else info")
	version := flag.Bool("version", false, "print the version")
	flag.Parse()
	if info, ok := debug.ReadBuildInfo(); ok && *version {
		fmt.Println("saltwire", role, info.Main.Version)
		return
	}
	p := &Process{Dir: *dir, role: role, started: make(chan struct{}), log: newLogs(role, *level)}
	p.Logger = slog.New(p.log.handler)
	if err := p.run(run); err != nil {
		p.log.last(err)
		fmt.Fprintf(os.Stderr, "%s: %v\n", role, err)
		os.Exit(1)
	}
}

func (p *Process) options() (*config.Section, error) {
	if p.role == Minion {
		return config.LoadMinion(p.Dir)
	}
	return config.LoadMaster(p.Dir)
}

func (p *Process) run(run func(context.Context, *Process) error) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	hangUps := make(chan os.Signal, 1)
	signal.Notify(hangUps, syscall.SIGHUP)
	var group sync.WaitGroup
	defer group.Wait()
	defer stop()
	options, err := p.options()
	if err != nil {
		return err
	}
	pidFile := options.Path(p.role.option("pidfile"), "")
	addr := options.Sub("saltwire").String(p.role.option("health_addr"), "")
	if err := errors.Join(p.log.open(options), options.Err()); err != nil {
		return err
	}
	if pidFile != "" {
		if err := p.writePID(pidFile); err != nil {
			return fmt.Errorf("%s: %w", p.role.option("pidfile"), err)
		}
		defer p.removePID()
	}
	if addr != "" {
		closeServer, err := p.serveHealth(addr)
		if err != nil {
			return fmt.Errorf("saltwire.%s: %w", p.role.option("health_addr"), err)
		}
		defer closeServer()
	}
	group.Go(func() { p.attend(ctx, hangUps) })
	return run(ctx, p)
}

// writePID locks the file, so that a second start does not take it from the first.
func (p *Process) writePID(path string) (err error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	if p.pidFile, err = openOwn(path, os.O_RDWR, 0o644); err != nil {
		return err
	}
	if err := lock(p.pidFile); err != nil {
		return fmt.Errorf("another %s has %s: %w", p.role, path, err)
	}
	if err := p.pidFile.Truncate(0); err != nil {
		return err
	}
	_, err = fmt.Fprintln(p.pidFile, os.Getpid())
	return err
}

// removePID empties the file first, because a user whom the process has become may not be allowed to remove it.
func (p *Process) removePID() {
	_ = p.pidFile.Truncate(0)
	_ = os.Remove(p.pidFile.Name())
	_ = p.pidFile.Close()
}

// Become honours Salt's option "user": a process of root's gives up its rights, and that user gets the log and
// the pid file. Call it before the role writes a file. It does nothing for other users, or an empty name.
func (p *Process) Become(user string) error {
	p.log.mu.Lock()
	defer p.log.mu.Unlock()
	file, _ := p.log.out.(*os.File)
	if err := become(user, file, p.pidFile); err != nil {
		return fmt.Errorf("run as the user %s: %w", user, err)
	}
	return nil
}

// Started says that the role listens, or has begun to connect. From then on it is checked, and can be reloaded.
func (p *Process) Started(s Service) {
	if p.service.Swap(&s) == nil {
		close(p.started)
		pageOut()
	}
	notify(systemd.SdNotifyReady)
}

// notify does nothing unless systemd has started the program.
func notify(state string) { _, _ = systemd.SdNotify(false, state) }

func (p *Process) attend(ctx context.Context, hangUps <-chan os.Signal) {
	var watchdog <-chan time.Time
	interval, _ := systemd.SdWatchdogEnabled(false)
	if interval > 0 {
		ticker := time.NewTicker(interval / 3)
		defer ticker.Stop()
		watchdog = ticker.C
	}
	var reloading sync.WaitGroup
	defer reloading.Wait()
	reloading.Go(func() {
		select { // a signal waits, since the role may have read its files before it came
		case <-p.started:
		case <-ctx.Done():
		}
		for {
			select {
			case <-hangUps:
				p.reload(ctx)
			case <-ctx.Done():
				return
			}
		}
	})
	for {
		select {
		case <-watchdog:
			if _, healthy := p.stats(ctx, interval/3); healthy {
				notify(systemd.SdNotifyWatchdog)
			}
		case <-ctx.Done():
			notify(systemd.SdNotifyStopping)
			return
		}
	}
}

func (p *Process) reload(ctx context.Context) {
	options, err := p.options()
	if err != nil {
		options = nil // the files that are open are opened again all the same
	}
	err = errors.Join(err, p.log.open(options))
	var restart []string
	if s := p.service.Load(); s != nil && s.Reload != nil && options != nil {
		var failure error
		restart, failure = s.Reload()
		err = errors.Join(err, failure)
	}
	switch p.reloads.Add(1); {
	case err != nil:
		p.failedReloads.Add(1)
		p.Logger.ErrorContext(ctx, "cannot reload; the old settings stay", "error", err)
	case len(restart) > 0:
		p.Logger.WarnContext(ctx, "reloaded, but some options need a restart", "options", strings.Join(restart, ", "))
	default:
		p.Logger.InfoContext(ctx, "reloaded")
	}
}

// stats reports whether the role has answered in time. One that has not started yet counts as healthy.
func (p *Process) stats(ctx context.Context, patience time.Duration) (stats any, healthy bool) {
	s := p.service.Load()
	if s == nil || s.Stats == nil {
		return nil, true
	}
	select {
	case answer := <-p.checking.DoChan("", func() (any, error) { return s.Stats(), nil }):
		return answer.Val, true
	case <-time.After(patience):
	case <-ctx.Done():
	}
	return nil, false
}
