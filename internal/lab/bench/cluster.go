//go:build linux

package main

import (
	"fmt"
	"time"

	"github.com/saltwire/saltwire/crypt"
	"github.com/saltwire/saltwire/internal/lab/saltlab"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/job/target"
)

// measureCluster runs n members on three NATS servers, and counts the CPU of each side.
func measureCluster(l *lab, n int) {
	const size = 300
	servers, urls := saltlab.StartNATS(l.t, 3, "")
	members := saltlab.NewMembers(l.t, n, saltlab.Options{"saltwire": saltlab.Options{"nats": saltlab.Options{"url": urls, "import_keys": true}}})
	f := l.newFleet(members[0], size, crypt.Suite{}, members[1:]...)
	var masters []*saltlab.Node
	for _, m := range members {
		m.Program, masters = l.program("master"), append(masters, m.Node)
		m.Start()
	}
	total := func(nodes []*saltlab.Node) (sum time.Duration) {
		for _, node := range nodes {
			sum += node.Usage().CPU
		}
		return sum
	}
	measure := func(what string, ops int, round func()) {
		round()
		round() // this one waits, once, for a minion that has not signed in
		mastersBefore, serversBefore, done := total(masters), total(servers), 0
		for start := time.Now(); time.Since(start) < 4*time.Second; done += ops {
			round()
		}
		l.report(work{fmt.Sprintf("Cluster of %d: %s, all members", n, what), cpu, 0}, ms(total(masters)-mastersBefore)/float64(done))
		l.report(work{fmt.Sprintf("Cluster of %d: %s, all NATS servers", n, what), cpu, 0}, ms(total(servers)-serversBefore)/float64(done))
	}
	c := l.connect(members[0])
	measure("publish", 1, func() {
		_, err := c.Publish(l.ctx, job.Request{Target: target.List(minionID(0)), Fun: "test.ping"})
		l.check(err)
	})
	f.follow(size)
	measure("1 KiB return", size, func() { f.run(c, target.Glob("*"), size, 1<<10) })
}
