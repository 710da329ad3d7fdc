package gitfs

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	gitconfig "github.com/go-git/go-git/v5/config"
	"github.com/go-git/go-git/v5/plumbing/transport"

	"github.com/saltwire/saltwire/crypt"
	"github.com/saltwire/saltwire/internal/match"
)

// Remote is a repository, and the way in which it is served. A ref is a branch, a tag or a commit's hash.
type Remote struct {
	URL string
	// Name, which is optional, lets the runners fileserver.update and git_pillar.update pick this remote.
	Name string
	// Base is the ref of the environment "base". The default is "master". Each other branch and tag is an environment of its own name.
	Base string
	// Fallback is the ref for environments that have none. AllEnvs is the ref for every environment.
	Fallback, AllEnvs string
	// Root is the folder of the repository that is served, and MountPoint where it appears.
	Root, MountPoint string
	// RefTypes says what a ref may be, in the order of trying. The default is "branch", "tag", "sha".
	RefTypes []string

	// Envs changes single environments of files. With OnlyMapped there are no others but "base".
	Envs       map[string]Env
	OnlyMapped bool
	// OnlyEnvs, unless it is empty, lists the environments of files that are served, and SkipEnvs
	// those that are not. Each is a glob or a regular expression.
	OnlyEnvs, SkipEnvs []string

	// Branch is the ref of a pillar, "master" by default. With "__env__" it is that of the environment that a minion asks for.
	Branch string
	// Env is the environment of a pillar. The default is "base" for the ref Base, and otherwise the name of Branch.
	Env string

	// RefSpecs say what is fetched, as in git. The default is all branches and tags.
	RefSpecs []string
	// Interval is the pause between fetches. The default is a minute. With a negative one only the start and the runners fetch.
	Interval time.Duration
	// User and Password are for HTTPS. They go over plain HTTP only with InsecureAuth.
	User, Password string
	InsecureAuth   bool
	// Proxy is the URL of an HTTP proxy. The default comes from the environment.
	Proxy string
	// InsecureSkipVerify accepts any certificate of an HTTPS server.
	InsecureSkipVerify bool
	// KeyFile has the private key for SSH. Without it, ~/.ssh/config and the usual keys beside that are read.
	KeyFile string
	// Passphrase unlocks that key.
	Passphrase crypt.Passphrase

	id string // as Salt's files name it
	// listedBase makes "base" an environment in the place of this ref, but does not change Base. So does gitfs_saltenv.
	listedBase string
}

// Env replaces, for one environment, the fields of a Remote that it sets. The folder "." is the top.
type Env struct{ Ref, Root, MountPoint string }

// remote is a Remote that has been checked, with its defaults.
type remote struct {
	Remote
	endpoint   *transport.Endpoint
	only, skip []match.Expr
	mapped     map[string]bool // the refs that Envs names
	repo       *repo
}

func newRemote(c Remote) (r *remote, err error) {
	c.Base, c.Branch, c.Interval = cmp.Or(c.Envs["base"].Ref, c.Base, "master"), cmp.Or(c.Branch, "master"), cmp.Or(c.Interval, time.Minute)
	if len(c.RefTypes) == 0 {
		c.RefTypes = []string{"branch", "tag", "sha"}
	}
	if len(c.RefSpecs) == 0 {
		c.RefSpecs = []string{"+refs/heads/*:refs/remotes/origin/*", "+refs/tags/*:refs/tags/*"}
	}
	r = &remote{Remote: c, mapped: map[string]bool{c.listedBase: true}}
	r.id = strings.Replace(cmp.Or(c.id, c.URL), c.URL, redact(c.URL), 1)
	for _, env := range c.Envs {
		r.mapped[env.Ref] = true
	}
	for _, pattern := range c.OnlyEnvs {
		r.only = append(r.only, match.CompileExpr(pattern))
	}
	for _, pattern := range c.SkipEnvs {
		r.skip = append(r.skip, match.CompileExpr(pattern))
	}
	if err := r.check(); err != nil {
		return nil, fmt.Errorf("the git remote %q: %w", r.id, err)
	}
	return r, nil
}

