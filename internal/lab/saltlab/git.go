//go:build unix

package saltlab

import (
	"os"
	"path/filepath"
	"strings"
)

// Repository is a git repository, made by the real git.
type Repository struct {
	Dir string
	t   TB
}

// NewRepository makes one without commits, in a temporary folder.
func NewRepository(t TB) Repository {
	t.Helper()
	return InitRepository(t, TempDir(t))
}

// InitRepository makes a repository of a folder.
func InitRepository(t TB, dir string) Repository {
	t.Helper()
	r := Repository{dir, t}
	r.Git("init", "-q", "-b", "master")
	return r
}

// URL is the form that Salt takes.
func (r Repository) URL() string { return "file://" + r.Dir }

// Git runs a command in the repository, and returns what it prints.
func (r Repository) Git(args ...string) string {
	r.t.Helper()
	words := append([]string{"GIT_CONFIG_GLOBAL=/dev/null", "git", "-C", r.Dir, "-c", "user.name=lab", "-c", "user.email=lab@localhost"}, args...)
	return strings.TrimSpace(Exec(r.t, "", "env", words...).succeeded(r.t, "git "+args[0]))
}

// Commit adds files to a branch, which starts from the last commit if it is new. A file whose text starts with "->" is a link.
func (r Repository) Commit(branch string, files map[string]string) (hash string) {
	r.t.Helper()
	if r.Git("branch", "--list", branch) == "" {
		r.Git("checkout", "-q", "-b", branch)
	} else {
		r.Git("checkout", "-q", branch)
	}
	WriteFiles(r.t, r.Dir, files)
	for name, text := range files {
		if target, isLink := strings.CutPrefix(text, "->"); isLink {
			check(r.t, os.Remove(filepath.Join(r.Dir, name)))
			check(r.t, os.Symlink(target, filepath.Join(r.Dir, name)))
		}
	}
	r.Git("add", "-A")
	r.Git("commit", "-q", "--allow-empty", "-m", "change")
	return r.Git("rev-parse", "HEAD")
}
