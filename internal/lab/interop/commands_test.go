//go:build salt

package interop

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/sys/unix"

	"github.com/saltwire/saltwire/client/saltapi"
	ct "github.com/saltwire/saltwire/internal/lab/clienttest"
	"github.com/saltwire/saltwire/internal/lab/saltlab"
)

// ofOneRun is what differs between two runs of one job: its jid with the rule below, and times.
var ofOneRun = regexp.MustCompile(`\d{20}(_\d+)?(\n-+\n)?|\d\d:\d\d:\d\d\.\d+| *[\d.]+ m?s\b`)

func timeless(text string) string { return ofOneRun.ReplaceAllString(text, "~") }

// onTerminal starts a program whose three streams are a pseudo-terminal. What it shows goes to the book.
func onTerminal(t *testing.T, program string, args ...string) (cmd *exec.Cmd, keys io.Writer, screen *logBook, wait func() int) {
	outer := ct.Must(os.OpenFile("/dev/ptmx", os.O_RDWR|syscall.O_NOCTTY, 0))
	ct.Check(t, unix.IoctlSetPointerInt(int(outer.Fd()), unix.TIOCSPTLCK, 0))
	inner := ct.Must(os.OpenFile(fmt.Sprint("/dev/pts/", ct.Must(unix.IoctlGetInt(int(outer.Fd()), unix.TIOCGPTN))), os.O_RDWR|syscall.O_NOCTTY, 0))
	defer inner.Close()
	cmd, screen = exec.CommandContext(t.Context(), program, args...), new(logBook)
	cmd.Stdin, cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = inner, inner, inner, &syscall.SysProcAttr{Setsid: true, Setctty: true}
	cmd.Env = append(os.Environ(), "NO_COLOR=")
	ct.Check(t, cmd.Start())
	drained := make(chan struct{})
	go func() { _, _ = io.Copy(screen, outer); _ = outer.Close(); close(drained) }()
	return cmd, outer, screen, func() int { _ = cmd.Wait(); <-drained; return cmd.ProcessState.ExitCode() }
}

