package refusal

import (
	"fmt"
	"strings"
)

// Explain adds a peer's message to the error that it stands for, without saying anything twice.
func Explain(cause error, message string) error {
	message = strings.TrimPrefix(strings.TrimPrefix(message, cause.Error()), ": ")
	message = strings.TrimSuffix(message, ": "+cause.Error())
	if message == "" {
		return cause
	}
	return fmt.Errorf("%w: %.300q", cause, message)
}

// Reword returns an error that wraps cause and has another text.
func Reword(cause error, text string) error { return reworded{cause, text} }

type reworded struct {
	cause error
	text  string
}

func (r reworded) Error() string { return r.text }
func (r reworded) Unwrap() error { return r.cause }
