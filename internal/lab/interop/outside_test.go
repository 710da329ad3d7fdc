//go:build salt

package interop

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/saltwire/saltwire/internal/lab/saltlab"
)

const (
	modulePath = "github.com/saltwire/saltwire"
	root       = "../../.."
)

func runIn(t *testing.T, dir, program string, args ...string) string {
	t.Helper()
	command := exec.CommandContext(t.Context(), program, args...)
	command.Dir, command.Env = dir, append(os.Environ(), "CGO_ENABLED=0", "GOWORK=off")
	out, err := command.CombinedOutput()
	if err != nil {
		t.Fatalf("%s %q: %v\n%s", program, args, err, out)
	}
	return string(out)
}

func readFile(t *testing.T, path ...string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(path...))
	check(t, err)
	return string(text)
}

// outsideModule returns the folder of another module that depends on this one, and so cannot import its internal packages.
func outsideModule(t *testing.T) string {
	dir := saltlab.TempDir(t)
	here, err := filepath.Abs(root)
	check(t, err)
	saltlab.WriteFiles(t, dir, map[string]string{
		"go.mod": strings.Replace(readFile(t, root, "go.mod"), modulePath, "example.test/outside", 1) + fmt.Sprintf("require %s v0.0.0\nreplace %[1]s => %q\n", modulePath, here),
		"go.sum": readFile(t, root, "go.sum"),
	})
	return dir
}

// programsOf returns the whole Go files on a page of the manual.
func programsOf(page string) (programs []string) {
	for _, block := range regexp.MustCompile("(?s)```go\n(package .*?)```").FindAllStringSubmatch(page, -1) {
		programs = append(programs, block[1])
	}
	return programs
}

func buildOutside(t *testing.T, source string) string {
	dir := outsideModule(t)
	saltlab.WriteFiles(t, dir, map[string]string{"main.go": source})
	runIn(t, dir, "go", "build", "-o", "program", ".")
	return filepath.Join(dir, "program")
}

func TestTheManualsModulesWorkFromAnotherModule(t *testing.T) {
	t.Parallel()
	lab := saltlab.NewMaster(t, saltlab.Latest, saltlab.Options{
		"audit_log": "audit.txt", "team_password": "sesame", "external_auth": saltlab.Options{"pam": saltlab.Options{"ann": []string{"test.ping"}}},
	})
	lab.Program = buildOutside(t, programsOf(readFile(t, root, "docs/modules.md"))[0])
	lab.Start()
	lab.NewMinion(saltlab.Latest, "m", nil).Start()
	lab.AwaitMinions("m")
	for _, c := range []struct {
		password, fun string
		allowed       bool
	}{{"sesame", "test.ping", true}, {"sesame", "test.version", false}, {"guess", "test.ping", false}} {
		if r := lab.Try("salt", "-a", "pam", "--username=ann", "--password="+c.password, "-t", "60", "m", c.fun); strings.HasPrefix(r.Stdout, "m:") != c.allowed {
			t.Errorf("%+v: %+v", c, r)
		}
	}
	if audit := readFile(t, lab.Dir, "audit.txt"); strings.Count(audit, `"ann" asks for "test.ping"`) != 1 {
		t.Errorf("the audit log has:\n%s", audit)
	}
}

func TestAMasterOnTheLayersAloneServesARealMinion(t *testing.T) {
	t.Parallel()
	lab := saltlab.NewMaster(t, saltlab.Latest, nil)
	program := buildOutside(t, programsOf(readFile(t, root, "docs/modules.md"))[1])
	lab.NewMinion(saltlab.Latest, "m", nil).Launch()
	if r := saltlab.Exec(t, "", program, saltlab.Addr(lab.RetPort), saltlab.Addr(lab.PublishPort)); !strings.Contains(r.Stdout, `m returned "hello, m"`) {
		t.Errorf("%+v", r)
	}
}