func TestTheCommandsPrintWhatSaltsDo(t *testing.T) {
	t.Parallel()
	lab := newAPILab(t, saltlab.Latest)
	lab.Configure(saltlab.Options{"worker_threads": 2, "timeout": 60})
	saltlab.WriteFiles(t, lab.StatesDir, map[string]string{
		"mixed.sls":  "first: test.succeed_with_changes\nsame: test.nop\nsecond:\n  test.fail_without_changes:\n    - name: other\n",
		"broken.sls": "a: {{ missing }}\n",
		"orch.sls":   "roll:\n  salt.state:\n    - tgt: one\n    - sls: mixed\n",
	})
	startAll(lab.Node, lab.NewMinion(saltlab.Latest, "one", saltlab.Options{"grains": saltlab.Options{"role": "web"}}), lab.NewMinion(saltlab.Latest, "two", nil))
	_, url := serveGateway(t, openLocal(t, lab), saltapi.Config{})
	programs := map[string]string{"salt": saltlab.Build(t, examplesPath+"client"), "salt-key": saltlab.Build(t, examplesPath+"key"), "salt-run": saltlab.Build(t, examplesPath+"run")}
	ours := func(t *testing.T, command string, args ...string) saltlab.Result {
		return saltlab.Exec(t, "", programs[command], append([]string{"-c", lab.Dir}, args...)...)
	}
	login := []string{"--auth", "sharedsecret", "--username", "alice", "--password", ct.Password}
	remote := append([]string{"--url", url, "-c", "/nonexistent"}, login...)
	same := func(t *testing.T, line string, ways ...[]string) {
		t.Helper()
		words := strings.Fields(line)
		want := lab.For(t).Try(words[0], words[1:]...)
		for _, way := range append(ways, nil) {
			got := ours(t, words[0], append(way, words[1:]...)...)
			if diff := cmp.Diff(timeless(want.Stdout), timeless(got.Stdout)); diff != "" || got.Code != want.Code {
				t.Errorf("%s %q exits with %d, and Salt's with %d (-salt +ours):\n%s%s", line, way, got.Code, want.Code, diff, got.Stderr)
			}
		}
	}
	const value = " one test.arg_clean [a,b] x k=0x10"
	jid := strings.Fields(lab.Run("salt", "one", "state.apply", "mixed", "--async"))[5]
	saltlab.Await(t, "the job has returned", func() bool { return strings.Contains(ours(t, "salt-run", "jobs.lookup_jid", jid).Stdout, "one") })

	t.Run("client", func(t *testing.T) {
		for _, line := range []string{
			"--out=yaml" + value, "--out=txt" + value, "--out=table" + value, "--out=raw" + value, "--no-parse=k --force-color" + value,
			"--summary -v one test.retcode 3", "--summary --out=json --show-jid one test.ping", "--no-color one state.apply mixed", "one state.apply broken",
			"--state-output=terse --force-color one state.apply mixed", "--state-output=changes --state-verbose=False one state.apply mixed",
			"--preview-target t* test.ping", "--preview-target -G role:web --out=json",
		} {
			same(t, "salt "+line, remote)
		}
		if got := ours(t, "salt", "--out=quiet", "one", "test.retcode", "3"); got.Stdout != "" || got.Code != 1 { // Salt 3008 lacks that outputter
			t.Errorf("quiet: %+v", got)
		}
		same(t, "salt -a sharedsecret --username bob --password "+ct.Password+" one test.ping")
		if got := ours(t, "salt", "-a", "sharedsecret", "--username", "bob", "--password", ct.Password, "one", "test.echo", "x"); got.Code != 1 {
			t.Errorf("without the right: %+v", got)
		}
		file := filepath.Join(lab.Dir, "results")
		var files []string
		for _, run := range []func(args ...string) saltlab.Result{
			func(args ...string) saltlab.Result { return lab.For(t).Try("salt", args...) }, func(args ...string) saltlab.Result { return ours(t, "salt", args...) },
		} {
			printed := run("--out-file", file, "one", "test.ping").Stdout + run("--out-file", file, "--out-file-append", "two", "test.ping").Stdout
			files = append(files, printed+"|"+string(ct.Must(os.ReadFile(file))))
		}
		if files[0] != files[1] {
			t.Errorf("--out-file: %q", files)
		}
		saltlab.WriteFiles(t, lab.Dir, map[string]string{"master.d/look.conf": "state_output: mixed\ncli_summary: True\nstate_output_profile: False\n"})
		same(t, "salt one state.apply mixed")
		ct.Check(t, os.RemoveAll(filepath.Join(lab.Dir, "master.d")))
	})

	t.Run("run", func(t *testing.T) {
		for _, line := range []string{"jobs.lookup_jid " + jid, "test.arg 1 k=[a] --out=yaml", "state.orchestrate orch"} {
			same(t, "salt-run "+line, remote)
		}
	})

	t.Run("terminal", func(t *testing.T) {
		_, _, screen, wait := onTerminal(t, programs["salt"], "-c", lab.Dir, "*", "test.ping")
		if wait() != 0 || !strings.Contains(screen.String(), "\x1b[0;36mone\x1b[0;0m:") || !strings.Contains(screen.String(), "(0/2)") {
			t.Errorf("colours and the bar: %q", screen.String())
		}
		_, keys, screen, wait := onTerminal(t, programs["salt"], "-c", lab.Dir, "--no-color", "-v", "-a", "sharedsecret", "--username", "alice", "*", "test.sleep", "20")
		screen.await(t, "password: ")
		saltlab.Await(t, "the echo is off", func() bool {
			return ct.Must(unix.IoctlGetTermios(int(keys.(*os.File).Fd()), unix.TCGETS)).Lflag&unix.ECHO == 0
		})
		ct.Must(io.WriteString(keys, ct.Password+"\n"))
		screen.await(t, "Executing job")
		ct.Must(io.WriteString(keys, "\x03"))
		if wait() != 1 || !regexp.MustCompile(`(?s)2 still at work: one, two.*jobs.lookup_jid \d{20}`).MatchString(screen.String()) || strings.Contains(screen.String(), ct.Password) {
			t.Errorf("after Ctrl-C: %q", screen.String())
		}
	})

	t.Run("key", func(t *testing.T) {
		pem := clientKey().Public().PEM()
		for _, line := range []string{"-L", "-L --out=json", "-l un --force-color", "-f p1", "-F", "-p p*", "-y -a p1", "-y -A --include-rejected", "-y -r p1,p2", "-y -d p?"} {
			var printed [3]string
			for i, run := range []func(args ...string) saltlab.Result{
				func(args ...string) saltlab.Result { return lab.For(t).Try("salt-key", args...) },
				func(args ...string) saltlab.Result { return ours(t, "salt-key", args...) },
				func(args ...string) saltlab.Result { return ours(t, "salt-key", append(args, remote...)...) },
			} {
				for _, stale := range ct.Must(filepath.Glob(filepath.Join(lab.PKIDir, "minions*", "p?"))) {
					ct.Check(t, os.Remove(stale))
				}
				saltlab.WriteFiles(t, lab.PKIDir, map[string]string{"minions_pre/p1": pem, "minions_pre/p2": pem, "minions_rejected/p3": pem})
				r := run(strings.Fields(line)...)
				printed[i] = fmt.Sprint(r.Stdout, r.Code, ct.Must(filepath.Glob(filepath.Join(lab.PKIDir, "minions*", "p?"))))
				if diff := cmp.Diff(printed[0], printed[i]); diff != "" {
					t.Errorf("%s, way %d (-salt +ours):\n%s%s", line, i, diff, r.Stderr)
				}
			}
		}
		if unasked, none := ours(t, "salt-key", "-d", "one"), ours(t, "salt-key", "-a", "nobody"); unasked.Code != 1 || none.Code != 2 {
			t.Errorf("without an answer: %+v; without a match: %+v", unasked, none)
		}
	})

	t.Run("completion", func(t *testing.T) {
		saltlab.WriteFiles(t, lab.PKIDir, map[string]string{"minions_pre/q1": clientKey().Public().PEM(), "minions_pre/q$(id)": clientKey().Public().PEM()})
		for _, c := range [][3]string{{"salt-key", "-a q", "q1"}, {"salt", "--out=ya", "yaml"}, {"salt", "--summ", "--summary"}, {"salt", "tw", "two"}, {"salt-run", "manage.versi", "manage.versions"}} {
			_, keys, screen, wait := onTerminal(t, "bash", "--norc", "--noprofile", "+o", "history")
			program := programs[c[0]]
			ct.Must(fmt.Fprintf(keys, "eval \"$(%s --completion bash)\"; echo READ''Y\n", program))
			screen.await(t, "READY")
			ct.Must(fmt.Fprintf(keys, "%s -c %s %s\t\x01echo DO''NE \n", program, lab.Dir, c[1]))
			screen.await(t, "DONE")
			ct.Must(io.WriteString(keys, "exit\n"))
			wait()
			if _, line, _ := bytes.Cut([]byte(screen.String()), []byte("DONE")); !bytes.Contains(line, []byte(c[2]+"\r")) {
				t.Errorf("%s %s: %q", c[0], c[1], line)
			}
		}
	})
}
