package minion

import (
	"cmp"
	"log/slog"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/saltwire/saltwire/auth"
	"github.com/saltwire/saltwire/internal/saltconfig"
	"github.com/saltwire/saltwire/internal/saltconfig/links"
	"github.com/saltwire/saltwire/internal/uplink"
	"github.com/saltwire/saltwire/payload"
)

// LoadConfig reads the file "minion" in Salt's configuration folder, with the files
// that it includes. Its error names every option that has a bad value, or that would
// change results or security and cannot be honoured.
//
// As in Salt, the master defaults to the host "salt", and an id that comes from the
// host's name is saved in minion_id. The logger may be nil.
func LoadConfig(dir string, logger *slog.Logger) (Config, error) {
	c, err := saltconfig.Load(dir, saltconfig.Minion)
	if err != nil {
		return Config{}, err
	}
	c.Refuse(saltconfig.Minion)
	uplink.CheckUser(c)
	link := uplink.LoadClient(c)
	cfg := Config{
		ID: c.ID(), Masters: uplink.LoadMasters(c, "master", "salt"), Failover: strings.EqualFold(c.String("master_type", ""), "failover"),
		PKIDir: c.PKIDir(), CacheDir: c.CacheDir(), Suite: links.Suite(c), Trust: uplink.LoadTrust(c),
		Security: Security{
			MinVersion: c.Int("minimum_auth_version", auth.Version), AutosignGrains: c.Strings("autosign_grains"),
			SignRequests: link.SignRequests, InsecureUnsignedPublishes: link.InsecureUnsignedPublishes,
		},
		Transport: link.Transport, PublishPort: link.PublishPort, RequestTimeout: link.RequestTimeout,
		GrainSources: GrainSources{File: filepath.Join(filepath.Dir(c.File()), "grains")},
		SaltEnv:      c.String("saltenv", c.String("environment", "")), PillarEnv: c.String("pillarenv", ""),
		Mine: Mine{Interval: c.Duration("mine_interval", time.Minute, time.Hour)},
		Announce: Announce{
			Grains: c.Strings("start_event_grains"), Legacy: c.Bool("enable_legacy_startup_events", true),
			Ping: c.Duration("ping_interval", time.Minute, 0),
		},
		Fallback: loadSaltCall(c), Logger: logger, file: loadFileOptions(c),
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
	for name, into := range map[string]any{"grains": &cfg.Grains, "mine_functions": &cfg.Mine.Functions} {
		if raw := c.Raw(name); raw.Truthy() {
			if err := raw.Decode(into); err != nil {
				c.Errorf(name, "%w", err)
			}
		}
	}
	if err := c.Err(); err != nil {
		return Config{}, err
	}
	return cfg, c.SaveID()
}

func loadFileOptions(c *saltconfig.Config) fileOptions {
	var filters payload.Builder
	for _, name := range []string{blacklist, whitelist} {
		if filters.Optional(name, c.Raw(name)); !areGlobs(c.Raw(name)) {
			c.Errorf(name, "want a list of texts")
		}
	}
	return fileOptions{
		pillarEnvFromSaltEnv: c.Bool("pillarenv_from_saltenv", false), mergeLists: c.Bool("pillar_merge_lists", false),
		raiseOnMissing: c.Bool("pillar_raise_on_missing", false), alwaysShell: !c.Bool("cmd_safe", true),
		filters: filters.Build(), nodegroups: c.Nodegroups(), ignored: c.Saltwire().Strings("ignore"),
	}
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
