package event

import "github.com/saltwire/saltwire/payload"

// Trimmed is the text that takes the place of a value too large for a bus's
// sockets. The job cache has the whole of a trimmed return.
const Trimmed = "VALUE_TRIMMED"

// trimPasses go from the gentlest to the harshest. Each replaces the values that
// are larger than a share of the limit, after descending so many levels of maps.
var trimPasses = []struct{ share, depth int }{{2, 8}, {16, 8}, {2, 0}, {16, 0}, {256, 0}}

// trim fits data into limit bytes. Unlike Salt's, it always keeps the fields
// that say whose event this is.
func trim(data payload.Raw, limit int) payload.Raw {
	if len(data) <= limit {
		return data
	}
	for _, pass := range trimPasses {
		if trimmed := trimValues(data, max(limit/pass.share, 256), pass.depth); len(trimmed) <= limit {
			return trimmed
		}
	}
	var b payload.Builder
	for _, key := range []string{"id", "jid", "fun", "retcode", "success", stampKey} {
		b.Optional(key, data.Get(key))
	}
	return trimValues(b.Text("return", Trimmed).Build(), 256, 0)
}

func trimValues(data payload.Raw, largest, depth int) payload.Raw {
	var b payload.Builder
	for key, value := range data.Fields() {
		switch {
		case len(value) <= largest:
		case depth > 0 && value.Kind() == payload.KindMap:
			value = trimValues(value, largest, depth-1)
		default:
			value = payload.Text(Trimmed)
		}
		b.Entry(key, value)
	}
	return b.Build()
}
