// Package private lets a public type show a sibling package what users should not see.
//
// The type embeds a [Door] under an unexported alias. Nothing outside the module can open it.
package private

// A Door keeps a value for [Open].
type Door[T any] struct{ inside T }

// Hide returns a door to v.
func Hide[T any](v T) Door[T] { return Door[T]{v} }

func (d Door[T]) open() T { return d.inside }

// Open returns what lies behind the door that a value embeds.
func Open[T any](owner interface{ open() T }) T { return owner.open() }

// Find is [Open] for a value that may have no such door.
func Find[T any](owner any) (inside T, found bool) {
	if door, ok := owner.(interface{ open() T }); ok {
		return door.open(), true
	}
	return inside, false
}
