// Package builtin gathers the functions that every minion has. Those that need several of its parts, or none, are defined here.
package builtin

import (
	"sync"

	"github.com/saltwire/saltwire/internal/guest"
	"github.com/saltwire/saltwire/job/target"
	"github.com/saltwire/saltwire/minion/internal/command"
	"github.com/saltwire/saltwire/minion/internal/files"
	"github.com/saltwire/saltwire/minion/internal/function"
	"github.com/saltwire/saltwire/minion/internal/grains"
	"github.com/saltwire/saltwire/minion/internal/jobs"
	"github.com/saltwire/saltwire/minion/internal/masters"
	"github.com/saltwire/saltwire/minion/internal/mine"
	"github.com/saltwire/saltwire/minion/internal/outbox"
	"github.com/saltwire/saltwire/minion/internal/peer"
	"github.com/saltwire/saltwire/minion/internal/pillar"
	"github.com/saltwire/saltwire/payload"
)

// Parts are those of one minion.
type Parts struct {
	ID         string
	Nodegroups target.Nodegroups
	// Options is from [LoadOptions], or nil.
	Options   payload.Raw
	Host      *guest.Host
	Masters   *masters.Set
	Functions *function.Registry
	Jobs      *jobs.Table
	Outbox    *outbox.Outbox
	Grains    *grains.Store
	Pillars   *pillar.Store
	Files     *files.Client
	Mine      *mine.Mine
	Commands  *command.Runner
}

// Matches judges a published target for this minion under an id. Its error says what keeps it from telling.
func (p *Parts) Matches(t target.Target, id string, data payload.Raw) (bool, error) {
	matcher, err := target.CompilePublished(t, p.Nodegroups)
	if err != nil {
		return false, err
	}
	gaps := target.Gaps{Grains: p.Grains.Lacking(), Pillar: matcher.NeedsData() && pillar.Problems(data) != nil}
	return matcher.Judge(target.Minion{ID: id, Grains: p.Grains.All(), Pillar: data}, gaps)
}

var functions = sync.OnceValue(func() function.Table {
	return function.Join(testModule(), sysModule(), function.Ours(saltutilModule()), function.Ours(syncModule()), eventModule(), configModule(), matchModule())
})

// AddFunctions adds those that every minion has.
func (p *Parts) AddFunctions() {
	p.Functions.Add(functions(), p)
	p.Functions.Add(grains.Functions(), p.Grains)
	p.Functions.Add(pillar.Functions(), p.Pillars)
	p.Functions.Add(files.Functions(), p.Files)
	p.Functions.Add(mine.Functions(), p.Mine)
	p.Functions.Add(peer.Functions(), p.Masters)
	p.Functions.Add(command.Functions(), p.Commands)
}
