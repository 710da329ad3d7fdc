package gitfs_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/saltwire/saltwire/master/gitfs"
)

func (s site) serves(env string) bool {
	_, err := s.Config().Files.Stat(s.t.Context(), env, "a.sls")
	return err == nil
}

func TestWhatRefSpecsLeaveOutHasNoTagOrHash(t *testing.T) {
	url := t.TempDir()
	open, private := commit(url, "master", version(1)), commit(url, "private", version(2))
	annotate(url, "open", open)
	annotate(url, "aside", private)
	remotes := []gitfs.Remote{{URL: url, RefSpecs: []string{"+refs/heads/master:refs/remotes/origin/master"}}}
	s := start(t, t.TempDir(), gitfs.Config{Files: remotes, Pillar: remotes})
	s.expect(1)
	for env, want := range map[string]bool{"open": true, open.String(): true, "private": false, "aside": false, private.String(): false} {
		if s.serves(env) != want {
			t.Errorf("the environment %s is served: %v", env, !want)
		}
	}
	commit(url, "master", version(3))
	must(s.run("fileserver.update", nil))
	must(s.run("git_pillar.update", nil))
	s.expect(3)
}

func TestNoHashLeadsToAStashOrToADroppedCommit(t *testing.T) {
	url := t.TempDir()
	kept, stashed, dropped := commit(url, "master", version(1)), commit(url, "stash", version(2)), commit(url, "dropped", version(3))
	must(0, os.Rename(filepath.Join(url, "refs", "heads", "stash"), filepath.Join(url, "refs", "stash")))
	must(0, os.Remove(filepath.Join(url, "refs", "heads", "dropped")))
	s := start(t, t.TempDir(), gitfs.Config{Files: []gitfs.Remote{{URL: url}}})
	for env, want := range map[string]bool{kept.String(): true, stashed.String(): false, dropped.String()[:7]: false} {
		if s.serves(env) != want {
			t.Errorf("the environment %s is served: %v", env, !want)
		}
	}
}

func TestAnAnnotatedTagIsATagAndNoHash(t *testing.T) {
	// Its objects are in another repository, as after git clone --shared.
	url, lender := t.TempDir(), t.TempDir()
	annotate(url, "v1", commit(url, "master", version(1)))
	must(0, os.Rename(filepath.Join(url, "objects"), filepath.Join(lender, "objects")))
	must(0, os.MkdirAll(filepath.Join(url, "objects", "info"), 0o700))
	must(0, os.WriteFile(filepath.Join(url, "objects", "info", "alternates"), []byte("../../"+filepath.Base(lender)+"/objects\n"), 0o600))
	for kind, want := range map[string]bool{"tag": true, "sha": false} {
		s := start(t, t.TempDir(), gitfs.Config{Files: []gitfs.Remote{{URL: url, Fallback: "v1", RefTypes: []string{kind}}}})
		if s.serves("other") != want {
			t.Errorf("as a %s, the tag is served: %v", kind, !want)
		}
	}
}
