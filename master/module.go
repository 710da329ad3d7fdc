package master

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/saltwire/saltwire/config"
	"github.com/saltwire/saltwire/internal/guest"
)

// A Module adds something to a master. Pass it to [LoadConfig], or add it to [Config].Modules.
//
// A module that adds commands, runners or subscriptions also has the method of [Attacher].
// One with the method Close has that called when the master has ended, or if [New] fails.
type Module interface {
	// Configure is called once, before the master exists. It claims its options, and may set or
	// wrap the files, the pillar, the stores and the logins, and add middleware. The options are
	// empty unless the module was passed to LoadConfig.
	Configure(options *config.Section, cfg *Config) error
	// Run works beside the master until ctx ends, and may return nil sooner. An error ends the
	// master, whose Run returns it. After a panic Run is called again.
	Run(ctx context.Context, m *Master) error
}

// An Attacher is a [Module] that has work to do between [New] and the first request, such as a call of [HandleRunner].
type Attacher interface {
	Attach(m *Master) error
}

// A Reloader is a [Module] that can take new options while the master runs. See [Master.Reload].
type Reloader interface {
	// Reload reads and claims the options that it can take. It changes nothing until apply is called, which may never be.
	Reload(options *config.Section) (apply func(), err error)
}

// configured is a module that [LoadConfig] has dealt with.
type configured struct{ Module }

// configure lets the modules that have not yet done so change the configuration. They may add others.
func (c *Config) configure(options *config.Section) error {
	c.Modules = slices.Clone(c.Modules)
	c.Middleware, c.Operators.Backends = slices.Clip(c.Middleware), maps.Clone(c.Operators.Backends)
	var errs []error
	for i := 0; i < len(c.Modules); i++ {
		module := c.Modules[i]
		if _, done := module.(configured); done {
			continue
		}
		c.Modules[i] = configured{module}
		errs = append(errs, guest.InModule(c.Logger, module, func() error { return module.Configure(options, c) }))
	}
	return errors.Join(errs...)
}

// modules returns them as they were given.
func (c *Config) modules() (modules []Module) {
	for _, module := range c.Modules {
		if done, ok := module.(configured); ok {
			modules = append(modules, done.Module)
		}
	}
	return modules
}

func (m *Master) attachModules() error {
	for _, module := range m.cfg.modules() {
		if attacher, ok := module.(Attacher); ok {
			if err := guest.InModule(m.log, module, func() error { return attacher.Attach(m) }); err != nil {
				return err
			}
		}
	}
	return nil
}

func (m *Master) runModule(ctx context.Context, module Module) error {
	return guest.RunModule(ctx, m.log, module, func() error { return module.Run(ctx, m) })
}
