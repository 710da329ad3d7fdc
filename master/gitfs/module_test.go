package gitfs_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/master"
	"github.com/saltwire/saltwire/master/fileserver"
	"github.com/saltwire/saltwire/master/gitfs"
	"github.com/saltwire/saltwire/master/pillar"
	"github.com/saltwire/saltwire/payload"
	"github.com/saltwire/saltwire/retry"
)

type site struct {
	*master.Master
	t *testing.T
}

// start runs a master that has the file "own" beside those of the remotes.
func start(t *testing.T, cache string, git gitfs.Config) site {
	cfg := master.Config{Dir: cache, Endpoints: []master.Endpoint{master.Loopback(nil)}, Modules: []master.Module{git.Module()}}
	cfg.Files, cfg.Suite.Key = fileserver.FS(fstest.MapFS{"own": {Data: []byte("own")}}), "ed25519"
	m := must(master.New(cfg))
	go func() { _ = m.Run(context.Background()) }()
	t.Cleanup(func() { _ = m.Close() })
	return site{m, t}
}

func both(url string) gitfs.Config {
	return gitfs.Config{Files: []gitfs.Remote{{URL: url}}, Pillar: []gitfs.Remote{{URL: url}}}
}

func version(n int) map[string]string {
	return map[string]string{"top.sls": "base: {'*': [a]}", "a.sls": fmt.Sprint("n: ", n)}
}

func (s site) read(name string) (string, error) {
	var content []byte
	for {
		longer, _, err := s.Config().Files.AppendChunk(s.t.Context(), content, "base", name, int64(len(content)), 300_000)
		if err != nil || len(longer) == len(content) {
			return string(content), err
		}
		content = longer
	}
}

func (s site) pillar() (payload.Raw, error) {
	return s.Config().Pillar.Pillar(s.t.Context(), pillar.Request{Minion: "web1"})
}

func (s site) run(fun string, kwargs map[string]any) (payload.Raw, error) {
	return s.Invoke(s.t.Context(), master.Command{Call: must(job.NewCall(fun, nil, kwargs))})
}

func (s site) expect(n int) {
	s.t.Helper()
	file, fileErr := s.read("a.sls")
	data, pillarErr := s.pillar()
	if file != fmt.Sprint("n: ", n) || data.String() != fmt.Sprintf(`{"n":%d}`, n) {
		s.t.Fatalf("want version %d; the file is %q, %v; the pillar is %s, %v", n, file, fileErr, data, pillarErr)
	}
}

func TestARemoteThatIsDownLeavesTheLastGoodTree(t *testing.T) {
	cache, url := t.TempDir(), filepath.Join(t.TempDir(), "repository")
	s := start(t, cache, both(url))
	_, fileErr := s.read("a.sls")
	_, listErr := s.Config().Files.List(t.Context(), "base")
	_, envsErr := s.Config().Files.Envs(t.Context())
	_, pillarErr := s.pillar()
	for i, err := range []error{fileErr, listErr, envsErr, pillarErr} {
		if err == nil || errors.Is(err, fs.ErrNotExist) || retry.Classify(err) == retry.Permanent {
			t.Errorf("before the first fetch, call %d gives %v", i, err)
		}
	}
	if own, err := s.read("own"); own != "own" {
		t.Errorf("a file that comes before the remote's: %v", err)
	}

	for n := range 2 {
		commit(url, "master", version(n))
		must(s.run("fileserver.update", nil))
		must(s.run("git_pillar.update", nil))
		s.expect(n)
	}
	must(0, os.RemoveAll(url))
	if _, err := s.run("fileserver.update", nil); err == nil {
		t.Error("an update that failed has succeeded")
	}
	if result := must(s.run("git_pillar.update", nil)); result.Get(url).String() != "false" {
		t.Errorf("git_pillar.update gives %s", result)
	}
	s.expect(1)
	must(0, s.Close())
	start(t, cache, both(url)).expect(1)
}

func TestADamagedCopyIsFetchedAgain(t *testing.T) {
	cache, url := t.TempDir(), t.TempDir()
	commit(url, "master", version(1))
	s := start(t, cache, both(url))
	s.expect(1)
	must(0, s.Close())
	for _, dir := range must(filepath.Glob(filepath.Join(cache, "cache/saltwire/git/*/1/objects/*"))) {
		must(0, os.RemoveAll(dir))
	}
	s = start(t, cache, both(url))
	if _, err := s.read("a.sls"); errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a file that cannot be read is missing: %v", err)
	}
	_, _ = s.pillar()
	must(s.run("fileserver.update", nil))
	must(s.run("git_pillar.update", nil))
	s.expect(1)
}

