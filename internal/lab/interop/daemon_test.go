//go:build salt

package interop

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/saltwire/saltwire/client"
	"github.com/saltwire/saltwire/client/saltapi"
	ct "github.com/saltwire/saltwire/internal/lab/clienttest"
	"github.com/saltwire/saltwire/internal/lab/saltlab"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/job/target"
)

// page returns a status and a body, or 0.
func page(t *testing.T, addr, path string) (int, string) {
	response, err := http.DefaultClient.Do(ct.Must(http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+addr+path, nil)))
	if err != nil {
		return 0, ""
	}
	defer response.Body.Close()
	return response.StatusCode, string(ct.Must(io.ReadAll(response.Body)))
}

func awaitPage(t *testing.T, addr, path string, status int, text string) {
	t.Helper()
	saltlab.Await(t, path+" has "+text, func() bool {
		got, body := page(t, addr, path)
		return got == status && strings.Contains(body, text)
	})
}

// operated is a daemon of ours with a health address.
type operated struct {
	*saltlab.Node
	health  string
	reloads int
}

func (o *operated) reload(t *testing.T) {
	t.Helper()
	o.reloads++
	o.Signal(syscall.SIGHUP)
	awaitPage(t, o.health, "/metrics", 200, "_reloads_total "+strconv.Itoa(o.reloads)+"\n# TYPE")
}

func operate(t *testing.T, options, rest saltlab.Options) (lab *saltlab.Master, master, api *operated, url string) {
	lab = newAPILab(t, saltlab.Latest)
	master, api = &operated{Node: lab.Node, health: saltlab.Addr(saltlab.FreePort(t))}, &operated{health: saltlab.Addr(saltlab.FreePort(t))}
	lab.Configure(options)
	lab.Configure(saltlab.Options{"log_level": "info", "saltwire": saltlab.Options{"health_addr": master.health, "api_health_addr": api.health}})
	api.Node, url = lab.NewAPI(rest)
	lab.Program, api.Program = saltlab.Build(t, examplesPath+"master"), saltlab.Build(t, examplesPath+"api")
	return lab, master, api, url
}

