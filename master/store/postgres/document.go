package postgres

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"unicode/utf8"

	"github.com/saltwire/saltwire/payload"
)

// A load is stored as a JSON object. Where jsonb would change its fields, the key restKey has a msgpack map in base64:
// under "exact" the fields that jsonb cannot hold, and under "order" the order of keys within each of the others.
// An order lists, for one map after another, the place that each key has in jsonb.
const (
	restKey     = "__saltwire__"
	restVersion = 1
)

// encode returns the JSON of a load, from which [decode] gives back its fields exactly.
func encode(load payload.Raw) ([]byte, error) {
	if _, err := payload.Parse(load); err != nil {
		return nil, err
	}
	if load.Get(restKey) != nil {
		load = new(payload.Builder).Copy(load, restKey).Build()
	}
	var exact, orders payload.Builder
	changed := false
	for key, value := range load.Fields() {
		if s := new(survey); !plainText(key) || !s.fits(value) {
			exact.Entry(key, value)
			changed = true
		} else if s.reordered {
			orders.Entry(key, payload.AppendBytes(nil, s.order))
			changed = true
		}
	}
	text, err := nearestJSON(load)
	if err != nil || !changed {
		return text, err
	}
	return withRest(text, exact.Build(), orders.Build()), nil
}

// encodeOpaque is for a load whose JSON the database has refused, as one does that is not in UTF-8.
func encodeOpaque(load payload.Raw) []byte {
	return withRest([]byte(`{"return":"The database refused this value. It is kept under `+restKey+`."}`), load, nil)
}

func withRest(object []byte, exact, orders payload.Raw) []byte {
	rest := new(payload.Builder).Int("version", restVersion).Raw("exact", exact).Optional("order", orders).Build()
	return append(base64.StdEncoding.AppendEncode(append(object[:len(object)-1], `,"`+restKey+`":"`...), rest), `"}`...)
}

// nearestJSON has the replacement character for each NUL, which jsonb refuses.
func nearestJSON(value payload.Raw) ([]byte, error) {
	text, err := value.MarshalJSON()
	for rest := text; ; {
		i := bytes.IndexByte(rest, '\\')
		if i < 0 {
			return text, err
		} else if bytes.HasPrefix(rest[i:], []byte(`\u0000`)) {
			copy(rest[i:], `\ufffd`)
		}
		rest = rest[i+2:]
	}
}

func plainText(value payload.Raw) bool {
	text, ok := value.Bytes()
	return ok && utf8.Valid(text) && bytes.IndexByte(text, 0) < 0
}

type entry struct {
	key, value payload.Raw
	place      int
}

// compareKeys sorts as jsonb does.
func compareKeys(a, b entry) int {
	x, _ := a.key.Bytes()
	y, _ := b.key.Bytes()
	return cmp.Or(cmp.Compare(len(x), len(y)), bytes.Compare(x, y))
}

func entriesOf(value payload.Raw) []entry {
	entries := make([]entry, 0, value.Len())
	for key, item := range value.Fields() {
		entries = append(entries, entry{key, item, len(entries)})
	}
	return entries
}

// survey notes the order of a value's keys.
type survey struct {
	order     []byte
	reordered bool
}

// fits reports whether jsonb keeps all of a value but that order.
func (s *survey) fits(value payload.Raw) bool {
	switch value.Kind() {
	case payload.KindNil, payload.KindBool, payload.KindInt:
	case payload.KindFloat: // jsonb has no negative zero, and writes a large float as a whole number
		f, _ := value.Float()
		return math.Abs(f) < 1e21 && (f != 0 || !math.Signbit(f))
	case payload.KindList:
		for item := range value.Items() {
			if !s.fits(item) {
				return false
			}
		}
	case payload.KindMap:
		return s.fitsMap(entriesOf(value))
	default:
		return plainText(value)
	}
	return true
}

func (s *survey) fitsMap(entries []entry) bool {
	sorted, places := slices.Clone(entries), make([]uint64, len(entries))
	slices.SortFunc(sorted, compareKeys)
	for i, e := range sorted {
		if !plainText(e.key) || i > 0 && compareKeys(sorted[i-1], e) == 0 {
			return false
		}
		places[e.place], s.reordered = uint64(i), s.reordered || e.place != i
	}
	for _, place := range places {
		s.order = binary.AppendUvarint(s.order, place)
	}
	return !slices.ContainsFunc(entries, func(e entry) bool { return !s.fits(e.value) })
}

// decode returns the load of a row, which Salt may have written.
func decode(text []byte) (payload.Raw, error) {
	load, err := payload.FromJSON(text)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", payload.ErrMalformed, err)
	}
	encoded, changed := load.Get(restKey).Bytes()
	if !changed {
		return load, nil
	}
	packed, _ := base64.StdEncoding.AppendDecode(nil, encoded) // what is cut short does not parse
	rest, err := payload.Parse(packed)
	if version, _ := rest.Get("version").Int(); err != nil || version != restVersion {
		return nil, fmt.Errorf("%w: the key %s is damaged, or from a later release", payload.ErrMalformed, restKey)
	}
	known := map[string]payload.Raw{restKey: nil}
	for key, order := range rest.Get("order").Fields() {
		name, _ := key.Text()
		known[name] = order
	}
	var fields payload.Builder
	for key, value := range rest.Get("exact").Fields() {
		name, _ := key.Text()
		known[name] = nil
		fields.Entry(key, value)
	}
	for key, value := range load.Fields() {
		name, _ := key.Text()
		if order, listed := known[name]; !listed {
			fields.Entry(key, value)
		} else if places, ordered := order.Bytes(); ordered {
			fields.Entry(key, reorder(nil, value, &places))
		}
	}
	return fields.Build(), nil
}

// reorder appends a value with its keys in an order, which it uses up. A map that someone has edited since keeps all of its entries.
func reorder(dst []byte, value payload.Raw, order *[]byte) []byte {
	switch value.Kind() {
	case payload.KindList:
		dst = payload.AppendArrayHeader(dst, value.Len())
		for item := range value.Items() {
			dst = reorder(dst, item, order)
		}
		return dst
	case payload.KindMap:
		sorted := entriesOf(value)
		slices.SortFunc(sorted, compareKeys)
		var entries []entry
		for range sorted {
			place, n := binary.Uvarint(*order)
			if n <= 0 || place >= uint64(len(sorted)) || sorted[place].place < 0 {
				*order = nil
				return append(dst, value...)
			}
			entries, *order = append(entries, sorted[place]), (*order)[n:]
			sorted[place].place = -1
		}
		dst = payload.AppendMapHeader(dst, len(entries))
		for _, e := range entries {
			dst = reorder(append(dst, e.key...), e.value, order)
		}
		return dst
	}
	return append(dst, value...)
}
