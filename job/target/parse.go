package target

import (
	"cmp"
	"fmt"

	"github.com/saltwire/saltwire/payload"
)

// Parse reads the tgt, tgt_type and delimiter fields of a job. It checks only
// their shape; Compile judges the type and the expression.
func Parse(tgt payload.Raw, tgtType, delimiter string) (Target, error) {
	t := Target{Type: cmp.Or(Type(tgtType), TypeGlob)}
	if delimiter != DefaultDelimiter {
		t.Delimiter = delimiter
	}
	if text, ok := tgt.Text(); ok || tgt.IsNil() {
		t.Expr = text
		return t, nil
	}
	if tgt.Kind() != payload.KindList {
		return Target{}, fmt.Errorf("target must be a string or a list of strings, not %v", tgt.Kind())
	}
	t.Words = make([]string, 0, tgt.Len())
	for item := range tgt.Items() {
		word, ok := item.Text()
		if !ok {
			return Target{}, fmt.Errorf("item %d of the target must be a string, not %v", len(t.Words)+1, item.Kind())
		}
		t.Words = append(t.Words, word)
	}
	return t, nil
}
