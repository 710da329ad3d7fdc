// Package saltyaml reads and writes YAML as Salt does: version 1.1, where "yes" is
// true, but with no octal numbers, no dates, and no key given twice.
//
// It has a parser of its own, which follows the libyaml that Salt uses. Those
// for Go differ from it, and take several times as long.
package saltyaml

import (
	"errors"
	"fmt"
	"math/big"
	"strings"

	"github.com/saltwire/saltwire/internal/py"
	"github.com/saltwire/saltwire/internal/textfile"
	"github.com/saltwire/saltwire/payload"
)

const (
	maxDepth = 100
	// maxAliased bounds the bytes that aliases stand for, counting valueCost for each value.
	maxAliased = 64 << 20
	valueCost  = 16
)

// ErrUnsupported marks YAML that Salt may read and this package does not.
var ErrUnsupported = errors.New("not supported")

func tooDeep(line int) fault {
	return faultAt(line, "values nest deeper than %d: %w", maxDepth, ErrUnsupported)
}

// Parse reads one document. An alias is the same object as its anchor.
// With ordered its maps are OrderedDicts, as from Salt's yaml renderer.
func Parse(text string, ordered bool) (py.Value, error) {
	return parse(strings.TrimPrefix(text, "\ufeff"), ordered)
}

func parse(text string, ordered bool) (value py.Value, err error) {
	defer func() {
		if p := recover(); p != nil {
			f, ok := p.(fault)
			if !ok {
				panic(p)
			}
			err = explain(f.error, text)
		}
	}()
	p := parser{ordered: ordered}
	p.start(text)
	return p.document(), nil
}

// explain adds to an error the first slip that an editor hides, or that comes with pasted text.
func explain(err error, text string) error {
	number := 0
	for line := range strings.Lines(text) {
		switch number++; {
		case strings.HasPrefix(strings.TrimLeft(line, " "), "\t"):
			return fmt.Errorf("%w (line %d is indented with a tab)", err, number)
		case strings.Contains(line, "\u00a0"):
			return fmt.Errorf("%w (line %d has a no-break space)", err, number)
		case strings.HasPrefix(line, "```"):
			return fmt.Errorf("%w (line %d is a Markdown fence)", err, number)
		}
	}
	return err
}

func parseFile(data []byte, ordered bool) (py.Value, error) {
	text, err := textfile.Decode(data)
	if err != nil {
		return nil, err
	}
	return parse(string(text), ordered)
}

// Load reads one document into nil, bool, int64, uint64, float64, string,
// []byte, []any and payload.Map values. An integer beyond 64 bits becomes its
// decimal text, as it does on Salt's wire.
func Load(data []byte) (any, error) {
	value, err := parseFile(data, false)
	return plainGo(value), err
}

// LoadMap is Load for a file of options or grains. A false or empty document is an empty map.
func LoadMap(data []byte) (*py.Dict, error) {
	value, err := parseFile(data, true)
	if d, ok := value.(*py.Dict); ok || err != nil {
		return d, err
	} else if py.Truthy(value) {
		return nil, fmt.Errorf("want a map, found a %s: write lines of the form \"name: value\"", py.TypeName(value))
	}
	return new(py.Dict), nil
}

func plainGo(value py.Value) any {
	switch v := value.(type) {
	case *big.Int:
		if v.IsUint64() {
			return v.Uint64()
		}
		return v.String()
	case py.Bytes:
		return []byte(v)
	case *py.List:
		items := make([]any, len(v.Items))
		for i, item := range v.Items {
			items[i] = plainGo(item)
		}
		return items
	case *py.Dict:
		m := make(payload.Map, 0, v.Len())
		for key, item := range v.All() {
			m = append(m, payload.Pair{Key: plainGo(key), Value: plainGo(item)})
		}
		return m
	}
	return value
}

// KeyID returns a comparable value that is equal for keys that Python takes for
// the same, such as 1, 1.0 and true. It reports false for what cannot be a key.
func KeyID(key any) (any, bool) {
	switch k := key.(type) {
	case bool:
		return py.AsInt(k)
	case float64:
		if k > -1<<63 && k < 1<<63 && k == float64(int64(k)) {
			return int64(k), true
		}
		return k, true
	case []byte:
		return py.Bytes(k), true
	case nil, string, int64, uint64:
		return key, true
	}
	return nil, false
}
