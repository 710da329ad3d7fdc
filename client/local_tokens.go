package client

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/saltwire/saltwire/auth/eauth"
	"github.com/saltwire/saltwire/channel/message"
	"github.com/saltwire/saltwire/internal/match"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/payload"
	"github.com/saltwire/saltwire/retry"
	"github.com/saltwire/saltwire/transport"
)

// Login implements [Backend].
func (l *Local) Login(ctx context.Context, c job.Credentials) (eauth.Token, error) {
	return l.askToken(ctx, l.logins, message.Login{Auth: c})
}

// Token implements [Backend].
func (l *Local) Token(ctx context.Context, value string) (eauth.Token, error) {
	return l.askToken(ctx, l.quick, message.TokenLookup{Token: value})
}

// Logout implements [Backend]. Salt has no command for it, so it removes the token's file.
func (l *Local) Logout(ctx context.Context, value string) error {
	return eauth.DiskTokens{Dir: filepath.Join(l.cfg.CacheDir, "tokens")}.Delete(context.WithoutCancel(ctx), value)
}

func (l *Local) askToken(ctx context.Context, via *transport.RequestClient, q message.Request[payload.Raw]) (eauth.Token, error) {
	reply, err := exchange(ctx, l, via, q)
	switch {
	case err != nil && retry.Classify(err) == retry.Unknown: // a token that nobody got is harmless
		return eauth.Token{}, retry.Mark(unreachable(ctx, err), retry.Transient)
	case err != nil:
		return eauth.Token{}, err
	case !reply.Truthy():
		return eauth.Token{}, job.ErrUnauthenticated
	case reply.Kind() != payload.KindMap:
		return eauth.Token{}, fmt.Errorf("the master answered %.200s (its log has the cause)", reply)
	}
	token, err := eauth.ParseToken(reply)
	if err == nil && token.Permissions.IsNil() {
		token.Permissions = permissions(l.rules.Load().ExternalAuth.Get(token.Eauth), token)
	}
	return token, err
}

// permissions joins the entries of external_auth that apply to a token's user.
func permissions(entries payload.Raw, token eauth.Token) payload.Raw {
	var own []payload.Raw
	for key, acl := range entries.Fields() {
		name, _ := key.Text()
		group, isGroup := strings.CutSuffix(name, "%")
		if isGroup && slices.Contains(token.Groups, group) || !isGroup && name != "*" && match.Glob(name, token.User) {
			own = slices.AppendSeq(own, acl.Items())
		}
	}
	if own == nil {
		own = slices.Collect(entries.Get("*").Items())
	}
	return payload.List(own...)
}
