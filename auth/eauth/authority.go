package eauth

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/saltwire/saltwire/internal/guess"
	"github.com/saltwire/saltwire/internal/guest"
	"github.com/saltwire/saltwire/internal/logs"
	"github.com/saltwire/saltwire/internal/match"
	"github.com/saltwire/saltwire/job"
)

// maxCredential bounds the bytes of a name or password. Some back ends take a signed ticket as the password.
const maxCredential = 16 << 10

// Operator is someone whose credentials have been checked.
type Operator struct {
	// Name is what jobs are recorded under. The owner's key may come with any name.
	Name string
	// Eauth is the back end that checked the password. It is empty for a key.
	Eauth string
	ACL   ACL
}

// Authority checks operators' credentials for a master. It is safe for concurrent use.
type Authority struct {
	config     Config
	log        *slog.Logger
	owners     []string
	keys       map[string]string // by user
	publishers []publisher
	checks     map[string]*guest.Lane // by back end
	guesses    *guess.Limiter

	blockedUsers, blockedFunctions []match.Expr
}

type publisher struct {
	user match.Expr
	acl  ACL
}

// NewAuthority checks the configuration, and reads or writes the key files.
func NewAuthority(config Config) (*Authority, error) {
	return newAuthority(config, &Authority{guesses: guess.New()})
}

// With returns an authority for another configuration. It keeps this one's keys, and its memory of wrong passwords.
func (a *Authority) With(config Config) (*Authority, error) { return newAuthority(config, a) }

func newAuthority(config Config, last *Authority) (*Authority, error) {
	for name, backend := range config.Backends {
		if backend.Authenticator == nil {
			return nil, fmt.Errorf("external authentication %q has no Authenticator", name)
		}
	}
	if config.TokenLifetime < 0 || config.MaxChecks < 0 || config.CheckTimeout < 0 {
		return nil, errors.New("TokenLifetime, MaxChecks and CheckTimeout cannot be negative")
	}
	if config.Tokens == nil {
		config.Tokens = new(MemoryTokens)
	}
	config.TokenLifetime = cmp.Or(config.TokenLifetime, 12*time.Hour)
	config.FailureDelay = cmp.Or(config.FailureDelay, time.Second)
	self := currentUser()
	a := &Authority{
		config: config, log: logs.Limited(config.Logger),
		owners: []string{cmp.Or(config.Owner, self), self}, keys: map[string]string{},
		blockedUsers: compileAll(config.BlockedUsers), blockedFunctions: compileAll(config.BlockedFunctions),
	}
	a.checks, a.guesses = map[string]*guest.Lane{}, last.guesses
	maps.Copy(a.keys, last.keys)
	host := &guest.Host{Life: context.Background(), Log: a.log}
	for name := range config.Backends {
		a.checks[name] = cmp.Or(last.checks[name], host.Lane("the login "+name, cmp.Or(config.MaxChecks, 32), cmp.Or(config.CheckTimeout, 30*time.Second)))
	}
	for _, pattern := range slices.Sorted(maps.Keys(config.PublisherACL)) {
		a.publishers = append(a.publishers, publisher{match.CompileExpr(pattern), config.PublisherACL[pattern]})
	}
	if err := a.prepareKeys(); err != nil {
		return nil, err
	}
	return a, nil
}

func compileAll(patterns []string) []match.Expr {
	exprs := make([]match.Expr, len(patterns))
	for i, pattern := range patterns {
		exprs[i] = match.CompileExpr(pattern)
	}
	return exprs
}

// Owner returns the credentials that grant everything.
func (a *Authority) Owner() job.Credentials {
	c, _ := a.KeyOf(a.owners[0])
	return c
}

// KeyOf returns the credentials of the owner or of a user in PublisherACL.
func (a *Authority) KeyOf(user string) (job.Credentials, bool) {
	key, ok := a.keys[user]
	return job.Credentials{User: user, Key: key}, ok
}

