package pillar

import (
	"context"
	"fmt"

	"github.com/saltwire/saltwire/internal/py"
	"github.com/saltwire/saltwire/payload"
	"github.com/saltwire/saltwire/retry"
)

// Request is a minion's request for its pillar. All but Minion is of its own choosing.
type Request struct {
	// Minion is the proven id.
	Minion string
	// Grains is a map.
	Grains payload.Raw
	// SaltEnv and PillarEnv are empty unless the minion names them.
	SaltEnv, PillarEnv string
	// Override is a map to merge over the result, from pillar= in a call.
	Override payload.Raw
	// Extra is a map for external pillars, from pass_to_ext_pillars.
	Extra payload.Raw
}

// ParseRequest reads the load of a _pillar command from the minion with this
// proven id, which replaces the grain id. It drops ext, by which a minion could choose a source.
func ParseRequest(minion string, load payload.Raw) Request {
	r := Request{Minion: minion, Grains: load.Get("grains"), Override: load.Get("pillar_override"), Extra: load.Get("extra_minion_data")}
	r.SaltEnv, _ = load.Get("saltenv").Text()
	r.PillarEnv, _ = load.Get("pillarenv").Text()
	return r.Normal()
}

// Normal returns the request as a source should use it: the grain id is the proven id, and
// Override and Extra are nil unless they are maps with entries.
func (r Request) Normal() Request {
	if id, _ := r.Grains.Get("id").Text(); id != r.Minion || id == "" {
		r.Grains = new(payload.Builder).Copy(r.Grains, "id").Text("id", r.Minion).Build()
	}
	for _, field := range []*payload.Raw{&r.Override, &r.Extra} {
		if field.Kind() != payload.KindMap || field.Len() == 0 {
			*field = nil
		}
	}
	return r
}

// A Source makes pillars. It must be safe for concurrent use.
type Source interface {
	// Pillar returns a map. A master logs an error. If [retry.Classify] takes it for
	// permanent it sends [Failed], and otherwise lets the minion try again.
	Pillar(ctx context.Context, r Request) (payload.Raw, error)
}

// Failed returns the pillar that tells a minion that its own could not be made.
func Failed() payload.Raw {
	const text = "The pillar could not be made. Please see master log for details."
	return new(payload.Builder).Raw("_errors", payload.Texts([]string{text})).Build()
}

// Func makes a Source of a function that returns a map, a struct or nil. The
// request's Override is merged over its result.
func Func[T any](f func(ctx context.Context, r Request) (T, error)) Source { return funcSource[T](f) }

type funcSource[T any] func(context.Context, Request) (T, error)

func (f funcSource[T]) Pillar(ctx context.Context, r Request) (payload.Raw, error) {
	r = r.Normal()
	value, err := f(ctx, r)
	if err != nil {
		return nil, err
	}
	raw, err := payload.Marshal(value)
	switch {
	case err != nil:
		return nil, permanent(err)
	case raw.IsNil():
		raw = new(payload.Builder).Build()
	case raw.Kind() != payload.KindMap:
		return nil, permanent(fmt.Errorf("a pillar is a map or a struct, not %T", value))
	}
	if r.Override == nil {
		return raw, nil
	}
	merged, override := py.DictFromRaw(raw), py.DictFromRaw(r.Override)
	override.Delete("_errors")
	err = py.Try(func() {
		merged.Merge(override, false)
		raw = py.ToRaw(merged)
	})
	return raw, permanent(err)
}

// permanent marks an error that another attempt would meet again.
func permanent(err error) error { return retry.Mark(err, retry.Permanent) }
