package master

import (
	"context"
	"errors"
	"syscall"
	"time"

	"github.com/saltwire/saltwire/auth/eauth"
	"github.com/saltwire/saltwire/channel"
	"github.com/saltwire/saltwire/internal/refusal"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/payload"
)

// operatorRoutes are all the commands that need no sign-in.
func (m *Master) operatorRoutes() map[string]channel.Handler {
	return map[string]channel.Handler{
		"ping":      func(_ context.Context, r *channel.Request) (payload.Raw, error) { return r.Load, nil },
		"publish":   m.servePublish,
		"runner":    m.serveRunner,
		"wheel":     m.serveWheel,
		"mk_token":  m.serveLogin,
		"get_token": m.serveToken,
	}
}

// Login checks a password and returns a token that stands in for it.
func (m *Master) Login(ctx context.Context, c job.Credentials) (eauth.Token, error) {
	return m.operators.Login(ctx, c, 0)
}

// Token looks up a token. One that is unknown or expired is [job.ErrUnauthenticated].
func (m *Master) Token(ctx context.Context, value string) (eauth.Token, error) {
	return m.operators.Token(ctx, value)
}

// Logout makes a token invalid.
func (m *Master) Logout(ctx context.Context, value string) error {
	return m.operators.Logout(ctx, value)
}

// refuse answers with Salt's form of an error. An exception that is not empty replaces Salt's usual name.
func (m *Master) refuse(ctx context.Context, r *channel.Request, exception string, err error) (payload.Raw, error) {
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	reason := refusal.Of(err)
	if exception == "" {
		exception = reason.Exception
	}
	m.log.WarnContext(ctx, r.Cmd+" refused", "peer", r.Addr, "error", err)
	message := err.Error()
	if reason.Err == nil { // the caller may have proved nothing, and the cause names our files
		message = "the master failed; its log has the cause"
		if errno, ok := errors.AsType[syscall.Errno](err); ok { // such as a full disk
			message = "the master failed: " + errno.Error() + "; its log has more"
		}
	}
	why := new(payload.Builder).Text("name", exception).Text("message", message).Text("reason", reason.Word).Build()
	return new(payload.Builder).Raw("error", why).Build(), nil
}

func (m *Master) servePublish(ctx context.Context, r *channel.Request) (payload.Raw, error) {
	receipt, err := m.publishLoad(ctx, r.Load)
	load := new(payload.Builder).Raw("minions", payload.Texts(receipt.Minions)).Raw("missing", payload.Texts(receipt.Missing))
	switch {
	case errors.Is(err, job.ErrNoMatch):
		load.Raw("jid", nil).Text("error", err.Error())
	case err != nil:
		return m.refuse(ctx, r, "", err)
	default:
		load.Text("jid", receipt.JID).Bool("syndics", receipt.Syndics)
	}
	return new(payload.Builder).Text("enc", "clear").Raw("load", load.Build()).Build(), nil
}

// refuseCommand names a refusal after the kind of credentials, as Salt does for runners and the wheel.
func (m *Master) refuseCommand(ctx context.Context, r *channel.Request, err error) (payload.Raw, error) {
	exception := ""
	if errors.Is(err, job.ErrUnauthenticated) || errors.Is(err, job.ErrDenied) {
		switch c, _ := job.TakeCredentials(r.Load); {
		case c.Token != "":
			exception = "TokenAuthenticationError"
		case c.Eauth != "":
			exception = "EauthAuthenticationError"
		default:
			exception = "UserAuthenticationError"
		}
	}
	return m.refuse(ctx, r, exception, err)
}

func (m *Master) serveRunner(ctx context.Context, r *channel.Request) (payload.Raw, error) {
	jid, err := m.startRunner(ctx, r.Load)
	if err != nil {
		return m.refuseCommand(ctx, r, err)
	}
	return new(payload.Builder).Text("tag", "salt/run/"+jid).Text("jid", jid).Build(), nil
}

func (m *Master) serveWheel(ctx context.Context, r *channel.Request) (payload.Raw, error) {
	c, err := m.command(ctx, kindWheel, r.Load)
	if err != nil {
		return m.refuseCommand(ctx, r, err)
	}
	data := c.wheelData(m.execute(ctx, c))
	return new(payload.Builder).Text("tag", c.tag()).Raw("data", data).Build(), nil
}

func (m *Master) serveLogin(ctx context.Context, r *channel.Request) (payload.Raw, error) {
	credentials, _ := job.TakeCredentials(r.Load)
	seconds, _ := r.Load.Get("token_expire").Float()
	token, err := m.operators.Login(ctx, credentials, time.Duration(min(max(seconds, 0), 1<<31)*float64(time.Second)))
	if errors.Is(err, job.ErrUnauthenticated) {
		m.log.WarnContext(ctx, "login refused", "peer", r.Addr, "error", err)
		return payload.Text(""), nil
	} else if err != nil {
		return nil, err
	}
	return token.Raw(), nil
}

func (m *Master) serveToken(ctx context.Context, r *channel.Request) (payload.Raw, error) {
	value, ok := r.Load.Get("token").Text()
	if !ok {
		return payload.Bool(false), nil
	}
	token, err := m.Token(ctx, value)
	if errors.Is(err, job.ErrUnauthenticated) {
		return emptyMap(), nil
	} else if err != nil {
		return nil, err // Salt's client takes any map with content for a token
	}
	return token.Raw(), nil
}

func emptyMap() payload.Raw { return payload.AppendMapHeader(nil, 0) }
