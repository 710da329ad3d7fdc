package minion

import (
	"cmp"
	"errors"
	"log/slog"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/saltwire/saltwire/config"
	"github.com/saltwire/saltwire/internal/private"
	"github.com/saltwire/saltwire/internal/saltconfig"
	"github.com/saltwire/saltwire/internal/uplink"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/minion/internal/builtin"
	"github.com/saltwire/saltwire/minion/internal/pillar"
	"github.com/saltwire/saltwire/payload"
)

// LoadConfig reads the file "minion" in Salt's configuration folder, with the files
// that it includes. Its error names every option that has a bad value, or that would
// change results or security and that neither the minion nor one of the modules honours.
//
// As in Salt, the master defaults to the host "salt", and an id that comes from the
// host's name is saved in minion_id. The logger may be nil.
func LoadConfig(dir string, logger *slog.Logger, modules ...Module) (Config, error) {
	options, err := config.LoadMinion(dir)
	if err != nil {
		return Config{}, err
	}
	c := private.Open(options)
	uplink.CheckUser(c)
	cfg := Config{
		Masters: uplink.LoadMasters(c, "master", "salt"), Failover: strings.EqualFold(c.String("master_type", ""), "failover"),
		CacheDir: c.CacheDir(), Security: Security{AutosignGrains: c.Strings("autosign_grains")}, Modules: modules,
		GrainSources: GrainSources{File: filepath.Join(filepath.Dir(c.File()), "grains")},
		SaltEnv:      c.String("saltenv", c.String("environment", "")), PillarEnv: c.String("pillarenv", ""),
		Mine: Mine{Interval: c.Duration("mine_interval", time.Minute, time.Hour)},
		Announce: Announce{
			Grains: c.Strings("start_event_grains"), Legacy: c.Bool("enable_legacy_startup_events", true),
			Ping: c.Duration("ping_interval", time.Minute, 0),
		},
		Fallback: loadSaltCall(c), Logger: logger,
		file: fileOptions{pillar: pillar.LoadOptions(c), nodegroups: c.Nodegroups(), alwaysShell: !c.Bool("cmd_safe", true)},
		Jobs: Jobs{Max: max(0, c.Int("process_count_max", 0)), Ordered: c.Bool("multifunc_ordered", false)},
	}
	if c.Bool("master_failback", false) {
		cfg.Failback = cmp.Or(c.Seconds("master_failback_interval", 0), time.Minute)
	}
	if !c.Bool("mine_enabled", true) {
		cfg.Mine.Interval = -1
	}
	if n := c.Int("minion_jid_queue_hwm", 0); n > defaultRemember {
		cfg.Jobs.Remember = n
	}
	cfg.link().Load(c)
	cfg.Disabled, cfg.Startup, cfg.file.options = loadDisabled(c), loadStartup(c, cfg.Fallback != nil), builtin.LoadOptions(c)
	cfg.file.pillar.Excused = c.Saltwire().Strings("ignore")
	for name, into := range map[string]any{"grains": &cfg.Grains, "mine_functions": &cfg.Mine.Functions} {
		if c.Raw(name).Truthy() {
			options.Decode(name, into)
		}
	}
	err = cfg.configure(options)
	c.Refuse(saltconfig.Minion)
	if err := errors.Join(c.Err(), err); err != nil {
		return Config{}, err
	}
	return cfg, c.SaveID()
}

// loadDisabled also takes the names of Salt's files for their modules.
func loadDisabled(c *saltconfig.Config) []string {
	names := c.Strings("disable_modules")
	for i, name := range names {
		names[i] = cmp.Or(map[string]string{"cmdmod": "cmd", "sysmod": "sys", "systemd_service": "service"}[name], name)
	}
	return names
}

// loadStartup refuses the option unless something runs states: salt-call, or a module that claims it.
func loadStartup(c *saltconfig.Config, hasSalt bool) job.Call {
	const option = "startup_states"
	names, top := c.Raw("sls_list"), c.String("top_file", "")
	if !c.Raw(option).Truthy() || c.Ignored(option) {
		return job.Call{}
	} else if !hasSalt {
		c.Unsupported(option, "nothing here runs states; set saltwire: {salt_call: true}")
	}
	switch kind, _ := c.Raw(option).Text(); {
	case kind == "sls" && names.IsNil():
		return job.Call{Fun: "state.sls", Args: payload.List(payload.List())}
	case kind == "sls":
		return job.Call{Fun: "state.sls", Args: payload.List(names)}
	case kind == "top":
		return job.Call{Fun: "state.top", Args: payload.Texts([]string{top})}
	}
	return job.Call{Fun: "state.highstate", Args: payload.List()}
}

// loadSaltCall reads saltwire: {salt_call}, which is true or a path.
func loadSaltCall(c *saltconfig.Config) Handler {
	own := c.Saltwire()
	if !own.Raw("salt_call").Truthy() {
		return nil
	}
	program, _ := own.Raw("salt_call").Text()
	program, err := exec.LookPath(cmp.Or(program, "salt-call"))
	if err != nil {
		own.Errorf("salt_call", "%w", err)
	}
	return SaltCall(program, filepath.Dir(c.File()))
}
