//go:build salt

package interop

import (
	"path/filepath"
	"strings"
	"syscall"

	"github.com/saltwire/saltwire/internal/lab/saltlab"
)

// reload gives our master other roots, a nodegroup and another reaction. What comes from git stays, and still follows a push.
func (s *site) reload() {
	roots := filepath.Join(s.lab.Dir, "moved")
	saltlab.WriteFiles(s, roots, map[string]string{
		"pillar/top.sls": "base: {'*': [moved]}", "pillar/moved.sls": "moved: 1",
		"states/later.sls": "a: {local.test.echo: [tgt: later, tgt_type: nodegroup, arg: [reloaded]]}",
	})
	saltlab.WriteFiles(s, s.lab.Dir, map[string]string{
		"master.d/site.conf": strings.Replace(readFile(s.T, s.lab.Dir, "master.d/site.conf"), "  - site/python:", "  - site/later: salt://later.sls\n  - site/gone:", 1),
	})
	s.lab.Configure(saltlab.Options{
		"file_roots": saltlab.Options{"base": []string{roots + "/states"}}, "pillar_roots": saltlab.Options{"base": []string{roots + "/pillar"}},
		"nodegroups": saltlab.Options{"later": "L@web1"}, "log_level": "info",
	})
	s.lab.Signal(syscall.SIGHUP)
	if s.lab.AwaitLog("reload"); !strings.Contains(s.lab.Log(), "msg=reloaded\n") {
		s.Fatalf("the reload:\n%s", s.lab.Log())
	}
	if s.reactions("site/later", 1); !strings.Contains(s.seen["reactions to site/later"], `"reloaded"`) {
		s.Errorf("the new reaction: %s", s.seen["reactions to site/later"])
	}
	// One of these is a file in git, and another imports one that the old file_roots hid.
	s.reactions("site/new/one", 4)
	if got := s.seen["reactions to site/new/one"]; !strings.Contains(got, `"served"`) || !strings.Contains(got, "hidden by file_roots") {
		s.Errorf("the old reactions: %s", got)
	}

	s.git.Commit("master", map[string]string{"pillar/app.sls": "app: {version: 3}"})
	_, err := s.run(nil, "git_pillar.update", nil)
	check(s.T, err)
	const want = `{"app":{"version":3},"moved":1}`
	if got, err := s.call(nil, "pillar.items"); got.String() != want {
		s.Errorf("the minion's pillar is %s, %v", got, err)
	}
	if got, err := s.run(nil, "pillar.show_pillar", map[string]any{"minion": "web1"}); got.String() != want {
		s.Errorf("the pillar of a runner of Salt's is %s, %v", got, err)
	}
}
