package message

import "github.com/saltwire/saltwire/payload"

// Pillar asks for the minion's pillar, and reports its grains. The reply is a map, which
// has the list _errors if the master could not make all of it.
type Pillar struct {
	Grains    payload.Raw `json:"grains"`
	SaltEnv   Name        `json:"saltenv"`
	PillarEnv Name        `json:"pillarenv"`
	// Override is a map to merge over the result.
	Override payload.Raw `json:"pillar_override,omitempty"`
	// Extra is a map for external pillars, from the minion's pass_to_ext_pillars.
	Extra payload.Raw `json:"extra_minion_data,omitempty"`
	// External asks for one more external pillar. A master should refuse it.
	External payload.Raw `json:"ext,omitempty"`
	// CleanCache asks a master that keeps pillars (Salt's pillar_cache) to make this one afresh.
	CleanCache bool `json:"clean_cache,omitempty"`
	// Passing says that the pillar is for one call, and that the minion goes on with the one that it has.
	Passing bool `json:"-"`
}

// Command is _pillar.
func (Pillar) Command() string   { return "_pillar" }
func (Pillar) reply(payload.Raw) {}

type pillarFields Pillar

// MarshalPayload adds the version of the reply, which says that it is signed.
func (p Pillar) MarshalPayload() (payload.Raw, error) {
	for _, field := range []*payload.Raw{&p.Grains, &p.Override, &p.Extra} {
		if field.IsNil() {
			*field = payload.AppendMapHeader(nil, 0)
		}
	}
	fields, err := encodeFields(pillarFields(p))
	load := new(payload.Builder).Copy(fields).Text("ver", "2")
	if p.Passing {
		load.Bool("snapshot", false)
	}
	return load.Build(), err
}

// UnmarshalPayload reverses MarshalPayload.
func (p *Pillar) UnmarshalPayload(load payload.Raw) error {
	snapshot := load.Get("snapshot")
	p.Passing = snapshot != nil && !snapshot.Truthy()
	return decodeFields(load, (*pillarFields)(p))
}

// StateOptions asks for the master's options that govern states. The reply is a map, in which file_roots has the environments as its keys.
type StateOptions struct{}

// Command is _master_opts.
func (StateOptions) Command() string   { return "_master_opts" }
func (StateOptions) reply(payload.Raw) {}

// Tops asks which states the master's own top systems give this minion. The reply maps environments to lists of names.
type Tops struct {
	// Options are the minion's, and have its grains.
	Options payload.Raw `json:"opts,omitempty"`
	Grains  payload.Raw `json:"grains,omitempty"`
}

// Command is _master_tops.
func (Tops) Command() string   { return "_master_tops" }
func (Tops) reply(payload.Raw) {}

// Resources lists what a minion of Salt 3008 manages besides its host. The reply is true.
type Resources struct {
	// IDs maps each type of resource to a list of ids.
	IDs payload.Raw `json:"resources"`
}

// Command is _register_resources.
func (Resources) Command() string { return "_register_resources" }
func (Resources) reply(bool)      {}

// Revoke asks the master to delete the minion's key. The reply says whether it did.
type Revoke struct {
	// KeepData leaves the minion's grains, pillar and mine on the master.
	KeepData bool `json:"preserve_minion_cache"`
}

// Command is revoke_auth.
func (Revoke) Command() string { return "revoke_auth" }
func (Revoke) reply(bool)      {}