func TestReloadsLoseNothingAndEndRights(t *testing.T) {
	t.Parallel()
	lab, master, api, url := operate(t, nil, nil)
	api.Start()
	awaitPage(t, api.health, "/healthz", 200, "ok")
	awaitPage(t, api.health, "/readyz", 503, "not ready")
	master.Start()
	awaitPage(t, api.health, "/readyz", 200, "ok")
	awaitPage(t, master.health, "/readyz", 200, "ok")
	joinFleet(t, new(ct.Fleet), lab, ct.Live()...)
	lab.AwaitMinions(ct.Live()...)
	both := func() { master.reload(t); api.reload(t) }

	alice := ct.Must(client.New(openRemote(t, url, 0), client.Config{Timeout: saltlab.Patience}))
	var load sync.WaitGroup
	var done atomic.Bool
	var calls atomic.Int64
	for range 4 {
		load.Go(func() {
			for ; !done.Load() && calls.Load() < 100_000; calls.Add(1) {
				if got, err := client.Call[bool](t.Context(), alice, job.Request{Target: target.Glob("web*"), Fun: "test.ping"}); err != nil || len(got) != 4 {
					t.Errorf("during the reloads: %v, %v", got, err)
					return
				}
			}
		})
	}
	for i := 0; (i < 20 || calls.Load() < 200) && !t.Failed(); i++ {
		lab.Configure(saltlab.Options{"nodegroups": saltlab.Options{"group": "L@web" + strconv.Itoa(1+i%4)}})
		both()
		got, err := client.Call[bool](t.Context(), alice, job.Request{Target: target.Target{Type: target.TypeNodegroup, Expr: "group"}, Fun: "test.ping"})
		if len(got) != 1 || !got["web"+strconv.Itoa(1+i%4)] {
			t.Errorf("the nodegroup after reload %d: %v, %v", i, got, err)
		}
	}
	done.Store(true)
	load.Wait()
	if _, metrics := page(t, master.health, "/metrics"); !strings.Contains(metrics, "saltwire_master_subscribers 4\n") || !strings.Contains(metrics, "saltwire_master_failed_reloads_total 0\n") {
		t.Errorf("metrics:\n%s", metrics)
	}

	roots := saltlab.TempDir(t)
	saltlab.WriteFiles(t, roots, map[string]string{"moved.sls": "", "top.sls": "base: {'*': [data]}", "data.sls": "moved: 1"})
	lab.Configure(saltlab.Options{"file_roots": saltlab.Options{"base": []string{roots}}, "pillar_roots": saltlab.Options{"base": []string{roots}}, "keep_jobs_seconds": 99})
	both()
	master.AwaitLog(`need a restart" options=keep_jobs_seconds`)
	if files, pillar := lab.Run("salt-run", "fileserver.file_list"), ct.Must(alice.Runner(t.Context(), job.Command{Fun: "fileserver.file_list"})); !strings.Contains(files, "moved.sls") || !strings.Contains(pillar.Value.String(), "moved.sls") {
		t.Errorf("files after the reload: %s, %s", files, pillar.Value)
	}
	python := lab.NewMinion(saltlab.Latest, "real", nil)
	if got := python.Run("salt-call", "pillar.get", "moved", "--out=txt"); !strings.Contains(got, "local: 1") {
		t.Errorf("the pillar after the reload: %s", got)
	}

	session := ct.Caller{Client: http.DefaultClient, URL: url}.Login(t, "alice")
	ctx, cancel := context.WithTimeout(t.Context(), saltlab.Patience)
	defer cancel()
	stream := session.Open(ctx, t, "GET /events", "")
	defer stream.Body.Close()
	echo := func() int {
		return session.Do(t, "POST /", `{"client": "local", "tgt": "web1", "fun": "test.echo", "arg": ["x"]}`).Status
	}
	lab.Configure(saltlab.Options{"external_auth": saltlab.Options{"sharedsecret": saltlab.Options{"alice": []string{"test.ping"}}}, "publisher_acl": "no map"})
	both()
	if master.AwaitLog("the old settings stay"); !strings.Contains(master.Log(), "publisher_acl") || echo() != 200 {
		t.Errorf("after a bad file the call gives %d", echo())
	}
	lab.Configure(saltlab.Options{"publisher_acl": nil})
	if both(); echo() == 200 {
		t.Error("a right has outlived the reload")
	}
	if _, err := io.Copy(io.Discard, stream.Body); ctx.Err() != nil {
		t.Errorf("the stream has outlived its right: %v", err)
	}

	master.Stop()
	awaitPage(t, api.health, "/readyz", 503, "not ready")
}

func TestAReloadRenewsCertificates(t *testing.T) {
	t.Parallel()
	ssl := saltlab.MutualTLS(t)
	delete(ssl, "cert_reqs")
	lab, master, api, url := operate(t, saltlab.Options{"transport": "tcp", "ssl": ssl}, saltlab.Options{"disable_ssl": false, "ssl_crt": ssl["certfile"], "ssl_key": ssl["keyfile"]})
	master.Start()
	api.Start()
	shown := func(addr string) []byte {
		conn := ct.Must((&tls.Dialer{Config: &tls.Config{InsecureSkipVerify: true}}).DialContext(t.Context(), "tcp", addr)) //nolint:gosec // the certificate is only looked at
		defer conn.Close()
		return conn.(*tls.Conn).ConnectionState().PeerCertificates[0].Raw
	}
	for range 2 {
		renewed := saltlab.MutualTLS(t)
		for _, file := range []string{"certfile", "keyfile"} {
			ct.Check(t, os.Rename(renewed[file].(string), ssl[file].(string)))
		}
		want := ct.Must(tls.LoadX509KeyPair(ssl["certfile"].(string), ssl["keyfile"].(string))).Certificate[0]
		master.reload(t)
		api.reload(t)
		for _, addr := range []string{saltlab.Addr(lab.RetPort), saltlab.Addr(lab.PublishPort), strings.TrimPrefix(url, "http://")} {
			if !bytes.Equal(shown(addr), want) {
				t.Errorf("%s shows the old certificate", addr)
			}
		}
	}
}

