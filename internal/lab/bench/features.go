//go:build linux

package main

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/saltwire/saltwire/channel"
	"github.com/saltwire/saltwire/channel/message"
	"github.com/saltwire/saltwire/client"
	"github.com/saltwire/saltwire/crypt"
	"github.com/saltwire/saltwire/internal/lab/saltlab"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/job/target"
	"github.com/saltwire/saltwire/payload"
)

// measureFeatures times everyday work on a whole fleet through the commands, HTTP and the library. Each answer must name every minion.
func measureFeatures(l *lab, size int) {
	m := l.newMaster(gatewayOptions())
	m.Configure(saltlab.Options{"timeout": 120})
	api, address := m.NewAPI(nil)
	api.Program = l.program("api")
	f := l.newFleet(m, size, crypt.Suite{})
	m.Start()
	api.Start()
	f.follow(size)
	c, call := l.connect(m), l.logIn(address)
	l.each(size, 8, func(ctx context.Context, i int) error {
		_, err := channel.Ask(ctx, f.minions[i], message.MineSend{Data: new(payload.Builder).Raw("facts", grains(i)).Build()})
		return err
	})
	run, err := c.Start(l.ctx, job.Request{Target: target.Glob("*"), Fun: "grains.items", Timeout: 5 * time.Minute})
	l.check(err)
	_, err = client.Collect[payload.Raw](l.ctx, run)
	l.check(err)

	timeAll := func(name string, ask func() string) {
		var answers []string // checked after the timing, which is not to hold the check
		cost := l.measure(m.Node, 1, func() { answers = append(answers, ask()) })
		for _, answer := range answers {
			if silent := unanswered(answer, size); silent != "" {
				l.t.Fatalf("%s lacks %s: %.300s", name, silent, answer)
			}
		}
		l.report(work{fmt.Sprintf("%s, %d minions", name, size), wall, 0}, ms(cost.wall))
	}
	command := func(name string, args ...string) func() string {
		program := l.command(name)
		return func() string { return saltlab.Exec(l.t, "", program, append([]string{"-c", m.Dir}, args...)...).Stdout }
	}
	text := func(value payload.Raw, err error) string {
		l.check(err)
		return string(value)
	}
	timeAll("Command: grains.items", command("salt", "*", "grains.items"))
	timeAll("Command: 20 KiB of states each", command("salt", "--out=highstate", "*", "blob.of", "20480"))
	timeAll("Command: list keys with fingerprints", command("salt-key", "-F"))
	timeAll("Command: look up a job", command("salt-run", "jobs.lookup_jid", run.JID))
	timeAll("HTTP: grains.items", func() string { return text(call(l.ctx, http.MethodPost, "/", "client=local&tgt=*&fun=grains.items")) })
	timeAll("HTTP: look up a job", func() string { return text(call(l.ctx, http.MethodGet, "/jobs/"+run.JID, "")) })
	timeAll("Library: manage.up", func() string {
		r, err := c.Runner(l.ctx, job.Command{Fun: "manage.up"})
		return text(r.Value, err)
	})
	timeAll("Library: read the mine", func() string {
		return text(channel.Ask(l.ctx, f.minions[0], message.MineGet{Target: message.TargetOf(target.Glob("*")), Names: payload.Text("facts")}))
	})
}

// unanswered names a minion of a fleet of that size whose answer is missing, or gives "".
func unanswered(answer string, size int) string {
	if strings.Contains(answer, "did not return") {
		return "a minion that did not return"
	}
	named := map[string]bool{}
	for _, after := range strings.Split(answer, "minion")[1:] {
		named["minion"+after[:min(5, len(after))]] = true
	}
	for i := range size {
		if !named[minionID(i)] {
			return minionID(i)
		}
	}
	return ""
}
