//go:build unix

package clienttest_test

import (
	"bufio"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/saltwire/saltwire/client"
	"github.com/saltwire/saltwire/client/saltapi"
	"github.com/saltwire/saltwire/crypt"
	"github.com/saltwire/saltwire/event"
	ct "github.com/saltwire/saltwire/internal/lab/clienttest"
	"github.com/saltwire/saltwire/internal/lab/saltlab"
	"github.com/saltwire/saltwire/master"
	"github.com/saltwire/saltwire/minion"
	"github.com/saltwire/saltwire/payload"
)

// stage is our master on a configuration folder, with the starters built beside it.
type stage struct {
	lab    *saltlab.Master
	master *master.Master
	bin    string
}

func (s stage) run(t *testing.T, name string, args ...string) saltlab.Result {
	return saltlab.Exec(t, "", filepath.Join(s.bin, name), args...)
}

// daemon starts a starter, and returns its output and its first log line. It must end well on SIGTERM.
func (s stage) daemon(t *testing.T, name string, args ...string) (stdout *bufio.Scanner, firstLog string) {
	cmd := exec.Command(filepath.Join(s.bin, name), append([]string{"-c", s.lab.Dir}, args...)...)
	stdout, stderr := bufio.NewScanner(ct.Must(cmd.StdoutPipe())), bufio.NewScanner(ct.Must(cmd.StderrPipe()))
	ct.Check(t, cmd.Start())
	t.Cleanup(func() {
		_ = cmd.Process.Signal(syscall.SIGTERM)
		if err := cmd.Wait(); err != nil {
			t.Errorf("%s: %v, after %s", name, err, firstLog)
		}
	})
	stderr.Scan()
	return stdout, stderr.Text()
}

func (s stage) fire(t *testing.T, tag, data string) {
	ct.Check(t, s.master.Fire(t.Context(), event.Event{Tag: tag, Data: ct.Must(payload.FromJSON([]byte(data)))}))
}

func TestStarters(t *testing.T) {
	s := stage{bin: t.TempDir(), lab: saltlab.NewMaster(t, saltlab.Latest, saltlab.Options{
		"external_auth": ct.ExternalAuth(), "sharedsecret": ct.Password, "netapi_enable_clients": saltapi.Clients(), "log_level": "info",
	})}
	names, build := []string{"client", "events", "api", "exporter", "quickstart"}, []string{"build", "-ldflags=-s -w", "-o", s.bin}
	for _, name := range names {
		build = append(build, "github.com/saltwire/saltwire/examples/"+name)
	}
	if out, err := exec.Command("go", build...).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	key := ct.Must(crypt.GenerateKey(crypt.Suite{}))
	cfg := ct.Must(master.LoadConfig(s.lab.Dir, nil))
	cfg.Key = key
	s.master = ct.Must(master.New(cfg))
	ct.Background(t, s.master.Run)
	ct.Check(t, s.master.Keys().Seed(t.Context(), "absent", key.Public()))
	new(ct.Fleet).Start(t, minion.Config{Masters: []string{s.master.Addr()}, Key: key}, "web1", "web2")

	for _, name := range names {
		version, help := s.run(t, name, "--version"), s.run(t, name, "--help")
		if version.Code+help.Code != 0 || !strings.HasPrefix(version.Stdout, "saltwire "+name) || !strings.Contains(help.Stdout+help.Stderr, "Usage") {
			t.Errorf("%s: %+v, %+v", name, version, help)
		}
	}
	if got := s.run(t, "quickstart"); got.Code != 0 || !strings.Contains(got.Stdout, "web2 returned {Host:web2 Version:1.4.2}") ||
		!strings.HasSuffix(got.Stdout, "Changes:map[port:8080]}\nweb1 applied the state shop: {Comment:Nothing to do Changes:map[]}\n") {
		t.Errorf("quickstart: %+v", got)
	}
	t.Run("client", s.checkClient)
	t.Run("events", s.checkEvents)
	t.Run("exporter", s.checkExporter)
	t.Run("api", s.checkAPI)
}

