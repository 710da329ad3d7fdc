package py

import (
	"encoding/binary"
	"math"
	"math/big"

	"github.com/saltwire/saltwire/payload"
)

// Opaque is an encoded value that can only be passed on: an extension, such as
// a time, a list or map as a key, or what nests too deeply.
type Opaque string

// TypeName implements Object.
func (Opaque) TypeName() string { return "object" }

// Describe implements Foreign.
func (Opaque) Describe() string { return "a time, or another unusual value from the wire" }

// FromRaw converts an encoded value. An absent one is nil. It never fails.
func FromRaw(raw payload.Raw) Value { return fromRaw(raw, 0) }

// DictFromRaw is FromRaw for a map. Anything else gives an empty dict.
func DictFromRaw(raw payload.Raw) *Dict {
	if d, ok := FromRaw(raw).(*Dict); ok {
		return d
	}
	return new(Dict)
}

func fromRaw(raw payload.Raw, depth int) Value {
	kind := raw.Kind()
	if depth > maxDepth/2 && (kind == payload.KindList || kind == payload.KindMap) {
		return Opaque(raw)
	}
	switch kind {
	case payload.KindText:
		text, _ := raw.Text()
		return TextOrBytes(text)
	case payload.KindBool:
		return raw.Truthy()
	case payload.KindInt:
		if n, ok := raw.Int(); ok {
			return n
		}
		return new(big.Int).SetBytes(raw[1:9])
	case payload.KindFloat:
		f, _ := raw.Float()
		return f
	case payload.KindList:
		items := make([]Value, 0, raw.Len())
		for item := range raw.Items() {
			items = append(items, fromRaw(item, depth+1))
		}
		return &List{Items: items}
	case payload.KindMap:
		d := new(Dict)
		d.Grow(raw.Len())
		for key, value := range raw.Fields() {
			d.Set(fromRaw(key, maxDepth), fromRaw(value, depth+1))
		}
		return d
	case payload.KindExt:
		return Opaque(raw)
	}
	return nil
}

// ToRaw encodes plain data. As in Salt, a tuple becomes a list, and an integer beyond 64 bits its decimal text.
func ToRaw(v Value) payload.Raw { return new(Walk).appendRaw(nil, v) }

// Encode is ToRaw for a caller that is not under [Try].
func Encode(v Value) (raw payload.Raw, err error) {
	err = Try(func() { raw = ToRaw(v) })
	return raw, err
}

func (w *Walk) appendRaw(b []byte, v Value) []byte {
	if len(b) > 2*MaxSize {
		panic(Exceed("a value is over the limit of %d MiB", 2*MaxSize>>20))
	}
	switch v := v.(type) {
	case nil:
		return append(b, payload.Nil()...)
	case bool:
		return append(b, payload.Bool(v)...)
	case int64:
		return payload.AppendInt(b, v)
	case *big.Int:
		if v.IsUint64() {
			return binary.BigEndian.AppendUint64(append(b, 0xcf), v.Uint64())
		}
		return payload.AppendString(b, v.String())
	case float64:
		return binary.BigEndian.AppendUint64(append(b, 0xcb), math.Float64bits(v))
	case string:
		return payload.AppendString(b, v)
	case Markup:
		return payload.AppendString(b, string(v))
	case Bytes:
		return payload.AppendString(b, string(v))
	case Opaque:
		return append(b, v...)
	case *List, *Tuple:
		items, _ := AsItems(v)
		w.Enter(len(items))
		b = payload.AppendArrayHeader(b, len(items))
		for _, item := range items {
			b = w.appendRaw(b, item)
		}
	case *Dict:
		w.Enter(v.Len())
		b = payload.AppendMapHeader(b, v.Len())
		for key, value := range v.All() {
			b = w.appendRaw(w.appendRaw(b, key), value)
		}
	case *Undefined:
		v.use()
		panic(Decline("an undefined value as data"))
	default:
		panic(Decline("a %s as data", TypeName(v)))
	}
	w.Leave()
	return b
}
