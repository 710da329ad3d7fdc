//go:build salt

package interop

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"
	"testing"

	"github.com/saltwire/saltwire/client"
	"github.com/saltwire/saltwire/internal/lab/saltlab"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/job/target"
)

// firstRelease is the commit of 0.1.0.
const firstRelease = "f784f64"

// released returns a folder with that release's files, from git's history.
func released(t *testing.T) string {
	dir := saltlab.TempDir(t)
	runIn(t, root, "git", "archive", "-o", filepath.Join(dir, "all.tar"), firstRelease)
	runIn(t, dir, "tar", "xf", "all.tar")
	return dir
}

// The excerpts in its manual are from its examples, so those are built too.
func TestTheProgramsOfTheFirstReleaseBuildUnchanged(t *testing.T) {
	t.Parallel()
	old, files := released(t), map[string]string{}
	check(t, filepath.WalkDir(old, func(path string, _ fs.DirEntry, err error) error {
		name, _ := filepath.Rel(old, path)
		switch {
		case strings.HasSuffix(name, ".md"):
			for i, program := range programsOf(readFile(t, path)) {
				file := "main.go"
				if strings.Contains(program, `"testing"`) {
					file = "main_test.go"
				}
				files[fmt.Sprint("manual/", name, i, "/", file)] = program
			}
		case filepath.Base(name) == "example_test.go", strings.HasPrefix(name, "examples/") && strings.HasSuffix(name, ".go") && !strings.HasSuffix(name, "_test.go"):
			text := readFile(t, path)
			if strings.Contains(text, "must(") && !strings.Contains(text, "func must") { // it stood in another test file
				text += "func must[T any](v T, _ error) T { return v }\n"
			}
			if !strings.Contains(text, modulePath+"/internal/") {
				files[name] = text
			}
		}
		return err
	}))
	dir := outsideModule(t)
	saltlab.WriteFiles(t, dir, files)
	if runIn(t, dir, "go", "vet", "./..."); len(files) < 35 {
		t.Errorf("only %d files", len(files))
	}
}

func TestWhatTheFirstReleaseStoredOpens(t *testing.T) {
	t.Parallel()
	old := released(t)
	runIn(t, old, "go", "build", "-o", "old-master", "./examples/master")
	_, url := saltlab.StartNATS(t, 1, "")
	for name, options := range map[string]saltlab.Options{"disk": nil, "cluster": {"saltwire": saltlab.Options{"nats": url}}} {
		t.Run(name, func(t *testing.T) {
			lab := saltlab.NewMaster(t, saltlab.Latest, options)
			lab.Configure(saltlab.Options{"sharedsecret": "s", "external_auth": saltlab.Options{"sharedsecret": saltlab.Options{"ops": []string{".*"}}}})
			lab.Program = filepath.Join(old, "old-master")
			lab.Start()
			lab.NewMinion(saltlab.Latest, "m", saltlab.Options{"grains": saltlab.Options{"role": "web"}}).Start()
			lab.AwaitMinions("m")
			cfg, err := client.LoadConfig(lab.Dir, nil)
			check(t, err)
			c, err := client.Open(cfg)
			check(t, err)
			defer c.Close()
			run, err := c.Start(t.Context(), job.Request{Target: target.List("m"), Fun: "mine.send", Args: []any{"test.ping"}, Timeout: saltlab.Patience})
			check(t, err)
			_, err = client.Collect[bool](t.Context(), run)
			check(t, err)
			token, err := c.Backend().Login(t.Context(), job.Credentials{Eauth: "sharedsecret", User: "ops", Password: "s"})
			check(t, err)
			lab.Stop()

			var m *ourMaster
			if options != nil {
				m = join(t, lab)
			} else {
				m = serveMaster(t, lab)
			}
			if record, err := m.Lookup(t.Context(), run.JID); err != nil || len(record.Returns) != 1 || record.Job.Calls[0].Fun != "mine.send" {
				t.Errorf("the job: %+v, %v", record, err)
			}
			if got, err := m.Token(t.Context(), token.Value); got.User != "ops" {
				t.Errorf("the token: %v", err)
			}
			if _, err := m.Publish(t.Context(), job.Request{Target: target.Grain("role:db"), Fun: "test.ping"}); !errors.Is(err, job.ErrNoMatch) {
				t.Errorf("the grains: %v", err)
			}
			m.awaitPing(t, "m")
			if stats := m.Stats(); stats.SignIns > 0 {
				t.Errorf("the generation was lost: %+v", stats)
			}
			if mine := m.call(t, "m", "mine.get", "*", "test.ping").String(); mine != `{"m":true}` {
				t.Errorf("the mine: %s", mine)
			}
		})
	}
}
