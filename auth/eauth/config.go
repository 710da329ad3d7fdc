package eauth

import (
	"context"
	"log/slog"
	"time"
)

// Config says who a master's operators are. With the zero Config only its owner is.
type Config struct {
	// Backends are the ways to log in with a password, by the name that clients
	// send as [job.Credentials].Eauth. It is Salt's external_auth.
	Backends map[string]Backend
	// PermissiveACL gives the ACL of "*" also to users who have their own.
	PermissiveACL bool
	// FailureDelay is the least time that a wrong password takes. The default is 1 s; negative means none.
	FailureDelay time.Duration
	// MaxChecks bounds the passwords that one back end checks at once; more wait. The default is 32.
	MaxChecks int
	// CheckTimeout is how long a back end may take for one password. The default is 30 s.
	CheckTimeout time.Duration

	// Tokens defaults to a MemoryTokens.
	Tokens TokenStore
	// TokenLifetime defaults to 12 hours.
	TokenLifetime time.Duration
	// KeepACLInToken gives a token, for all of its life, the ACL that its back end's Rights gave at the login (Salt's keep_acl_in_token).
	KeepACLInToken bool
	// MayChooseLifetime says whether a login may ask for another lifetime. Nil means none may.
	MayChooseLifetime func(eauth, user string) bool

	// Owner is the user whose key grants everything, as does that of the user who
	// runs the program. The latter is the default.
	Owner string
	// KeyDir is the master's cachedir, which gets a file .<user>_key for the owner
	// and for each user in PublisherACL. If it is empty, keys stay in memory.
	KeyDir string
	// PublisherACL maps users of the master's host to what their keys grant. A
	// name may be a glob or a regular expression.
	PublisherACL map[string]ACL
	// KeysForUnknownUsers writes key files also for names that are not users of the host.
	KeysForUnknownUsers bool
	// SudoACL limits someone who runs Salt's commands through sudo to their entry in PublisherACL.
	// By default they have the owner's rights.
	SudoACL bool
	// BlockedUsers may publish nothing, and nobody may publish BlockedFunctions,
	// not even the owner. Each is a glob or a regular expression.
	BlockedUsers, BlockedFunctions []string

	// Logger is silent if nil.
	Logger *slog.Logger
}

// SetAuthenticator says who checks the passwords of a back end. It keeps the back end's
// ACLs, which master.LoadConfig reads from external_auth whatever its name is.
func (c *Config) SetAuthenticator(name string, a Authenticator) {
	if c.Backends == nil {
		c.Backends = map[string]Backend{}
	}
	backend := c.Backends[name]
	backend.Authenticator = a
	c.Backends[name] = backend
}

// Backend is one way to log in with a password.
type Backend struct {
	Authenticator Authenticator
	// Users maps names to what they may do. "*" stands for those who are not named.
	Users map[string]ACL
	// Groups adds to the ACLs of the members that the Authenticator reports.
	Groups map[string]ACL
	// Rights, if set, is asked first. If it finds an ACL, Users and Groups are not used. The password
	// has been checked, and is empty for a token. After an error the request fails.
	Rights func(ctx context.Context, user, password string) (acl ACL, found bool, err error)
}
