package gitfs

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/saltwire/saltwire/payload"
)

// updateAll fetches the repositories of some remotes side by side.
func updateAll(ctx context.Context, remotes []*remote) map[*repo]*outcome {
	outcomes := map[*repo]*outcome{}
	var group sync.WaitGroup
	for _, r := range remotes {
		if outcomes[r.repo] == nil {
			o := new(outcome)
			outcomes[r.repo] = o
			group.Go(func() { *o = r.repo.update(ctx) })
		}
	}
	group.Wait()
	return outcomes
}

// commaList reads a list, or a text with commas.
func commaList(value payload.Raw) []string {
	return strings.FieldsFunc(strings.Join(value.Strings(), ","), func(r rune) bool { return r == ',' })
}

type updateFilesArgs struct{ Backend, Remotes payload.Raw }

// updateFiles fails if a fetch does, where Salt's says True, so that a deployment does not go on with old states.
func (g *module) updateFiles(ctx context.Context, a updateFilesArgs) (bool, error) {
	named, wanted := backends(commaList(a.Backend)), commaList(a.Remotes)
	allBut := !slices.ContainsFunc(named, func(name string) bool { return !strings.HasPrefix(name, "-") })
	if allBut && slices.Contains(named, "-gitfs") || !allBut && !slices.Contains(named, "gitfs") {
		return true, nil
	}
	remotes := slices.DeleteFunc(slices.Clone(g.files), func(r *remote) bool {
		return len(wanted) > 0 && !slices.Contains(wanted, r.Name) && !slices.Contains(wanted, r.URL)
	})
	if len(wanted) > 0 && len(remotes) == 0 {
		return false, fmt.Errorf("no git remote has the name %.200q", a.Remotes.Strings())
	}
	var errs []error
	for _, o := range updateAll(ctx, remotes) {
		errs = append(errs, o.err)
	}
	return true, errors.Join(errs...)
}

type updatePillarArgs struct{ Branch, Repo string }

// updatePillar says of each remote true if it has changed, nil if not, and false if it could not be fetched.
func (g *module) updatePillar(ctx context.Context, a updatePillarArgs) (payload.Map, error) {
	remotes := slices.DeleteFunc(slices.Clone(g.pillar), func(r *remote) bool {
		return a.Branch != "" && a.Branch != r.Branch || a.Repo != "" && a.Repo != r.URL && a.Repo != r.Name
	})
	if len(remotes) == 0 {
		return nil, errors.New("ext_pillar has no such git remote")
	}
	outcomes := updateAll(ctx, remotes)
	var result payload.Map
	for _, r := range remotes {
		if o := outcomes[r.repo]; o.err != nil || o.changed {
			result.Set(r.id, o.err == nil)
		} else {
			result.Set(r.id, nil)
		}
	}
	return result, ctx.Err()
}
