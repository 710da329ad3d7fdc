package minion

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/saltwire/saltwire/config"
	"github.com/saltwire/saltwire/internal/guest"
	"github.com/saltwire/saltwire/internal/private"
)

// A Module adds something to a minion. Pass it to [LoadConfig], or add it to [Config].Modules.
// Unless it says otherwise, one value serves one minion.
//
// A module that adds functions also has the method of [Attacher].
// One with the method Close has that called when the minion has ended, or if [New] fails.
type Module interface {
	// Configure is called once, before the minion exists. It claims its options, and may add
	// middleware, hooks and grains. The options are empty unless the module was passed to LoadConfig.
	// A claim also holds for an entry of that name in the pillar, which is then not reported as unsupported.
	Configure(options *config.Section, cfg *Config) error
	// Run works beside the minion until ctx ends, and may return nil sooner. It starts before a master is
	// connected; see [Minion.Ready]. An error ends the minion, whose Run returns it. After a panic Run is called again.
	Run(ctx context.Context, m *Minion) error
}

// An Attacher is a [Module] that has work to do between [New] and the first job, such as a call of [Handle].
type Attacher interface {
	Attach(m *Minion) error
}

// configured is a module whose Configure has been called, with the options that were claimed by then.
type configured struct {
	Module
	claimed []string
}

// configure lets the modules that have not yet done so change the configuration. They may add others.
func (cfg *Config) configure(options *config.Section) error {
	if len(cfg.Modules) == 0 {
		return nil
	}
	cfg.Modules, cfg.Middleware, cfg.Grains = slices.Clone(cfg.Modules), slices.Clip(cfg.Middleware), maps.Clone(cfg.Grains)
	cfg.GrainSources.Host = slices.Clip(cfg.GrainSources.Host)
	options.Claim() // which gives an empty section its inside
	var errs []error
	for i := 0; i < len(cfg.Modules); i++ {
		module := cfg.Modules[i]
		if _, done := module.(configured); !done {
			errs = append(errs, guest.InModule(cfg.Logger, module, func() error { return module.Configure(options, cfg) }))
			cfg.Modules[i] = configured{module, private.Open(options).Claimed()}
		}
	}
	return errors.Join(errs...)
}

// modules returns them as they were given, and all that they have claimed.
func (cfg *Config) modules() (modules []Module, claimed []string) {
	for _, module := range cfg.Modules {
		if done, ok := module.(configured); ok {
			modules, claimed = append(modules, done.Module), append(claimed, done.claimed...)
		}
	}
	return modules, claimed
}

// closeModules closes the last first. It does not wait long for one that is stuck.
func closeModules(cfg *Config) error {
	modules, _ := cfg.modules()
	var errs []error
	for _, module := range slices.Backward(modules) {
		closer, ok := module.(io.Closer)
		if !ok {
			continue
		}
		var err error
		if new(guest.Crew).Go(func() { err = guest.InModule(cfg.Logger, module, closer.Close) }).Within(leaveAfter) {
			errs = append(errs, err)
		} else {
			errs = append(errs, fmt.Errorf("module %T: Close has not returned within %v", module, leaveAfter))
		}
	}
	return errors.Join(errs...)
}