func TestChangesComeByThemselvesAndOldCopiesGo(t *testing.T) {
	cache, url := t.TempDir(), t.TempDir()
	commit(url, "master", version(0))
	s := start(t, cache, gitfs.Config{Files: []gitfs.Remote{{URL: url, Interval: time.Millisecond}}})
	for n, deadline := 0, time.Now().Add(time.Minute); n < 110; time.Sleep(time.Millisecond) {
		if file, _ := s.read("a.sls"); file == version(n)["a.sls"] {
			n++
			commit(url, "master", version(n))
		} else if time.Now().After(deadline) {
			t.Fatalf("version %d does not come", n)
		}
	}
	if first := must(filepath.Glob(filepath.Join(cache, "cache/saltwire/git/*/1"))); len(first) > 0 {
		t.Errorf("%s is still there", first)
	}
}

func TestARemoteThatStallsCostsOnlyItsOwnFiles(t *testing.T) {
	mute, url := must(net.Listen("tcp", "127.0.0.1:0")), t.TempDir()
	defer mute.Close()
	large := strings.Repeat("0123456789", 250_000)
	commit(url, "master", map[string]string{"large": large, "in/link": "->../large", "out": "->../../etc/passwd", "circle": "->circle"})
	s := start(t, t.TempDir(), gitfs.Config{Files: []gitfs.Remote{
		{URL: "git://" + mute.Addr().String() + "/a", MountPoint: "a"}, {URL: "http://" + mute.Addr().String() + "/b", MountPoint: "b"}, {URL: url},
	}})
	if content, err := s.read("in/link"); content != large {
		t.Errorf("%d bytes, %v", len(content), err)
	}
	for _, name := range []string{"out", "circle", "in", "in/../large", "/large"} {
		if _, err := s.read(name); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("%s: %v", name, err)
		}
	}
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	if _, err := s.Config().Files.Stat(ctx, "base", "a/file"); !errors.Is(err, context.DeadlineExceeded) {
		t.Error(err)
	}
}

func TestFilesCanBeUpdatedWithoutRemotes(t *testing.T) {
	if result, err := start(t, t.TempDir(), gitfs.Config{}).run("fileserver.update", nil); result.String() != "true" {
		t.Errorf("%s, %v", result, err)
	}
}

func TestOptionsAreCheckedAndNothingIsWritten(t *testing.T) {
	const files = "fileserver_backend: [git]\ngitfs_remotes: "
	for options, want := range map[string]string{
		files + "[/srv/a, {'git@127.0.0.1:b': [base: main]}]\next_pillar: [git: [dev /srv/a]]": "<nil>",
		"fileserver_backend: [gitfs, hgfs]":                                                    "fileserver_backend: not supported",
		files + "['http://127.0.0.1/a': [user: a, password: hidden]]":                          "in the clear",
		files + "['https://a:hidden@127.0.0.1/a': [branch: main]]":                             `no option "branch"`,
		files + "['https://hidden@127.0.0.1/a': [ref_types: [twig]]]":                          `"twig"`,
		files + "['https://a:hidden@127.0.0.1:x/a']":                                           "not a URL",
		files + "['ftp://127.0.0.1/a']":                                                        `"ftp"`,
		files + "[{/srv/a: null, root: b}]":                                                    "indentation",
		files + "[/srv/a: [ssl_verify: 'False']]":                                              "without quotes",
		files + "['ssh://git@127.0.0.1/a']\ngitfs_privkey: /no/such/key":                       "/no/such/key",
		"ext_pillar: [git: ['main https://hidden@127.0.0.1/a': [user: a]]]":                    "both a user and a password",
	} {
		dir := t.TempDir()
		must(0, os.WriteFile(filepath.Join(dir, "master"), []byte("id: m\nroot_dir: "+dir+"\n"+options), 0o600))
		_, err := master.LoadConfig(dir, nil, gitfs.Module())
		if text := fmt.Sprint(err); !strings.Contains(text, want) || strings.Contains(text, "hidden") || len(must(os.ReadDir(dir))) != 1 {
			t.Errorf("%s: %v", options, err)
		}
	}
}
