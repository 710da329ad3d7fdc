package daemon

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/saltwire/saltwire/config"
)

// logs writes to standard error and to the log file, each from its own level on.
type logs struct {
	role          Role
	flag          string // the level on the command line
	console, file slog.LevelVar
	handler       slog.Handler

	mu   sync.Mutex
	name string
	out  io.WriteCloser
}

// quiet is above every level.
const quiet = slog.LevelError + 100

func newLogs(role Role, flag string) *logs {
	l := &logs{role: role, flag: flag}
	l.file.Set(quiet)
	l.handler = slog.NewMultiHandler(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: &l.console}), slog.NewTextHandler(l, &slog.HandlerOptions{Level: &l.file}))
	return l
}

func parseLevel(option, name string) (level slog.Level, err error) {
	level, known := map[string]slog.Level{
		"all": slog.LevelDebug, "garbage": slog.LevelDebug, "trace": slog.LevelDebug, "profile": slog.LevelInfo,
		"warning": slog.LevelWarn, "critical": slog.LevelError, "quiet": quiet,
	}[strings.ToLower(name)]
	if !known && level.UnmarshalText([]byte(name)) != nil {
		return 0, fmt.Errorf("%s: %q is none of debug, info, warning, error and quiet", option, name)
	}
	return level, nil
}

// open takes the options, unless they are nil, and opens the file anew. After an error all stays as it was.
func (l *logs) open(options *config.Section) error {
	l.mu.Lock()
	name, console, file := l.name, l.console.Level(), l.file.Level()
	l.mu.Unlock()
	if options != nil {
		usual := cmp.Or(l.flag, options.String("log_level", "info"))
		var consoleErr, fileErr error
		console, consoleErr = parseLevel("log_level", usual)
		file, fileErr = parseLevel("log_level_logfile", options.String("log_level_logfile", usual))
		if name = options.String(l.role.option("log_file"), ""); !strings.Contains(name, "://") {
			name = options.Path(l.role.option("log_file"), "")
		}
		if err := cmp.Or(consoleErr, fileErr, options.Err()); err != nil {
			return err
		}
	}
	var out io.WriteCloser
	var err error
	if name == "" {
		file = quiet
	} else if out, err = l.dial(name); err != nil {
		return fmt.Errorf("%s: %w", l.role.option("log_file"), err)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.out != nil {
		_ = l.out.Close()
	}
	l.name, l.out = name, out
	l.console.Set(console)
	l.file.Set(file)
	return nil
}

func (l *logs) dial(name string) (io.WriteCloser, error) {
	if !strings.Contains(name, "://") {
		if err := os.MkdirAll(filepath.Dir(name), 0o755); err != nil {
			return nil, err
		}
		file, err := openOwn(name, os.O_WRONLY|os.O_APPEND, 0o640)
		if err != nil {
			return nil, err
		}
		return file, nil
	}
	address, err := url.Parse(name)
	if err != nil {
		return nil, err
	}
	// Salt's form is file:///dev/log or udp://host:514, and then perhaps /LOG_LOCAL0.
	path, facility, _ := strings.Cut(address.Path, "/LOG_")
	network, target := address.Scheme, address.Host
	if network == "file" {
		network, target = "unixgram", path
	}
	code := slices.Index(strings.Fields("KERN USER MAIL DAEMON AUTH SYSLOG LPR NEWS UUCP CRON AUTHPRIV FTP - - - - LOCAL0 LOCAL1 LOCAL2 LOCAL3 LOCAL4 LOCAL5 LOCAL6 LOCAL7"), cmp.Or(facility, "USER"))
	if code < 0 {
		return nil, fmt.Errorf("syslog has no facility LOG_%s", facility)
	}
	s := &syslog{network: network, target: target, facility: code, tag: "salt-" + string(l.role)}
	return s, s.connect()
}

// syslog sends each record as one message. One that cannot be sent within a second is lost.
type syslog struct {
	net.Conn
	network, target, tag string
	facility             int
}

func (s *syslog) connect() error {
	conn, err := net.DialTimeout(s.network, s.target, time.Second)
	if err == nil {
		s.Conn = conn
	}
	return err
}

func (s *syslog) Write(line []byte) (int, error) {
	_, rest, _ := strings.Cut(string(line), " level=")
	level, _, _ := strings.Cut(rest, " ")
	severity := map[string]int{"ERROR": 3, "WARN": 4, "INFO": 6, "DEBUG": 7}[level]
	_ = s.SetWriteDeadline(time.Now().Add(time.Second))
	_, err := fmt.Fprintf(s.Conn, "<%d>%s: %s", s.facility*8+severity, s.tag, line)
	if err != nil {
		_ = s.Close()
		_ = s.connect() // for the next one
	}
	return len(line), err
}

func (l *logs) Write(line []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.out == nil {
		return len(line), nil
	}
	return l.out.Write(line)
}

// last puts the error that ends the program into the file. Standard error gets it as plain text.
func (l *logs) last(err error) {
	l.console.Set(quiet)
	slog.New(l.handler).ErrorContext(context.Background(), "the program ends", "error", err)
}
