package minion

import (
	"context"
	"errors"
	"path/filepath"
	"time"

	"github.com/saltwire/saltwire/internal/guest"
	"github.com/saltwire/saltwire/internal/logs"
	"github.com/saltwire/saltwire/internal/private"
	"github.com/saltwire/saltwire/internal/uplink"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/minion/internal/builtin"
	"github.com/saltwire/saltwire/minion/internal/command"
	"github.com/saltwire/saltwire/minion/internal/files"
	"github.com/saltwire/saltwire/minion/internal/function"
	"github.com/saltwire/saltwire/minion/internal/grains"
	"github.com/saltwire/saltwire/minion/internal/jobs"
	"github.com/saltwire/saltwire/minion/internal/masters"
	"github.com/saltwire/saltwire/minion/internal/mine"
	"github.com/saltwire/saltwire/minion/internal/outbox"
	"github.com/saltwire/saltwire/minion/internal/pillar"
	"github.com/saltwire/saltwire/minion/internal/values"
	"github.com/saltwire/saltwire/payload"
	"github.com/saltwire/saltwire/retry"
)

// errGuest is wrapped by the error for users' code that does not answer.
var errGuest = retry.Mark(errors.New("no answer"), retry.Wait)

// assemble makes the minion's parts, and gives each those that it needs.
func (m *Minion) assemble() error {
	cfg, host := m.cfg, &m.host
	if min(cfg.Jobs.Max, cfg.Jobs.QueueBytes, cfg.Jobs.HeldBytes, cfg.Jobs.Remember) < 0 {
		return errors.New("a limit in Config.Jobs is negative")
	}
	m.run.Context, host.Log, host.Unavailable = context.Background(), logs.Limited(cfg.Logger), errGuest
	host.Life, m.stop = context.WithCancelCause(&m.run)
	// What the links call is still needed for the last returns.
	sending := &guest.Host{Log: host.Log, Unavailable: errGuest}
	sending.Life, m.hangUp = context.WithCancelCause(&m.run)
	m.onLink, m.onJob = guest.Hook{Host: host, Width: 1}, guest.Hook{Host: host, Width: 1}
	m.onReturn, m.onRetry = guest.Hook{Host: host, Width: guest.Many}, guest.Hook{Host: host, Width: guest.Many}
	cfg.Transport.Dial, cfg.Retry = sending.Dialer(cfg.Transport.Dial, 256*len(cfg.Masters)), sending.Policy(cfg.Retry, &m.onRetry)

	p := &builtin.Parts{ID: cfg.ID, Host: host, Nodegroups: cfg.file.nodegroups, Options: cfg.file.options}
	m.parts, m.partsDoor = p, private.Hide(p)
	p.Grains = &grains.Store{
		ID: cfg.ID, Masters: cfg.Masters, NoCore: cfg.GrainSources.NoCore, File: cfg.GrainSources.File, Supply: cfg.GrainSources.Func, More: cfg.GrainSources.Host,
		Fixed: cfg.Grains, Lane: host.Lane("a source of grains", 8, time.Minute),
	}
	if err := p.Grains.Read(context.Background()); err != nil {
		return err
	}
	links, err := cfg.link().Open(uplink.Role{
		Pin: "minion_master.pub", AutosignGrains: values.Pick(p.Grains.All(), cfg.Security.AutosignGrains), Now: sending.Clock(cfg.Security.Now), Logger: cfg.Logger,
	})
	if err != nil {
		return err
	}
	p.Masters = masters.New(links, cfg.Failover)
	_, claimed := cfg.modules()
	cfg.file.pillar.Excused = append(claimed, cfg.file.pillar.Excused...)
	p.Pillars = pillar.New(pillar.Config{
		ID: cfg.ID, SaltEnv: cfg.SaltEnv, PillarEnv: cfg.PillarEnv, CacheDir: cfg.CacheDir, Options: cfg.file.pillar,
		Masters: p.Masters, Grains: p.Grains, Retry: cfg.Retry, Host: host,
	})
	p.Grains.Report = p.Pillars.Report
	p.Functions = &function.Registry{HostAccess: cfg.HostAccess, Disabled: cfg.Disabled, Fallback: inward(cfg.Fallback), Permit: p.Pillars.CheckBlackout, Log: host.Log}
	p.Functions.Handler = inward(wrap(outward(p.Functions.Dispatch), cfg.Middleware))
	p.Jobs = &jobs.Table{Max: cfg.Jobs.Max, QueueBytes: cfg.Jobs.QueueBytes, Remember: cfg.Jobs.Remember, Host: host}
	p.Outbox = &outbox.Outbox{Limit: cfg.Jobs.HeldBytes, Masters: p.Masters, Host: host, Sending: sending.Life, OnReturn: m.returned}
	if cfg.CacheDir != "" && !cfg.Jobs.MemoryOnly {
		jids, err := p.Outbox.Open(filepath.Join(cfg.CacheDir, "saltwire", "outbox", cfg.ID))
		if err != nil {
			return err
		}
		p.Jobs.Restore(jids)
	}
	p.Files = &files.Client{Masters: p.Masters, SaltEnv: cfg.SaltEnv, CacheDir: cfg.CacheDir}
	p.Mine = &mine.Mine{ID: cfg.ID, Configured: cfg.Mine.Functions, Masters: p.Masters, Pillars: p.Pillars, Functions: p.Functions, Host: host}
	p.Commands = &command.Runner{Pillars: p.Pillars, AlwaysShell: cfg.file.alwaysShell}
	p.AddFunctions()
	return nil
}

func (m *Minion) returned(j *outbox.Job, load payload.Raw, err error) {
	if f := m.cfg.Hooks.OnReturn; f != nil {
		r, _ := job.ParseReturn(load)
		m.onReturn.PostAfter(m.parts.Outbox.Sending, j.Told, "Hooks.OnReturn", len(load), func(ctx context.Context) { f(ctx, r, err) })
	}
}
