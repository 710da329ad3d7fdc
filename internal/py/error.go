package py

import (
	"fmt"
	"slices"
	"strconv"
)

// Class says what an [Error] means for the work that it has ended.
type Class uint8

const (
	// Refused means that Salt fails too.
	Refused Class = iota
	// Unsupported means that Salt may succeed, and that only Salt can tell.
	Unsupported
	// TooLarge means that the work went past a limit.
	TooLarge
	// Interrupted means that a file, a function or the context failed. Err is the cause.
	Interrupted
)

// Error is why an operation on values, or a template, has failed.
type Error struct {
	Class Class
	// Exception is the name of Python's exception, for Refused.
	Exception string
	Err       error
	// File and Line are set once they are known.
	File string
	Line int
}

func (e *Error) Error() string {
	text := e.Err.Error()
	switch {
	case e.Class == Unsupported:
		text += " is not supported"
	case e.Exception != "":
		text = e.Exception + ": " + text
	}
	switch {
	case e.File == "":
		return text
	case e.Line == 0:
		return e.File + ": " + text
	}
	return e.File + ":" + strconv.Itoa(e.Line) + ": " + text
}

func (e *Error) Unwrap() error { return e.Err }

// The exceptions that callers tell apart.
const (
	TypeError      = "TypeError"
	ValueError     = "ValueError"
	KeyError       = "KeyError"
	IndexError     = "IndexError"
	AttributeError = "AttributeError"
	OverflowError  = "OverflowError"
	UndefinedError = "UndefinedError"
)

// Raise returns, for panic, an exception that Python raises too.
func Raise(exception, format string, args ...any) *Error {
	return &Error{Exception: exception, Err: fmt.Errorf(format, args...)}
}

// Decline returns, for panic, the error that names something as not supported.
func Decline(format string, args ...any) *Error {
	return &Error{Class: Unsupported, Err: fmt.Errorf(format, args...)}
}

// Exceed returns, for panic, the error that names a limit.
func Exceed(format string, args ...any) *Error {
	return &Error{Class: TooLarge, Err: fmt.Errorf(format, args...)}
}

// Interrupt returns, for panic, an error from outside.
func Interrupt(err error) *Error { return &Error{Class: Interrupted, Err: err} }

// Try runs f, and returns the *Error that has ended it, if any.
func Try(f func()) (err error) {
	defer func() {
		if p := recover(); p != nil {
			e, ok := p.(*Error)
			if !ok {
				panic(p)
			}
			err = e
		}
	}()
	f()
	return nil
}

// Catch runs f, and reports whether it has raised one of these exceptions. Other errors pass.
func Catch(f func(), exceptions ...string) (caught bool) {
	defer func() {
		if p := recover(); p != nil {
			if e, ok := p.(*Error); !ok || e.Class != Refused || !slices.Contains(exceptions, e.Exception) {
				panic(p)
			}
			caught = true
		}
	}()
	f()
	return false
}

const (
	// MaxSize bounds the bytes of one text.
	MaxSize = 64 << 20
	// MaxItems bounds the items of one list.
	MaxItems = 4 << 20
	// maxDigits is Python's limit on the decimal text of an integer.
	maxDigits = 4300
	// maxDepth is below the nesting at which Python runs out of stack.
	maxDepth = 150
	// maxVisits bounds one walk over a value, which shared parts can make exponential.
	maxVisits = 1 << 24
)

// CheckSize fails if a text of n bytes is too large.
func CheckSize(n int) {
	if n > MaxSize || n < 0 {
		panic(Exceed("a text is over the limit of %d MiB", MaxSize>>20))
	}
}

// CheckItems fails if a list of n items is too large.
func CheckItems(n int) {
	if n > MaxItems || n < 0 {
		panic(Exceed("a list is over the limit of %d items", MaxItems))
	}
}

// Walk bounds a descent into a value, which may contain itself.
type Walk struct{ depth, visits int }

// Enter goes down into a container of n items.
func (w *Walk) Enter(n int) {
	if w.depth++; w.depth > maxDepth {
		panic(Decline("a value that contains itself, or nests deeper than %d,", maxDepth))
	}
	if w.visits += n + 1; w.visits > maxVisits {
		panic(Exceed("a value has more than %d parts", maxVisits))
	}
}

// Leave comes back up.
func (w *Walk) Leave() { w.depth-- }
