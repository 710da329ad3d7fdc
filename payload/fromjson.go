package payload

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/vmihailenco/msgpack/v5/msgpcode"
)

// FromJSON converts one JSON value, keeping the order of objects, and integers
// apart from floats. An integer beyond 64 bits becomes its decimal text, as in Salt.
func FromJSON(text []byte) (Raw, error) {
	if !json.Valid(text) {
		return nil, json.Unmarshal(text, new(json.RawMessage)) // which names the cause
	}
	out, err := (&validJSON{text}).appendValue(make([]byte, 0, len(text)), 0)
	return Normalize(out), err
}

// validJSON walks a text that the standard library has checked. That library's own tokens take several times as long.
type validJSON struct{ rest []byte }

// next skips to the next value or closing bracket, and returns its first byte.
func (j *validJSON) next() byte {
	for j.rest[0] <= ' ' || j.rest[0] == ',' || j.rest[0] == ':' {
		j.rest = j.rest[1:]
	}
	return j.rest[0]
}

func (j *validJSON) take(n int) (taken []byte) {
	taken, j.rest = j.rest[:n], j.rest[n:]
	return taken
}

func (j *validJSON) appendValue(dst []byte, depth int) ([]byte, error) {
	switch j.next() {
	case '"':
		return j.appendText(dst)
	case '[':
		return j.appendItems(dst, msgpcode.Array32, 1, depth)
	case '{':
		return j.appendItems(dst, msgpcode.Map32, 2, depth)
	case 't':
		j.take(len("true"))
		return appendBool(dst, true), nil
	case 'f':
		j.take(len("false"))
		return appendBool(dst, false), nil
	case 'n':
		j.take(len("null"))
		return append(dst, msgpcode.Nil), nil
	}
	return appendNumber(dst, json.Number(j.take(len(j.rest)-len(bytes.TrimLeft(j.rest, "+-.0123456789Ee")))))
}

func (j *validJSON) appendText(dst []byte) ([]byte, error) {
	end, escaped := 1, false
	for ; j.rest[end] != '"'; end++ {
		if j.rest[end] == '\\' {
			end, escaped = end+1, true
		}
	}
	quoted := j.take(end + 1)
	if text := quoted[1:end]; !escaped && utf8.Valid(text) {
		return append(appendStringHeader(dst, len(text)), text...), nil
	}
	var text string
	err := json.Unmarshal(quoted, &text)
	return AppendString(dst, text), err
}

func (j *validJSON) appendItems(dst []byte, code byte, perEntry uint32, depth int) (_ []byte, err error) {
	start, items := len(dst), uint32(0)
	j.take(1)
	for dst = append(dst, code, 0, 0, 0, 0); j.next() != ']' && j.next() != '}'; items++ {
		if depth == MaxDepth {
			return nil, ErrTooDeep
		}
		if dst, err = j.appendValue(dst, depth+1); err != nil {
			return nil, err
		}
	}
	j.take(1)
	binary.BigEndian.PutUint32(dst[start+1:], items/perEntry)
	return dst, nil
}

func appendNumber(dst []byte, number json.Number) ([]byte, error) {
	if strings.ContainsAny(string(number), ".eE") {
		f, err := number.Float64()
		return appendFloat(dst, f), err
	}
	if n, err := number.Int64(); err == nil {
		return AppendInt(dst, n), nil
	}
	if n, err := strconv.ParseUint(string(number), 10, 64); err == nil {
		return appendUint(dst, n), nil
	}
	return AppendString(dst, string(number)), nil
}
