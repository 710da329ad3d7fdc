//go:build linux

package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"path/filepath"
	"strings"
	"time"

	"github.com/saltwire/saltwire/client"
	"github.com/saltwire/saltwire/crypt"
	"github.com/saltwire/saltwire/internal/lab/saltlab"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/job/target"
	"github.com/saltwire/saltwire/payload"
)

func (l *lab) awaitPing(c *client.Client, id string) {
	saltlab.Await(l.t, "an answer from "+id, func() bool {
		run, err := c.Start(l.ctx, job.Request{Target: target.List(id), Fun: "test.ping"})
		if err != nil {
			return false
		}
		// The fleet says of every job that it still runs, so one that a syndic has missed would be awaited for ever.
		ctx, cancel := context.WithTimeout(l.ctx, 10*time.Second)
		defer cancel()
		values, _ := client.Collect[bool](ctx, run)
		return values[id]
	})
}

// measureMinion runs the subject's minion under the subject's master, and the subject's command against both.
func measureMinion(l *lab) {
	m := l.newMaster(saltlab.Options{"auto_accept": true})
	minion := m.NewMinion(l.release(), "m", saltlab.Options{"log_level": "warning"})
	minion.Program = l.program("minion")
	m.Start()
	minion.Launch()
	c, f := l.connect(m), &fleet{lab: l}
	l.awaitPing(c, "m")
	l.report(work{"A minion's CPU for one job", cpu, 50}, ms(l.measure(minion, 1, func() { f.run(c, target.List("m"), 1, 0) }).cpu))
	l.report(work{"A minion's memory after those jobs", mib, 0}, mebibytes(minion))

	command := l.command("salt")
	l.report(work{"The salt command, start to exit", wall, 30}, ms(l.measure(m.Node, 1, func() {
		if result := saltlab.Exec(l.t, "", command, "-c", m.Dir, "m", "test.ping", "--out=json"); !strings.Contains(result.Stdout, `"m": true`) {
			l.t.Fatalf("%+v", result)
		}
	}).wall))
}

func gatewayOptions() saltlab.Options {
	return saltlab.Options{
		"netapi_enable_clients": []string{"local", "runner", "wheel"}, "sharedsecret": "secret",
		"external_auth": saltlab.Options{"sharedsecret": saltlab.Options{"bench": []string{".*", "@runner", "@wheel", "@jobs"}}},
	}
}

// logIn returns a function that calls a gateway, and gives the first item of its answer's return.
func (l *lab) logIn(address string) func(ctx context.Context, method, path, form string) (payload.Raw, error) {
	web, token := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 100}}, ""
	l.t.Cleanup(web.CloseIdleConnections)
	call := func(ctx context.Context, method, path, form string) (payload.Raw, error) {
		request, err := http.NewRequestWithContext(ctx, method, address+path, strings.NewReader(form))
		if err != nil {
			return nil, err
		}
		if request.Header.Set("X-Auth-Token", token); form != "" {
			request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
		}
		response, err := web.Do(request)
		if err != nil {
			return nil, err
		}
		defer response.Body.Close()
		body, _ := io.ReadAll(response.Body)
		answer, err := payload.FromJSON(body)
		for first := range answer.Get("return").Items() {
			return first, nil
		}
		return nil, errors.Join(fmt.Errorf("%s: %.200s", response.Status, body), err)
	}
	login, err := call(l.ctx, http.MethodPost, "/login", url.Values{"eauth": {"sharedsecret"}, "username": {"bench"}, "password": {"secret"}}.Encode())
	l.check(err)
	token, _ = login.Get("token").Text()
	return call
}

// command returns the path of the subject's salt, salt-key or salt-run.
func (l *lab) command(name string) string {
	return cmp.Or(l.program(map[string]string{"salt": "client", "salt-key": "key", "salt-run": "run"}[name]), filepath.Join(saltlab.Bin(l.t, l.release()), name))
}

// measureGateway sends 60 calls at a time for one minion's grains. Our gateway stands before our master, or before Salt's.
func measureGateway(l *lab, w work, realMaster bool) {
	const parallel = 60
	m := l.newMaster(gatewayOptions())
	api, address := m.NewAPI(nil)
	if api.Program = l.program("api"); realMaster {
		m.Program = ""
	}
	f := l.newFleet(m, 10, crypt.Suite{})
	m.Start()
	api.Start()
	f.follow(10)
	call := l.logIn(address)
	took := l.measure(api, 2*parallel, func() {
		l.each(2*parallel, parallel, func(ctx context.Context, i int) error {
			// Under load Salt's gateway may fail or answer with nothing. Asking again counts against its time.
			for id, tries := minionID(i%10), 1; ; tries++ {
				got, err := call(ctx, http.MethodGet, "/minions/"+id, "")
				if got.Get(id).Len() == grains(0).Len() {
					return nil
				} else if l.subject == ours || tries == 10 {
					return errors.Join(fmt.Errorf("grains of %s: %.200s", id, got), err)
				}
			}
		})
	})
	l.report(w, 1/took.wall.Seconds())
}

func measureSyndic(l *lab, size int) {
	upper := l.newMaster(saltlab.Options{"order_masters": true, "auto_accept": true})
	upper.Configure(saltlab.Options{"saltwire": saltlab.Options{"syndics": []string{"syndic"}}})
	lower := l.newMaster(nil)
	syndic := lower.NewSyndic("syndic", upper, saltlab.Options{"log_level": "warning"})
	syndic.Program = l.program("syndic")
	f := l.newFleet(lower, size, crypt.Suite{})
	upper.Start()
	lower.Start()
	syndic.Start()
	f.follow(size)
	l.awaitPing(l.connect(upper), minionID(0))
	// A client would wait for the syndic's own key, so the returns are counted on the bus.
	backend := l.backend(upper)
	returns, err := backend.Subscribe(l.ctx, "salt/job/*/ret/*")
	l.check(err)
	took := l.measure(syndic, 1, func() {
		receipt, err := backend.Publish(l.ctx, job.Request{Target: target.Glob("minion*"), Fun: "test.ping", Timeout: saltlab.Patience})
		l.check(err)
		ctx, cancel := context.WithTimeout(l.ctx, saltlab.Patience)
		defer cancel()
		for seen := map[string]bool{}; len(seen) < size; {
			e, err := returns.Next(ctx)
			l.check(err)
			if r, _ := job.ParseReturn(e.Data); r.JID == receipt.JID && r.Value.Truthy() {
				seen[r.Minion] = true
			}
		}
	})
	l.report(work{fmt.Sprintf("test.ping to %d through a syndic", size), wall, 0}, ms(took.wall))
	l.report(work{fmt.Sprintf("The syndic's CPU for that job to %d", size), cpu, 0}, ms(took.cpu))
}
