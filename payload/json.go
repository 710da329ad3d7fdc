package payload

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strconv"
	"time"
)

// MarshalJSON writes the value as JSON, keeping the order of maps. What JSON
// lacks becomes text: bytes and extensions in base64, times as in RFC 3339,
// "NaN", "+Inf" and "-Inf". A key that is a number, a boolean or nil is
// quoted; one that is a list or map is written as its msgpack in base64.
func (r Raw) MarshalJSON() ([]byte, error) {
	if len(r) == 0 {
		return []byte("null"), nil
	}
	if _, err := Parse(r); err != nil {
		return nil, err
	}
	d := decoder{rest: r}
	return d.appendJSON(make([]byte, 0, len(r)+len(r)/4)), nil
}

// UnmarshalJSON is [FromJSON].
func (r *Raw) UnmarshalJSON(text []byte) (err error) {
	*r, err = FromJSON(text)
	return err
}

// MarshalJSON writes the map as [Raw.MarshalJSON] does.
func (m Map) MarshalJSON() ([]byte, error) {
	raw, err := Marshal(m)
	if err != nil {
		return nil, err
	}
	return raw.MarshalJSON()
}

func (d *decoder) appendJSON(dst []byte) []byte {
	h, tok := d.token()
	if h.kind != KindList && h.kind != KindMap {
		return appendScalarJSON(dst, tok)
	}
	brackets := "[]"
	if h.kind == KindMap {
		brackets = "{}"
	}
	dst = append(dst, brackets[0])
	for i := range tok.Len() {
		if i > 0 {
			dst = append(dst, ',')
		}
		if h.kind == KindMap {
			dst = append(appendKeyJSON(dst, d.whole()), ':')
		}
		dst = d.appendJSON(dst)
	}
	return append(dst, brackets[1])
}

func appendKeyJSON(dst []byte, key Raw) []byte {
	if kind := key.Kind(); kind == KindList || kind == KindMap {
		return appendBase64(dst, key)
	}
	start := len(dst)
	if dst = appendScalarJSON(dst, key); dst[start] == '"' {
		return dst
	}
	return append(slices.Insert(dst, start, '"'), '"')
}

func appendScalarJSON(dst []byte, tok Raw) []byte {
	if text, ok := tok.Bytes(); ok && isVerbatim(text) {
		return append(append(append(dst, '"'), text...), '"')
	}
	switch v := tok.scalar().(type) {
	case nil:
		return append(dst, "null"...)
	case int64:
		return strconv.AppendInt(dst, v, 10)
	case []byte:
		return appendBase64(dst, v)
	case Ext:
		return appendBase64(dst, v.Data)
	case time.Time:
		return strconv.AppendQuote(dst, v.Format(time.RFC3339Nano))
	case float64:
		if math.IsNaN(v) || math.IsInf(v, 0) {
			return strconv.AppendQuote(dst, fmt.Sprint(v))
		}
		text, _ := json.Marshal(v)
		if !bytes.ContainsAny(text, ".e") {
			text = append(text, ".0"...)
		}
		return append(dst, text...)
	default: // a string, bool or uint64, which always encode
		text, _ := json.Marshal(v)
		return append(dst, text...)
	}
}

// needsEscape has a 1 for each byte that cannot stand in a JSON text as it is.
var needsEscape = func() (table [256]uint8) {
	for c := range table {
		if c < ' ' || c > '~' || c == '"' || c == '\\' {
			table[c] = 1
		}
	}
	return table
}()

func isVerbatim(text []byte) bool {
	var found uint8
	for _, c := range text {
		found |= needsEscape[c]
	}
	return found == 0
}

func appendBase64(dst, b []byte) []byte {
	return append(base64.StdEncoding.AppendEncode(append(dst, '"'), b), '"')
}
