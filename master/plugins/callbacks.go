package plugins

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/saltwire/saltwire/auth/eauth"
	"github.com/saltwire/saltwire/channel"
	"github.com/saltwire/saltwire/internal/guest"
	"github.com/saltwire/saltwire/internal/private"
	"github.com/saltwire/saltwire/internal/reply"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/job/target"
	"github.com/saltwire/saltwire/master"
	"github.com/saltwire/saltwire/master/internal/files"
	"github.com/saltwire/saltwire/payload"
)

// maxQuestion bounds what a worker sends in one go.
const maxQuestion = 100 << 20

// callbacks answers what Salt's code asks of the master, so that an orchestration sees the master's
// own files and runners. It is a socket, since that code forks. Each question has a connection.
type callbacks struct {
	master   *master.Master
	log      *slog.Logger
	path     string
	listener net.Listener
	routes   map[string]channel.Route
}

func listen(m *master.Master, log *slog.Logger) (*callbacks, error) {
	dir, err := os.MkdirTemp("", "saltwire-plugins-") // private to this user
	if err != nil {
		return nil, err
	}
	c := &callbacks{master: m, log: log, path: filepath.Join(dir, "socket"), routes: map[string]channel.Route{}}
	if c.listener, err = net.Listen("unix", c.path); err != nil {
		return nil, errors.Join(err, os.Remove(dir))
	}
	cfg, host := m.Config(), &guest.Host{Life: context.Background(), Log: log}
	return c, files.Serve(c.routes, files.Config{
		Nodegroups: func() target.Nodegroups { return m.Config().Nodegroups },
		Source:     cfg.Files, Lane: host.Lane("the file source", 256, cfg.Timeouts.Pillar), Log: log,
	})
}

func (c *callbacks) serve(ctx context.Context) {
	var group sync.WaitGroup
	defer group.Wait()
	defer context.AfterFunc(ctx, func() { _ = c.listener.Close() })()
	for {
		conn, err := c.listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil { // out of file descriptors
			time.Sleep(100 * time.Millisecond)
			continue
		}
		group.Go(func() {
			defer conn.Close()
			defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
			ctx, sent := reply.Begin(ctx)
			defer sent()
			question, err := io.ReadAll(io.LimitReader(conn, maxQuestion))
			var result payload.Raw
			if err == nil {
				result, err = c.answer(ctx, question)
			}
			answer := new(payload.Builder).Raw("result", result)
			if failure, ok := errors.AsType[*job.CommandError](err); ok {
				answer.Text("error", failure.Value.String())
			} else if err != nil {
				answer.Text("error", err.Error())
			}
			_, _ = conn.Write(answer.Build()) // a worker that has gone needs no answer
		})
	}
}

func (c *callbacks) answer(ctx context.Context, text []byte) (payload.Raw, error) {
	question, err := payload.Parse(text)
	var q struct {
		Cmd, Fun, JID, User, Text string
		Arg                       []payload.Raw
		Kwarg                     payload.Raw
		Entry                     int
		SaltEnv                   payload.Raw `json:"saltenv"`
		PillarEnv                 payload.Raw `json:"pillarenv"`
	}
	if err == nil {
		err = question.Decode(&q)
	}
	if err != nil {
		return nil, err
	}
	switch q.Cmd {
	case "log":
		c.log.ErrorContext(ctx, "Salt reports an error", "error", q.Text)
		return nil, nil
	case "checkouts":
		find, served := private.Find[func(context.Context, int, string, string) (payload.Raw, error)](c.master.Config().Pillar)
		if !served {
			return nil, errors.New("the master's pillar does not come from git")
		}
		saltEnv, _ := q.SaltEnv.Text()
		pillarEnv, _ := q.PillarEnv.Text()
		return find(ctx, q.Entry, saltEnv, pillarEnv)
	case "runners":
		names, _ := c.master.Functions()
		return payload.Texts(names), nil
	case "runner":
		args := make([]any, len(q.Arg))
		for i, arg := range q.Arg {
			args[i] = arg
		}
		call, err := job.NewCall(q.Fun, args, q.Kwarg)
		if err != nil {
			return nil, err
		}
		return c.master.Invoke(ctx, master.Command{Call: call, JID: q.JID, Caller: eauth.Operator{Name: q.User}})
	}
	if route, ok := c.routes[q.Cmd]; ok {
		return route.Handler(ctx, &channel.Request{Cmd: q.Cmd, Minion: c.master.Config().ID, Load: question})
	}
	return new(payload.Builder).Build(), nil
}
