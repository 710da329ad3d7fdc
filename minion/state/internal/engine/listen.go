package engine

import (
	"fmt"
	"slices"

	"github.com/saltwire/saltwire/internal/py"
	"github.com/saltwire/saltwire/minion/state/internal/compile"
)

// listeners returns the reactions that are due at the end of a run, and errors for the states that a listen names in vain.
func (r *Run) listeners(done *results) (due []*compile.Chunk, missing *results) {
	missing = new(results)
	if !slices.ContainsFunc(r.Chunks, func(c *compile.Chunk) bool { return c.Data.Has(compile.Listen) || c.Data.Has("listen_in") }) {
		return nil, missing
	}
	named, bare := map[[2]string][]*compile.Chunk{}, map[string]*compile.Chunk{}
	seen := map[*compile.Chunk]bool{}
	for _, c := range r.Chunks {
		if seen[c] {
			continue
		}
		seen[c] = true
		// Salt also takes a module's name for that of each of its states.
		for _, name := range []string{c.Module, c.ID, c.Name} {
			if key := [2]string{c.Module, name}; len(named[key]) == 0 || named[key][len(named[key])-1] != c {
				named[key] = append(named[key], c)
			}
		}
		for _, name := range []string{c.ID, c.Name} {
			if bare[name] == nil {
				bare[name] = c
			}
		}
	}
	find := func(key [2]string) []*compile.Chunk {
		if named[key] == nil {
			missing.set(compile.Tag("Listen_Error", "listen_"+key[1], "listen_"+key[0], "Listen_Error"), &record{Result: Result{
				Status: Failed, Name: "listen_" + key[0] + ":" + key[1], Comment: fmt.Sprintf("Referenced state %s: %s does not exist", key[0], key[1]),
			}})
		}
		return named[key]
	}
	listen := func(listener, speaker [2]string) {
		for _, other := range find(speaker) {
			if rec := done.byTag[other.Tag]; rec != nil && rec.Changed() {
				for _, c := range find(listener) {
					due = append(due, r.reaction(c))
				}
			}
		}
	}
	for _, c := range r.Chunks {
		own := [2]string{c.Module, c.ID}
		for _, item := range c.List(compile.Listen) {
			if d, ok := item.(*py.Dict); ok {
				for module, name := range d.All() {
					listen(own, [2]string{py.Str(module), py.Str(name)})
				}
			} else if other := bare[py.Str(item)]; other != nil {
				listen(own, [2]string{other.Module, other.ID})
			}
		}
		for _, item := range c.List("listen_in") {
			for module, name := range py.NeedDict(item).All() {
				listen([2]string{py.Str(module), py.Str(name)}, own)
			}
		}
	}
	return due, missing
}

// reaction returns a state of its own for another's reaction.
func (r *Run) reaction(c *compile.Chunk) *compile.Chunk {
	data := c.Data.Copy()
	data.Set("fun", modWatch)
	data.Set("__id__", "listener_"+c.ID)
	listener := compile.NewChunk(data)
	// If a failhard has kept the dry run of a prereq from taking place, Salt spends the reaction on that.
	r.plans[listener], listener.Trial = r.plans[c], c.Trial
	return listener
}
