// Package daemon makes a role a service: flags, signals, logs, a pid file, systemd's notices, and
// health checks and metrics over HTTP. The programs master, minion, syndic and api in examples use it.
//
//	daemon.Main(daemon.Master, func(ctx context.Context, p *daemon.Process) error {
//		cfg, err := master.LoadConfig(p.Dir, p.Logger)
//		...
//		p.Started(daemon.Service{Stats: func() any { return m.Stats() }, Reload: m.Reload})
//		return m.Run(ctx)
//	})
//
// SIGTERM and an interrupt end the context. SIGHUP opens the log file again, and reloads the service.
package daemon
