package event

import (
	"iter"
	"slices"
	"strings"

	"github.com/saltwire/saltwire/internal/match"
)

// glob is a pattern cut before its first special character.
type glob struct {
	prefix, rest string
	place        int // in its bucket of the index
}

func compileGlobs(patterns []string) []glob {
	if len(patterns) == 0 {
		return []glob{{rest: "*"}}
	}
	globs := make([]glob, len(patterns))
	for i, p := range patterns {
		cut := strings.IndexAny(p, "*?[")
		if cut < 0 {
			cut = len(p)
		}
		globs[i] = glob{prefix: p[:cut], rest: p[cut:]}
	}
	return globs
}

// index finds the subscriptions for a tag with one look-up for each length of
// prefix in use, however many subscriptions there are.
type index struct {
	buckets map[string][]indexEntry // by prefix
	lengths []int                   // of the prefixes, ascending
	uses    map[int]int             // how many buckets have each length
}

type indexEntry struct {
	sub  *Subscription
	glob *glob
}

func (x *index) add(s *Subscription) {
	if x.buckets == nil {
		x.buckets, x.uses = map[string][]indexEntry{}, map[int]int{}
	}
	for i := range s.globs {
		g := &s.globs[i]
		bucket := x.buckets[g.prefix]
		g.place = len(bucket)
		x.buckets[g.prefix] = append(bucket, indexEntry{s, g})
		if len(bucket) > 0 {
			continue
		}
		x.uses[len(g.prefix)]++
		if at, found := slices.BinarySearch(x.lengths, len(g.prefix)); !found {
			x.lengths = slices.Insert(x.lengths, at, len(g.prefix))
		}
	}
}

func (x *index) remove(s *Subscription) {
	for i := range s.globs {
		g := &s.globs[i]
		bucket := x.buckets[g.prefix]
		if last := len(bucket) - 1; last > 0 {
			bucket[g.place], bucket[last].glob.place = bucket[last], g.place
			x.buckets[g.prefix] = slices.Delete(bucket, last, last+1)
			continue
		}
		delete(x.buckets, g.prefix)
		n := len(g.prefix)
		if x.uses[n]--; x.uses[n] == 0 {
			delete(x.uses, n)
			at, _ := slices.BinarySearch(x.lengths, n)
			x.lengths = slices.Delete(x.lengths, at, at+1)
		}
	}
}

// match yields a subscription once for each of its globs that matches tag.
func (x *index) match(tag string) iter.Seq[*Subscription] {
	return func(yield func(*Subscription) bool) {
		for _, n := range x.lengths {
			if n > len(tag) {
				return
			}
			for _, e := range x.buckets[tag[:n]] {
				if (e.glob.rest == "*" || match.Glob(e.glob.rest, tag[n:])) && !yield(e.sub) {
					return
				}
			}
		}
	}
}
