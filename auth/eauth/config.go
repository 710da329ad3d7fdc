package eauth

import (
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

	// Tokens defaults to a MemoryTokens.
	Tokens TokenStore
	// TokenLifetime defaults to 12 hours.
	TokenLifetime time.Duration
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
	// SudoACL holds someone who runs Salt's commands through sudo to their entry in PublisherACL.
	SudoACL bool
	// BlockedUsers may publish nothing, and nobody may publish BlockedFunctions,
	// not even the owner. Each is a glob or a regular expression.
	BlockedUsers, BlockedFunctions []string

	// Logger is silent if nil.
	Logger *slog.Logger
}

// Backend is one way to log in with a password.
type Backend struct {
	Authenticator Authenticator
	// Users maps names to what they may do. "*" stands for those who are not named.
	Users map[string]ACL
	// Groups adds to the ACLs of the members that the Authenticator reports.
	Groups map[string]ACL
}