func (r *remote) check() (err error) {
	if r.endpoint, err = transport.NewEndpoint(r.URL); err != nil || r.URL == "" { // its error has the password
		return errors.New("that is not a URL")
	}
	for _, kind := range r.RefTypes {
		if kind != "branch" && kind != "tag" && kind != "sha" {
			return fmt.Errorf("the type of ref %q is none of branch, tag and sha", kind)
		}
	}
	for _, spec := range r.RefSpecs {
		if err := gitconfig.RefSpec(spec).Validate(); err != nil {
			return fmt.Errorf("%q: %w", spec, err)
		}
	}
	switch r.endpoint.Protocol {
	case "file", "git":
	case "ssh", "git+ssh", "ssh+git":
		if r.endpoint.Protocol = "ssh"; r.KeyFile != "" {
			_, err = os.Stat(r.KeyFile)
		}
	case "http", "https":
		if proxy, bad := url.Parse(r.Proxy); r.Proxy != "" && (bad != nil || proxy.Host == "") {
			return errors.New("its proxy is not a URL such as http://proxy.example:3128")
		} else if (r.User == "") != (r.Password == "") {
			return errors.New("it needs both a user and a password, or neither")
		} else if r.User != "" && r.endpoint.Protocol == "http" && !r.InsecureAuth {
			return errors.New("its password would travel in the clear; use https, or set insecure_auth")
		}
	default:
		return fmt.Errorf("%q is none of https, http, ssh, git and file", r.endpoint.Protocol)
	}
	return err
}

// Format prints the remote's URL, and none of its secrets.
func (r Remote) Format(f fmt.State, _ rune) {
	_, _ = fmt.Fprint(f, redact(r.URL))
}

// LogValue hides the secrets from log/slog.
func (r Remote) LogValue() slog.Value { return slog.StringValue(fmt.Sprint(r)) }

// redact hides a URL's password, and for HTTP its user, which is often a token.
func redact(address string) string {
	scheme, rest, _ := strings.Cut(address, "://")
	at := strings.LastIndexByte(rest, '@')
	if web := strings.HasPrefix(strings.ToLower(scheme), "http"); at < 0 || !web && !strings.Contains(rest[:at], ":") {
		return address
	}
	return scheme + "://<redacted>" + rest[at:]
}

// folder returns a clean path within a tree, which is empty for the top.
func folder(name string) string {
	if _, rest, found := strings.Cut(name, "://"); found {
		name = rest
	}
	return path.Clean("/" + name)[1:]
}

func isHex(text string) bool { return text != "" && strings.Trim(text, "0123456789abcdefABCDEF") == "" }

func (r *remote) exposes(env string) bool {
	return !slices.ContainsFunc(r.skip, func(e match.Expr) bool { return e.Bars(env) }) &&
		(len(r.only) == 0 || slices.ContainsFunc(r.only, func(e match.Expr) bool { return e.Grants(env) }))
}

// refOf returns the ref of an environment of files, or nothing.
func (r *remote) refOf(env string) string {
	switch {
	case !r.exposes(env):
		return ""
	case env == "base":
		return cmp.Or(r.AllEnvs, r.Base)
	case r.OnlyMapped:
		return cmp.Or(r.AllEnvs, r.Envs[env].Ref)
	}
	return cmp.Or(r.AllEnvs, r.Envs[env].Ref, env)
}

// lists reports whether the remote makes an environment known.
func (r *remote) lists(s *state, env string) bool {
	unmapped := func(ref string) bool {
		return !r.mapped[ref] && (s.branches[ref] && slices.Contains(r.RefTypes, "branch") || s.Refs[tagPrefix+ref] != "" && slices.Contains(r.RefTypes, "tag"))
	}
	return r.exposes(env) && (r.Envs[env].Ref != "" ||
		env == "base" && (r.listedBase != "" || isHex(r.Base) || unmapped(r.Base)) ||
		env != r.Base && !r.OnlyMapped && unmapped(env))
}
