package plugins

import (
	"context"
	"fmt"
	"sync"

	"github.com/saltwire/saltwire/channel"
	"github.com/saltwire/saltwire/channel/message"
	"github.com/saltwire/saltwire/config"
	"github.com/saltwire/saltwire/master"
	"github.com/saltwire/saltwire/payload"
	"github.com/saltwire/saltwire/retry"
)

// tops takes master_tops, which assigns states to minions beside the top files.
func (p *module) tops(options *config.Section, cfg *master.Config) (needs []need) {
	if options.Claimed("master_tops") {
		return nil
	}
	options.Claim("master_tops")
	take := sync.OnceFunc(func() { cfg.Middleware = append(cfg.Middleware, master.Middleware{Request: p.serveTops}) })
	for _, name := range options.Sub("master_tops").Names() {
		needs = append(needs, need{options, "master_tops", "tops", name + ".top", func(func(string) bool) { take() }})
	}
	return needs
}

// serveTops gives no reply after a failure. With an empty one the minion would apply a part of its states as if it were all.
func (p *module) serveTops(ctx context.Context, r *channel.Request, next channel.Handler) (payload.Raw, error) {
	var q message.Tops
	if r.Cmd != q.Command() || r.Minion == "" || message.Decode(r.Load, &q) != nil {
		return next(ctx, r)
	}
	proven := new(payload.Builder).Text("id", r.Minion).Build()
	opts := payload.Overlay(q.Options, new(payload.Builder).Copy(proven).Raw("grains", payload.Overlay(q.Options.Get("grains"), proven)).Build())
	tops, err := p.call(ctx, p.topFiles, "tops", new(payload.Builder).Raw("opts", opts))
	if err != nil {
		return nil, retry.Mark(fmt.Errorf("master_tops for %q: %w", r.Minion, err), retry.Transient)
	}
	return tops, nil
}
