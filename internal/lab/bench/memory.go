//go:build linux

package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os/exec"
	"strconv"
	"strings"
	"time"

	"github.com/saltwire/saltwire/channel"
	"github.com/saltwire/saltwire/channel/message"
	"github.com/saltwire/saltwire/crypt"
	"github.com/saltwire/saltwire/internal/lab/saltlab"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/job/target"
	"github.com/saltwire/saltwire/payload"
	"github.com/saltwire/saltwire/retry"
)

// These suites find the most memory that our starters take, with no option set, under loads that are far larger than it.

func (l *lab) reportPeak(who, load string, bytes int64) {
	l.report(work{fmt.Sprintf("%s peak: %s", who, load), mib, 0}, float64(bytes)/(1<<20))
}

// peakMine has 1,000 minions fill the mine, and all ask for all of it at once.
func peakMine(l *lab, entry int) {
	m := l.newMaster(saltlab.Options{"max_event_size": nil})
	f := l.newFleet(m, fleetSize, crypt.Suite{})
	m.Start()
	value := payload.Text(strings.Repeat("x", entry))
	l.each(fleetSize, 16, func(ctx context.Context, i int) error {
		_, err := channel.Ask(ctx, f.minions[i], message.MineSend{Data: new(payload.Builder).Raw("fact", value).Build()})
		return err
	})
	l.each(fleetSize, fleetSize, func(ctx context.Context, i int) error {
		return retry.DoIdempotent(ctx, retry.Policy{}, func(ctx context.Context) error {
			all, err := channel.Ask(ctx, f.minions[i], message.MineGet{Target: message.TargetOf(target.Glob("*")), Names: payload.Text("fact")})
			if err == nil && (all.Len() != fleetSize || all.Get(minionID(i)).Len() != entry) {
				return retry.Mark(fmt.Errorf("the mine gave %d entries", all.Len()), retry.Permanent)
			}
			return err
		})
	})
	l.reportPeak("Master's", fmt.Sprintf("1,000 minions each read 1,000 entries of %d KiB from the mine", entry>>10), m.Usage().Peak)
}

type counter int64

func (c *counter) Write(p []byte) (int, error) { *c += counter(len(p)); return len(p), nil }

// peakReturns has n minions return 5 MiB each to the starter that stands in for the salt command.
func peakReturns(l *lab, n int) {
	const size = 5 << 20
	m := l.newMaster(saltlab.Options{"max_event_size": nil})
	f := l.newFleet(m, n, crypt.Suite{})
	m.Start()
	f.follow(n)
	var printed counter
	command := exec.CommandContext(l.ctx, l.program("client"), "-c", m.Dir, "-t", "600", "--out=json", "*", "blob.of", strconv.Itoa(size))
	command.Stdout = &printed
	l.check(command.Start())
	ended := make(chan error, 1)
	go func() { ended <- command.Wait() }()
	var peak int64
	for len(ended) == 0 { // the figure that the system keeps of an ended child counts its parent's memory too
		peak = max(peak, saltlab.PeakMemory(command.Process.Pid))
		time.Sleep(5 * time.Millisecond)
	}
	if l.check(<-ended); int(printed)/size != n {
		l.t.Fatalf("the client printed %d bytes", printed)
	}
	load := fmt.Sprintf("%d returns of 5 MiB at once", n)
	l.reportPeak("Master's", load, m.Usage().Peak)
	l.reportPeak("Client's", load, peak)
}

