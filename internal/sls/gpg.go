package sls

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"github.com/saltwire/saltwire/internal/filestat"
	"github.com/saltwire/saltwire/internal/gate"
	"github.com/saltwire/saltwire/internal/py"
	"github.com/saltwire/saltwire/internal/recent"
)

const (
	messageStart, messageEnd = "-----BEGIN PGP MESSAGE-----", "-----END PGP MESSAGE-----"
	// keepSecrets is how long a decrypted text stays in memory, unless the private keys change before.
	keepSecrets = 10 * time.Minute
	// maxKeptSecret bounds a message and its text that are kept.
	maxKeptSecret = 32 << 10
)

// gpg runs the host's program of that name.
type gpg struct {
	home              string
	mustSucceed, keep bool
	running           gate.Gate
	secrets           kept[string, secret]
}

type secret struct {
	text  string
	keys  filestat.Stamp
	since time.Time
}

func newGPG(home string, mustSucceed, keep bool) *gpg {
	return &gpg{home: home, mustSucceed: mustSucceed, keep: keep, running: make(gate.Gate, 4*runtime.GOMAXPROCS(0)), secrets: kept[string, secret]{Map: recent.Map[string, secret]{Size: 1 << 12}}}
}

// decrypt replaces the messages within texts, and within the values of lists and dicts.
func (s *Session) decrypt(v py.Value) py.Value { return s.decryptAll(v, new(py.Walk)) }

func (s *Session) decryptAll(v py.Value, w *py.Walk) py.Value {
	switch v := v.(type) {
	case string:
		return s.decryptText(v)
	case py.Bytes:
		return s.decryptText(string(v))
	case *py.List:
		w.Enter(len(v.Items))
		for i, item := range v.Items {
			v.Items[i] = s.decryptAll(item, w)
		}
		w.Leave()
	case *py.Dict:
		w.Enter(v.Len())
		for key, value := range v.All() {
			v.Set(key, s.decryptAll(value, w))
		}
		w.Leave()
	}
	return v
}

func (s *Session) decryptText(text string) py.Value {
	var out []byte
	for found := false; ; found = true {
		before, rest, opened := strings.Cut(text, messageStart)
		body, after, closed := strings.Cut(rest, messageEnd)
		if !opened || !closed {
			if found {
				text = strings.TrimRight(string(out)+text, "\n")
			}
			return py.TextOrBytes(text)
		}
		s.budget.Step()
		out = append(append(out, before...), s.gpg.open(s, messageStart+strings.ReplaceAll(body, `\n`, "\n")+messageEnd)...)
		py.CheckSize(len(out))
		text = after
	}
}

func (g *gpg) open(s *Session, message string) string {
	var keys filestat.Stamp
	if info, err := os.Stat(filepath.Join(g.home, "private-keys-v1.d")); err == nil && g.keep {
		keys = filestat.StampOf(info)
	}
	keep := keys.Settled()
	recall := func() (string, bool) {
		known, ok := g.secrets.get(message)
		return known.text, ok && keep && known.keys == keys && time.Since(known.since) < keepSecrets
	}
	if text, ok := recall(); ok {
		return text
	}
	raise(g.running.Enter(s.ctx))
	defer g.running.Leave()
	if text, ok := recall(); ok {
		return text
	}
	text, complaint := g.run(s.ctx, message)
	switch {
	case text == "" && g.mustSucceed:
		panic(py.Raise("", "gpg cannot decrypt a message with the keys in %s: %s", g.home, complaint))
	case text == "":
		s.minion.Logger.Warn("gpg cannot decrypt a message", "minion", s.minion.ID, "error", complaint)
		return message
	case keep && len(message)+len(text) <= maxKeptSecret:
		g.secrets.put(message, secret{text, keys, time.Now()})
	}
	return text
}

func (g *gpg) run(ctx context.Context, message string) (text, complaint string) {
	cmd := exec.CommandContext(ctx, "gpg", "--homedir", g.home, "--no-tty", "--max-output", fmt.Sprint(py.MaxSize), "-d")
	var stdout, stderr bytes.Buffer
	cmd.Stdin, cmd.Stdout, cmd.Stderr, cmd.WaitDelay = strings.NewReader(message), &stdout, &stderr, time.Second
	err := cmd.Run()
	// As in Salt the text counts whatever the exit code is: an unknown signature makes that 2.
	switch exit, _ := errors.AsType[*exec.ExitError](err); {
	case ctx.Err() != nil:
		raise(context.Cause(ctx))
	case errors.Is(err, exec.ErrNotFound):
		panic(py.Raise("", "the renderer gpg needs the program: %w", err))
	case err != nil && !errors.Is(err, exec.ErrWaitDelay) && (exit == nil || !exit.Exited()):
		raise(fmt.Errorf("run gpg: %w", err))
	case stdout.Len() >= py.MaxSize-1:
		py.CheckSize(-1)
	}
	return stdout.String(), strings.Join(strings.Fields(stderr.String()), " ")
}
