package job

import (
	"fmt"

	"github.com/saltwire/saltwire/payload"
)

// KeywordMark is the key that is true in the map that holds keyword arguments.
const KeywordMark = "__kwarg__"

// Call is one function with its arguments.
type Call struct {
	Fun string
	// Args is a list. A map in it that has the key __kwarg__ holds keyword arguments.
	Args payload.Raw
}

// NewCall encodes a call. kwargs is nil, a map or a struct.
func NewCall(fun string, args []any, kwargs any) (Call, error) {
	items := make([]payload.Raw, len(args), len(args)+1)
	for i, arg := range args {
		var err error
		if items[i], err = payload.Marshal(arg); err != nil {
			return Call{}, fmt.Errorf("%w: argument %d of %s: %w", ErrInvalid, i+1, fun, err)
		}
	}
	named, err := encodeMap("the keyword arguments of "+fun, kwargs)
	if err != nil {
		return Call{}, err
	}
	if named.Len() > 0 {
		items = append(items, new(payload.Builder).Copy(named, KeywordMark).Bool(KeywordMark, true).Build())
	}
	return Call{fun, payload.List(items...)}, nil
}

func encodeMap(what string, v any) (payload.Raw, error) {
	if v == nil {
		return nil, nil
	}
	raw, err := payload.Marshal(v)
	if err != nil {
		return nil, fmt.Errorf("%w: %s: %w", ErrInvalid, what, err)
	}
	if !raw.IsNil() && raw.Kind() != payload.KindMap {
		return nil, fmt.Errorf("%w: %s must be a map or a struct, not %T", ErrInvalid, what, v)
	}
	return raw, nil
}

// Keyword is a named argument.
type Keyword struct {
	Name  string
	Value payload.Raw
}

// Split sorts the arguments as a minion does: a text of the form name=value is
// a keyword too, with its value read as YAML. Of a repeated name the last value counts.
func (c Call) Split() (positional []payload.Raw, keywords []Keyword) {
	places := map[string]int{}
	add := func(name string, value payload.Raw) {
		if i, repeated := places[name]; repeated {
			keywords[i].Value = value
			return
		}
		places[name] = len(keywords)
		keywords = append(keywords, Keyword{name, value})
	}
	for arg := range c.Args.Items() {
		if marked, _ := arg.Get(KeywordMark).Bool(); marked {
			for key, value := range arg.Fields() {
				if name, _ := key.Text(); name != KeywordMark {
					add(name, value)
				}
			}
		} else if name, value := wordKeyword(arg); value != nil {
			add(name, value)
		} else {
			positional = append(positional, arg)
		}
	}
	return positional, keywords
}

func wordKeyword(arg payload.Raw) (string, payload.Raw) {
	word, _ := arg.Text()
	name, value, ok := SplitKeyword(word)
	if !ok {
		return "", nil
	}
	raw, _ := payload.Marshal(value) // a value that cannot be encoded leaves the word positional
	return name, raw
}