// Authenticate says whose credentials these are. A refusal is
// [job.ErrUnauthenticated]. A password that was not checked is [job.ErrUnavailable], or
// [job.ErrOverloaded] after too many wrong ones. Other errors come from ctx or the TokenStore.
func (a *Authority) Authenticate(ctx context.Context, c job.Credentials) (Operator, error) {
	var token Token
	var err error
	switch {
	case len(c.User) > maxCredential || len(c.Password) > maxCredential || len(c.Key) > maxCredential:
		err = job.ErrUnauthenticated
	case c.Token != "":
		token, err = a.stored(ctx, c.Token)
	case c.Eauth != "":
		token, err = a.checkPassword(ctx, c)
	default:
		return a.checkKey(c)
	}
	if err != nil {
		return Operator{}, err
	}
	if c.Token != "" {
		c.Password = ""
	}
	acl, _, err := a.aclOf(ctx, token, c.Password)
	if err != nil {
		return Operator{}, err
	}
	return Operator{Name: token.User, Eauth: token.Eauth, ACL: acl}, nil
}

// aclOf also reports whether the ACL comes from the back end's Rights.
func (a *Authority) aclOf(ctx context.Context, t Token, password string) (_ ACL, own bool, _ error) {
	backend := a.config.Backends[t.Eauth]
	if backend.Rights == nil {
		return a.listed(backend, t), false, nil
	}
	found, err := guest.Call(ctx, a.checks[t.Eauth], func(ctx context.Context) (*ACL, error) {
		if a.config.KeepACLInToken && t.Permissions != nil {
			acl, err := ParseACL(t.Permissions)
			return &acl, err
		} else if acl, found, err := backend.Rights(ctx, t.User, password); found || err != nil {
			return &acl, err
		}
		return nil, nil
	})
	if err != nil {
		a.log.ErrorContext(ctx, "cannot find a user's rights", "eauth", t.Eauth, "error", err)
		return ACL{}.orNothing(), false, cmp.Or(ctx.Err(), fmt.Errorf("%w: the login %s cannot tell the user's rights now; the master's log has the cause", job.ErrUnavailable, t.Eauth))
	} else if found == nil {
		return a.listed(backend, t), false, nil
	}
	return found.orNothing(), true, nil
}

func (a *Authority) listed(backend Backend, t Token) ACL {
	acl, named := backend.Users[t.User]
	for _, group := range t.Groups {
		acl = acl.Join(backend.Groups[group])
	}
	if !named || a.config.PermissiveACL {
		acl = acl.Join(backend.Users["*"])
	}
	return acl.orNothing()
}

func (a *Authority) checkKey(c job.Credentials) (Operator, error) {
	// Users can edit their own key files, so a key that two of them have goes to the one who claims it.
	holder := ""
	for user, key := range a.keys {
		if equal(c.Key, key) && (holder == "" || user == c.User) {
			holder = user
		}
	}
	return a.asHolder(holder, c.User)
}

// AsOwner returns who a caller in this process is: the owner, under this name if it is not empty.
func (a *Authority) AsOwner(name string) (Operator, error) { return a.asHolder(a.owners[0], name) }

func (a *Authority) asHolder(holder, name string) (Operator, error) {
	op := Operator{Name: holder}
	if slices.Contains(a.owners, holder) {
		op.Name = cmp.Or(name, holder)
		var sudo bool
		if holder, sudo = strings.CutPrefix(name, "sudo_"); !sudo || !a.config.SudoACL || len(a.publishers) == 0 {
			return Operator{Name: op.Name, ACL: ACL{unrestricted: true}}, nil
		}
	}
	if op.ACL = a.publisherACL(holder); holder == "" || op.ACL.IsEmpty() {
		return Operator{}, job.ErrUnauthenticated
	}
	return op, nil
}