// It is not parallel, because it sets the environment.
func TestDaemonsServeTheirSupervisor(t *testing.T) {
	upper := saltlab.NewMaster(t, saltlab.Latest, saltlab.Options{"order_masters": true})
	lab := saltlab.NewMaster(t, saltlab.Latest, nil)
	upper.Program = saltlab.Build(t, examplesPath+"master")
	upper.Configure(saltlab.Options{"saltwire": saltlab.Options{"syndics": []string{"east"}}})
	api, _ := lab.NewAPI(nil)
	lab.Configure(saltlab.Options{"netapi_enable_clients": saltapi.Clients()})
	syndic := lab.NewSyndic("east", upper, nil)
	upper.Start()
	for _, d := range []struct {
		role, prefix, logFile string
		node, file            *saltlab.Node
	}{
		{"master", "", "log_file", lab.Node, lab.Node}, {"api", "api_", "api_logfile", api, lab.Node}, {"syndic", "syndic_", "syndic_log_file", syndic, lab.Node},
		{"minion", "", "log_file", lab.NewMinion(saltlab.Latest, "web1", saltlab.Options{"log_level": "warning"}), nil},
	} {
		if d.file == nil {
			d.file = d.node
		}
		log, pid, socket := filepath.Join(d.file.Dir, "log", d.role), filepath.Join(d.file.Dir, d.role+".pid"), filepath.Join(lab.Dir, d.role+".notify")
		o := &operated{Node: d.node, health: saltlab.Addr(saltlab.FreePort(t))}
		d.file.Configure(saltlab.Options{d.logFile: log, d.prefix + "pidfile": pid, "log_level_logfile": "info", "saltwire": saltlab.Options{d.prefix + "health_addr": o.health}})
		systemd := ct.Must(net.ListenUnixgram("unixgram", &net.UnixAddr{Name: socket}))
		ct.Check(t, systemd.SetDeadline(time.Now().Add(saltlab.Patience)))
		t.Setenv("NOTIFY_SOCKET", socket)
		t.Setenv("WATCHDOG_USEC", "300000")
		o.Program = saltlab.Build(t, examplesPath+d.role)
		o.Launch()
		for buffer, seen := make([]byte, 99), ""; !strings.Contains(seen, "READY=1WATCHDOG=1"); {
			seen += string(buffer[:ct.Must(systemd.Read(buffer))])
		}
		ct.Check(t, systemd.Close())
		awaitPage(t, o.health, "/metrics", 200, "saltwire_"+d.role+"_ready 1\n")

		first := string(ct.Must(os.ReadFile(pid)))
		if second := saltlab.Exec(t, "", o.Program, "-c", o.Dir); second.Code != 1 || !strings.Contains(second.Stderr, "another "+d.role) || first != string(ct.Must(os.ReadFile(pid))) {
			t.Errorf("a second %s: %+v", d.role, second)
		}
		ct.Check(t, os.Rename(log, log+".1"))
		ct.Check(t, syscall.Kill(ct.Must(strconv.Atoi(strings.TrimSpace(first))), syscall.SIGHUP))
		saltlab.Await(t, "the log is opened again", func() bool { text, _ := os.ReadFile(log); return bytes.Contains(text, []byte("reloaded")) })
		if strings.Contains(o.Log(), "level=INFO") {
			t.Errorf("the %s's log_level is warning, and it has printed:\n%s", d.role, o.Log())
		}
		defer func() {
			if code := o.Stop(); code != 0 {
				t.Errorf("the %s exits with %d", d.role, code)
			} else if _, err := os.Stat(pid); !errors.Is(err, os.ErrNotExist) {
				t.Errorf("the %s's pid file: %v", d.role, err)
			}
		}()
	}
}

func TestTheExporterSaysWhetherItsBusIsUp(t *testing.T) {
	t.Parallel()
	lab, port := saltlab.NewMaster(t, saltlab.Latest, nil), saltlab.FreePort(t)
	lab.Program = saltlab.Build(t, examplesPath+"master")
	exporter := exec.CommandContext(t.Context(), saltlab.Build(t, examplesPath+"exporter"), "-c", lab.Dir, "-listen", saltlab.Addr(port))
	ct.Check(t, exporter.Start())
	for range 2 {
		awaitPage(t, saltlab.Addr(port), "/metrics", 200, "salt_bus_up 0")
		lab.Start()
		awaitPage(t, saltlab.Addr(port), "/metrics", 200, "salt_bus_up 1")
		lab.Stop()
	}
	ct.Check(t, errors.Join(exporter.Process.Signal(syscall.SIGTERM), exporter.Wait()))
}
