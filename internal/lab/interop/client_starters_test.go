//go:build salt

package interop

import (
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"

	ct "github.com/saltwire/saltwire/internal/lab/clienttest"
	"github.com/saltwire/saltwire/internal/lab/saltlab"
)

// checkStarters has examples/client drive a master, and examples/events watch it.
func checkStarters(t *testing.T, lab *saltlab.Master) {
	program, printed := saltlab.Build(t, examplesPath+"client"), new(logBook)
	events := exec.CommandContext(t.Context(), saltlab.Build(t, examplesPath+"events"), "-c", lab.Dir, "salt/job/*/ret/python")
	events.Stdout, events.Stderr = printed, printed
	ct.Check(t, events.Start())
	printed.await(t, "listening")
	ours := func(args ...string) saltlab.Result {
		return saltlab.Exec(t, "", program, append([]string{"-c", lab.Dir}, args...)...)
	}
	for _, args := range [][]string{
		{"python", "test.arg_clean", "010", "yes", "[a, [b, {c: 1.5}]]", "two\nlines", "k={z: null, a: []}"},
		{"-L", "python", "test.echo,test.retcode", "hi", ",", "3", "--out=json", "--static"},
	} {
		got, want := ours(args...), lab.For(t).Try("salt", append(args, "-t", "60")...)
		if diff := cmp.Diff(strings.TrimSpace(want.Stdout), strings.TrimSpace(got.Stdout)); diff != "" {
			t.Errorf("%q (-salt +ours):\n%s%s", args, diff, got.Stderr)
		}
	}
	for _, c := range []struct {
		args, want string
		code       int
	}{
		{"-G id:web1 test.ping", "web1:\n    True\n", 0},
		{"-b 50% web* test.false", "web4:\n    False\n", 0},
		{"python state.apply mixed", "Succeeded: 1 (changed=1)\nFailed:    1\n", 1},
		{"nobody test.ping", "", 2},
	} {
		if got := ours(strings.Fields(c.args)...); got.Code != c.code || !strings.Contains(got.Stdout, c.want) {
			t.Errorf("%s: got %+v", c.args, got)
		}
	}
	printed.await(t, `/ret/python","data":{`)
	ct.Check(t, events.Process.Signal(syscall.SIGTERM))
	ct.Check(t, events.Wait())
}

func checkPepper(t *testing.T, url string) {
	program := saltlab.Pepper(t)
	for _, c := range []struct {
		args, want string
	}{
		{"web1 test.echo hello", `"ret": "hello"`},
		{"-L web1,web2 test.arg_clean k=v", `"k": "v"`},
		{"--client local_batch --batch 50% web* test.ping", `"web4": {`},
		{"--fail-if-incomplete web2 test.echo polled", `polled`},
		{"web1 test.retcode", `"retcode": 42`},
		{"--client wheel key.finger match=web1", `"success": true`},
		{"--run-uri web3 test.ping", `"ret": true`},
	} {
		login := []string{"-u", url, "-a", "sharedsecret", "--username", "alice", "--password", ct.Password, "-c", "/dev/null"}
		if got := saltlab.Exec(t, "", program, append(login, strings.Fields(c.args)...)...); got.Code != 0 || !strings.Contains(got.Stdout, c.want) {
			t.Errorf("%s: got %+v", c.args, got)
		}
	}
}