func (a *Authority) publisherACL(user string) ACL {
	var acl ACL
	for _, p := range a.publishers {
		if p.user.Grants(user) {
			acl = acl.Join(p.acl)
		}
	}
	return acl.orNothing()
}

// AuthorizeJob returns [job.ErrDenied] unless the operator may publish the job.
// Beyond [ACL.AllowsJob] it applies the blocked users and functions, and lets
// every operator ask saltutil.find_job, as clients do while they wait.
func (a *Authority) AuthorizeJob(op Operator, j job.Job, scope Scope) error {
	bars := func(list []match.Expr, s string) bool {
		return slices.ContainsFunc(list, func(e match.Expr) bool { return e.Bars(s) })
	}
	if bars(a.blockedUsers, op.Name) || j.User != "" && bars(a.blockedUsers, j.User) ||
		slices.ContainsFunc(j.Calls, func(c job.Call) bool { return bars(a.blockedFunctions, c.Fun) }) {
		return fmt.Errorf("%w: publisher_acl_blacklist bars the user or the function", job.ErrDenied)
	}
	if len(j.Calls) == 1 && j.Calls[0].Fun == "saltutil.find_job" || op.ACL.AllowsJob(j, scope) {
		return nil
	}
	return fmt.Errorf("%w: no rule gives %.80q this function on these minions", job.ErrDenied, op.Name)
}

// Login checks a password and issues a token. A lifetime of zero, or one that
// the user may not choose, means [Config].TokenLifetime.
func (a *Authority) Login(ctx context.Context, c job.Credentials, lifetime time.Duration) (Token, error) {
	token, err := a.checkPassword(ctx, c)
	if err != nil {
		return Token{}, err
	}
	if may := a.config.MayChooseLifetime; lifetime <= 0 || may == nil || !may(c.Eauth, c.User) {
		lifetime = a.config.TokenLifetime
	}
	var random [32]byte
	_, _ = rand.Read(random[:]) // never fails
	token.Value, token.Start = hex.EncodeToString(random[:]), time.Now().Truncate(time.Microsecond)
	token.Expire = token.Start.Add(lifetime)
	if !a.config.KeepACLInToken { // so that the token shows what it is going to grant
		c.Password = ""
	}
	acl, own, err := a.aclOf(ctx, token, c.Password)
	if err != nil {
		return Token{}, err
	} else if own && a.config.KeepACLInToken {
		token.Permissions = acl.Raw()
	}
	if err := a.config.Tokens.Put(ctx, token); err != nil {
		return Token{}, fmt.Errorf("store a token: %w", err)
	}
	token.Permissions = acl.Raw()
	return token, nil
}

// Token looks up a token. One that is unknown or expired is [job.ErrUnauthenticated].
func (a *Authority) Token(ctx context.Context, value string) (Token, error) {
	token, err := a.stored(ctx, value)
	if err != nil {
		return Token{}, err
	}
	acl, _, err := a.aclOf(ctx, token, "")
	if err != nil {
		return Token{}, err
	}
	token.Permissions = acl.Raw()
	return token, nil
}

func (a *Authority) stored(ctx context.Context, value string) (Token, error) {
	if !isTokenValue(value) {
		return Token{}, job.ErrUnauthenticated
	}
	token, err := a.config.Tokens.Get(ctx, value)
	if err != nil {
		return Token{}, err
	}
	if _, enabled := a.config.Backends[token.Eauth]; !enabled || !time.Now().Before(token.Expire) {
		return Token{}, job.ErrUnauthenticated
	}
	return token, nil
}

// Logout makes a token invalid.
func (a *Authority) Logout(ctx context.Context, value string) error {
	if !isTokenValue(value) {
		return nil
	}
	return a.config.Tokens.Delete(ctx, value)
}

// ExpireTokens frees the space of expired tokens. Call it now and then.
func (a *Authority) ExpireTokens(ctx context.Context) error {
	return a.config.Tokens.Expire(ctx, time.Now())
}
