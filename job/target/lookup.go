package target

import "github.com/saltwire/saltwire/payload"

// Lookup returns the value at a path such as "app:ports:0" in grains or a pillar,
// or nil. It walks as a target does, and as Salt's grains.get and pillar.get do.
func Lookup(data payload.Raw, path, delimiter string) payload.Raw {
	return new(dataTerm).walk(data, path, delimiter)
}