// peakSyndic passes jobs with 600 returns of 1 MB each through a syndic.
func peakSyndic(l *lab, jobs int) {
	const n, size = 600, 1_000_000
	upper := l.newMaster(saltlab.Options{"max_event_size": nil, "order_masters": true, "auto_accept": true, "saltwire": saltlab.Options{"syndics": []string{"syndic"}}})
	lower := l.newMaster(saltlab.Options{"max_event_size": nil})
	syndic := lower.NewSyndic("syndic", upper, nil)
	syndic.Program = l.program("syndic")
	f := l.newFleet(lower, n, crypt.Suite{})
	upper.Start()
	lower.Start()
	syndic.Start()
	f.follow(n)
	l.awaitPing(l.connect(upper), minionID(0))
	backend := l.backend(upper)
	var jids []string
	for range jobs {
		receipt, err := backend.Publish(l.ctx, job.Request{Target: target.Glob("minion*"), Fun: "blob.of", Args: []any{size}})
		l.check(err)
		jids = append(jids, receipt.JID)
	}
	for _, jid := range jids {
		var index job.Index
		for ; len(index.Returned) < n; time.Sleep(time.Second) {
			var err error
			index, err = backend.Index(l.ctx, jid)
			l.check(cmp.Or(err, l.ctx.Err()))
		}
		for _, id := range index.Returned {
			r, err := index.Read(l.ctx, id)
			if l.check(err); r.Value.Len() != blob(size).Len() {
				l.t.Fatalf("%s returned %.200s", id, r.Value)
			}
		}
	}
	load := fmt.Sprintf("%d returns of 1 MB through a syndic", jobs*n)
	l.reportPeak("Syndic's", load, syndic.Usage().Peak)
	l.reportPeak("Upper master's", load, upper.Usage().Peak)
}

// peakGateway asks for one answer of 200 MiB.
func peakGateway(l *lab) {
	const n, size = 100, 2 << 20
	m := l.newMaster(saltlab.Options{
		"max_event_size": nil, "netapi_enable_clients": []string{"local"}, "sharedsecret": "secret",
		"external_auth": saltlab.Options{"sharedsecret": saltlab.Options{"bench": []string{".*"}}},
	})
	api, address := m.NewAPI(nil)
	api.Program = l.program("api")
	f := l.newFleet(m, n, crypt.Suite{})
	m.Start()
	api.Start()
	f.follow(n)
	form := url.Values{"eauth": {"sharedsecret"}, "username": {"bench"}, "password": {"secret"}, "client": {"local"}, "tgt": {"*"}, "fun": {"blob.of"}, "arg": {strconv.Itoa(size)}}
	request, err := http.NewRequestWithContext(l.ctx, http.MethodPost, address+"/run", strings.NewReader(form.Encode()))
	l.check(err)
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	response, err := new(http.Transport).RoundTrip(request)
	l.check(err)
	defer response.Body.Close()
	got, err := io.Copy(io.Discard, response.Body)
	if l.check(err); got/size != n {
		l.t.Fatalf("%s, with %d bytes", response.Status, got)
	}
	l.reportPeak("Gateway's", "an answer of 200 MiB", api.Usage().Peak)
}

// measureChurn publishes to 20 minions and two that are down, before and while a key is deleted every half second.
func measureChurn(l *lab) {
	const up, down, spare = 20, 2, 40
	m := l.newMaster(nil)
	f := l.newFleet(m, up+down+spare, crypt.Suite{})
	m.Start()
	f.follow(up)
	l.each(down+spare, 2, func(ctx context.Context, i int) error { _, err := f.minions[up+i].SignIn(ctx); return err })
	c, ids := l.connect(m), make([]string, up+down)
	for i := range ids {
		ids[i] = minionID(i)
	}
	median := func(between func(round int)) float64 {
		var took []time.Duration
		for round := range 5 * spare {
			between(round)
			took = append(took, timed(func() {
				_, err := c.Publish(l.ctx, job.Request{Target: target.List(ids...), Fun: "test.ping"})
				l.check(err)
			}))
			time.Sleep(100 * time.Millisecond)
		}
		return ms(quantile(took, 0.5))
	}
	l.report(work{"Median publish with two minions down", wall, 0}, median(func(int) {}))
	l.report(work{"The same while a key is deleted after every fifth", wall, 0}, median(func(round int) {
		if round%5 == 0 {
			l.check(c.DeleteKey(l.ctx, minionID(up+down+round/5)))
		}
	}))
}
