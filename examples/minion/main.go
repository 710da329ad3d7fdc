// Minion stands in for salt-minion. It reads Salt's configuration and uses Salt's keys.
//
//	minion -c /etc/salt
//
// It has the built-in functions, those of the host, states, schedules, beacons and an event bus. With
// saltwire: {salt_call: true} in its configuration it hands all else, such as a run with pkg.installed, to Salt's salt-call.
package main

import (
	"context"
	"runtime"
	"runtime/debug"
	"time"

	"github.com/saltwire/saltwire/daemon"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/minion"
	"github.com/saltwire/saltwire/minion/beacon"
	"github.com/saltwire/saltwire/minion/bus"
	"github.com/saltwire/saltwire/minion/host"
	"github.com/saltwire/saltwire/minion/masterless"
	"github.com/saltwire/saltwire/minion/schedule"
	"github.com/saltwire/saltwire/minion/state"
)

func main() {
	// A minion mostly waits, so it trades speed for memory.
	debug.SetGCPercent(10)
	runtime.GOMAXPROCS(1)
	daemon.Main(daemon.Minion, run)
}

func run(ctx context.Context, p *daemon.Process) error {
	cfg, err := minion.LoadConfig(p.Dir, p.Logger, host.Module(), state.Module(), schedule.Module(), beacon.Module(), bus.Module(), masterless.Module())
	if err != nil {
		return err
	}
	cfg.HostAccess = true
	idle := time.AfterFunc(time.Second, debug.FreeOSMemory)
	cfg.Hooks.OnReturn = func(context.Context, job.Return, error) { idle.Reset(200 * time.Millisecond) }
	m, err := minion.New(cfg)
	if err != nil {
		return err
	}
	p.Logger.Info("the minion's key", "fingerprint", m.PublicKey().Fingerprint(0))
	service := daemon.Service{Stats: func() any { return m.Stats() }}
	if !masterless.Is(m) {
		service.Ready = daemon.Connected(func() int { return m.Stats().Connected })
	}
	p.Started(service)
	return m.Run(ctx)
}