func (s stage) checkClient(t *testing.T) {
	check := func(args string, code int, stdout, stderr string) {
		t.Helper()
		got := s.run(t, "client", append([]string{"-c", s.lab.Dir}, strings.Fields(args)...)...)
		if got.Code != code || !strings.Contains(got.Stdout, stdout) || !strings.Contains(got.Stderr, stderr) || strings.Contains(got.Stdout+got.Stderr, "\x1b") {
			t.Errorf("%s: got %+v", args, got)
		}
	}
	check("web1 test.false", 0, "web1:\n    False\n", "")
	check("web1 test.echo \x1b[2J", 0, `\x1b[2J`, "")
	check("-L web1,web2 test.echo 010 --static --out=json", 0, `"web2": 10`, "")
	check("web1 test.ping,test.echo , hi", 0, "    test.echo:\n        hi\n", "")
	check("-G id:web2 test.ping --async", 0, "job ID: 2", "")
	check("-E web. --subset 1 test.ping", 0, "True", "")
	check("web* check.fail_on web2 --static", 1, "as asked", "1 failed: web2")
	check("web* check.fail_on web1 -b 1 --failhard", 1, "Not sent the job", "1 failed: web1")
	check("-L web1,nobody test.ping", 1, "No key", "1 did not return: nobody")
	check("nobody test.ping", 2, "", "no minion matches")
	check("nobody test.ping --async", 2, "", "no minion matches")
	check("-E ( test.ping", 1, "", "invalid request")
	for _, args := range []string{"web1", "-L -G a b", "a b --out=xml", "a b -b 0", "a b --async -b 1", "a b --nothing"} {
		check(args, 64, "", "client: ")
	}
	s.lab.Configure(saltlab.Options{"gather_job_timeout": 0.05})
	check("absent test.ping -t 0.05", 1, "Minion did not return", "1 did not return: absent")
	s.lab.Configure(saltlab.Options{"gather_job_timeout": nil, "ret_port": saltlab.FreePort(t)})
	check("web1 test.ping", 1, "", "cannot reach the master")
	s.lab.Configure(saltlab.Options{"ret_port": s.lab.RetPort})
}

func (s stage) checkEvents(t *testing.T) {
	lines, _ := s.daemon(t, "events", "app/*")
	s.fire(t, "other", `{}`)
	s.fire(t, "app/one", `{"password": "SECRET", "text": "\u009b"}`)
	var e event.Event
	if lines.Scan(); json.Unmarshal(lines.Bytes(), &e) != nil || e.Tag != "app/one" || !strings.Contains(lines.Text(), `{"password":"REDACTED","text":"\u009b"`) {
		t.Errorf("got %s", lines.Text())
	}
}

func (s stage) checkExporter(t *testing.T) {
	_, log := s.daemon(t, "exporter", "-listen", "127.0.0.1:0")
	_, addr, _ := strings.Cut(log, "addr=")
	s.run(t, "client", "-c", s.lab.Dir, "web*", "test.arg_clean", "password=SECRET")
	s.fire(t, "salt/job/1/ret/a", `{"jid": "1", "id": "a", "fun": "SECRET\"", "retcode": 2, "return": {"a_|-b_|-c_|-d": {"result": false, "__sls__": "nginx"}}}`)
	s.fire(t, "salt/key", `{"id": "a", "act": "reject"}`)
	s.fire(t, "salt/presence/present", `{"present": ["a", "b"]}`)
	var page string
	saltlab.Await(t, "the last metric", func() bool {
		page = ct.Caller{Client: http.DefaultClient, URL: "http://" + addr}.Do(t, "GET /metrics", "").Body
		return strings.Contains(page, "salt_minions_present 2")
	})
	for _, want := range []string{
		`salt_jobs_total{function="test.arg_clean"} 1`, `salt_returns_total{function="test.arg_clean",success="true"} 2`,
		`salt_return_duration_seconds_count{function="test.arg_clean"} 2`, `salt_returns_total{function="other",success="false"} 1`,
		`salt_states_total{result="failed",sls="nginx"} 1`, `salt_key_changes_total{action="reject"} 1`,
	} {
		if !strings.Contains(page, want) || strings.Contains(page, "SECRET") {
			t.Fatalf("want %s and no secret in\n%s", want, page)
		}
	}
}

func (s stage) checkAPI(t *testing.T) {
	donor := httptest.NewTLSServer(nil) // of a certificate for 127.0.0.1
	donor.Close()
	pair := donor.TLS.Certificates[0]
	saltlab.WriteFiles(t, s.lab.Dir, map[string]string{
		"api.crt": "\ufeff" + string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: pair.Certificate[0]})),
		"api.key": string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: ct.Must(x509.MarshalPKCS8PrivateKey(pair.PrivateKey))})),
	})
	_, url := s.lab.NewAPI(saltlab.Options{
		"disable_ssl": false, "root_prefix": "/salt", "ssl_crt": filepath.Join(s.lab.Dir, "api.crt"), "ssl_key": filepath.Join(s.lab.Dir, "api.key"),
	})
	s.daemon(t, "api")
	remote := ct.Must(saltapi.NewRemote(saltapi.RemoteConfig{
		URL: strings.Replace(url, "http", "https", 1) + "/salt", Auth: ct.User("alice"), TLS: donor.Client().Transport.(*http.Transport).TLSClientConfig,
	}))
	defer remote.Close()
	ct.Expect(t, "web1=true web2=true")(ct.Must(client.New(remote, client.Config{})).Start(t.Context(), ct.Request("web*", "test.ping")))
}
