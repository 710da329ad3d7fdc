package py

import (
	"math/big"
	"unicode/utf8"
)

// Value is one of the types that the package overview lists.
type Value = any

// Bytes is Python's bytes.
type Bytes string

// Markup is text that Jinja takes for safe HTML. Salt's filters json and yaml return it.
type Markup string

// List is Python's list.
type List struct {
	Items   []Value
	changed *bool
}

// NewList returns a list that takes over items.
func NewList(items ...Value) *List { return &List{Items: items} }

// Texts returns a list of strings.
func Texts(texts []string) *List {
	items := make([]Value, len(texts))
	for i, text := range texts {
		items[i] = text
	}
	return &List{Items: items}
}

// Tuple is Python's tuple.
type Tuple struct {
	Items []Value
	// Fields names the items of a named tuple.
	Fields []string
}

// NewTuple returns a tuple that takes over items.
func NewTuple(items ...Value) *Tuple { return &Tuple{Items: items} }

// Object is a value that is not plain data. It must be comparable.
// What it does beyond having a type, it says by further interfaces.
type Object interface{ TypeName() string }

// Sized is an Object that has a length, and is false when that is zero.
type Sized interface{ Len() int }

// Foreign is an Object that stands for a value of which little is known. Each operation that it does not offer is declined.
type Foreign interface {
	Object
	// Describe names the value for a message.
	Describe() string
}

// Undefined is what Jinja gives for something that is missing.
type Undefined struct {
	// Hint says what is missing.
	Hint string
	// Lenient lets it pass for an empty text or list. Otherwise nearly every use fails.
	Lenient bool
}

// TypeName implements Object.
func (*Undefined) TypeName() string { return "Undefined" }

// Fault returns, for panic, the error for using it.
func (u *Undefined) Fault() *Error { return Raise(UndefinedError, "%s", u.Hint) }

func (u *Undefined) use() {
	if !u.Lenient {
		panic(u.Fault())
	}
}

// Len implements Sized.
func (u *Undefined) Len() int {
	u.use()
	return 0
}

// Known declines a Foreign value.
func Known(v Value) {
	if f, ok := v.(Foreign); ok {
		panic(Decline("this use of %s", f.Describe()))
	}
}

// TypeName returns the name of a value's type in Python.
func TypeName(v Value) string {
	switch v := v.(type) {
	case nil:
		return "NoneType"
	case bool:
		return "bool"
	case int64, *big.Int:
		return "int"
	case float64:
		return "float"
	case string:
		return "str"
	case Bytes:
		return "bytes"
	case Markup:
		return "Markup"
	case *List:
		return "list"
	case *Tuple:
		return "tuple"
	case *Dict:
		return "dict"
	case Object:
		return v.TypeName()
	}
	panic("py: not a value")
}

// Truthy applies Python's truth test.
func Truthy(v Value) bool {
	switch v := v.(type) {
	case nil:
		return false
	case bool:
		return v
	case string:
		return v != ""
	case int64:
		return v != 0
	case float64:
		return v != 0
	case Bytes:
		return v != ""
	case Markup:
		return v != ""
	case *List:
		return len(v.Items) > 0
	case *Tuple:
		return len(v.Items) > 0
	case interface{ Truthy() bool }:
		return v.Truthy()
	case Sized:
		return v.Len() > 0
	}
	Known(v)
	return true
}

// AsText returns the content of a string or of Markup.
func AsText(v Value) (string, bool) {
	if s, ok := v.(string); ok {
		return s, true
	}
	s, ok := v.(Markup)
	return string(s), ok
}

// AsInt returns a bool or an integer of 64 bits.
func AsInt(v Value) (int64, bool) {
	if b, ok := v.(bool); ok {
		if b {
			return 1, true
		}
		return 0, true
	}
	n, ok := v.(int64)
	return n, ok
}

// AsItems returns the items of a list or tuple, without copying them.
func AsItems(v Value) ([]Value, bool) {
	switch v := v.(type) {
	case *List:
		return v.Items, true
	case *Tuple:
		return v.Items, true
	}
	return nil, false
}

// IsNumber reports whether v is a bool, an integer or a float.
func IsNumber(v Value) bool {
	switch v.(type) {
	case bool, int64, float64, *big.Int:
		return true
	}
	return false
}

// FromBig returns an integer in its smallest type.
func FromBig(n *big.Int) Value {
	if n.IsInt64() {
		return n.Int64()
	}
	return n
}

// TextOrBytes returns a string if s is UTF-8, and otherwise Bytes.
func TextOrBytes(s string) Value {
	if utf8.ValidString(s) {
		return s
	}
	return Bytes(s)
}
