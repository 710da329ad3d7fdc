package masterless_test

import (
	"context"
	"fmt"
	"io/fs"
	"net"
	"os"
	"strings"
	"testing"

	"github.com/saltwire/saltwire/internal/lab/saltlab"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/minion"
	"github.com/saltwire/saltwire/minion/masterless"
	"github.com/saltwire/saltwire/minion/state"
)

func site(t *testing.T, more string) string {
	dir := t.TempDir()
	saltlab.WriteFiles(t, dir, map[string]string{
		"minion":         fmt.Sprintf("id: box\nmaster: 127.0.0.1\nroot_dir: %s\nfile_roots: {base: [%[1]s/states]}\npillar_roots: {base: [%[1]s/pillar]}\n%s", dir, more),
		"states/top.sls": "base: {'word:hello': [match: pillar, app]}", "states/app/files/a.conf": "{{ pillar.word }}\n",
		"states/app/init.sls": dir + "/out: {file.recurse: [source: salt://app/files, template: jinja]}",
		"pillar/top.sls":      "base: {box: [a]}", "pillar/a.sls": "word: {{ 'HELLO' | lower }}",
	})
	return dir
}

func TestStartupStatesRunWithoutAMaster(t *testing.T) {
	dir := site(t, "file_client: local\nstartup_states: highstate")
	cfg, err := minion.LoadConfig(dir, nil, state.Module(), masterless.Module())
	if err != nil {
		t.Fatal(err)
	}
	cfg.HostAccess, cfg.GrainSources.NoCore = true, true
	cfg.Transport.Dial = func(context.Context, string, string) (net.Conn, error) {
		t.Error("the minion dials")
		return nil, net.ErrClosed
	}
	m, err := minion.New(cfg)
	if err != nil {
		t.Fatal(err)
	}
	ctx, stop := context.WithCancel(t.Context())
	ended := make(chan error)
	go func() { ended <- m.Run(ctx) }()
	saltlab.Await(t, "the file", func() bool { text, _ := os.ReadFile(dir + "/out/a.conf"); return string(text) == "hello\n" })
	if err := m.Ready(ctx); err != nil || !masterless.Is(m) || m.Pillar(ctx).String() != `{"word":"hello"}` {
		t.Errorf("the minion has %v and the pillar %s", err, m.Pillar(ctx))
	}
	if text, err := fs.ReadFile(m.FS(ctx, ""), "app/files/a.conf"); string(text) != "{{ pillar.word }}\n" {
		t.Errorf("its file system gives %q, %v", text, err)
	}
	saltlab.WriteFiles(t, dir, map[string]string{"pillar/a.sls": "word: changed"})
	if r, err := m.Invoke(ctx, job.Call{Fun: "pillar.items"}); fmt.Sprint(r.Value) != `{"word":"changed"}` {
		t.Errorf("pillar.items gives %v, %v", r.Value, err)
	}
	for _, err := range []error{m.Fire(ctx, "tag", nil), m.Post(ctx, "tag", nil), m.MineSend(ctx, "name", 1)} {
		if err == nil || !strings.Contains(err.Error(), "no master") {
			t.Errorf("what needs a master gives %v", err)
		}
	}
	if stop(); <-ended != nil {
		t.Error("Run has failed")
	}
}

func TestConfigurations(t *testing.T) {
	for more, want := range map[string]string{
		"": "", "file_client: remote": "", "file_client: pillar": "file_client",
		"file_client: local\nfileserver_backend: [roots, gitfs]": "fileserver_backend", "file_client: local\nuse_master_when_local: true": "use_master_when_local",
	} {
		cfg, err := minion.LoadConfig(site(t, more), nil, masterless.Module())
		if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%q gives %v", more, err)
		} else if err == nil {
			cfg.GrainSources.NoCore = true
			if m, err := minion.New(cfg); err != nil || masterless.Is(m) {
				t.Errorf("%q gives a minion without a master, or %v", more, err)
			}
		}
	}
}
