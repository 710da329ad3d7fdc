package target

import (
	"fmt"
	"testing"
)

// A term for each id would cost each minion a comparison with all of them.
func TestIDsThatAreJoinedBecomeOneList(t *testing.T) {
	for expr, want := range map[string]string{"a or b or L@c,d or ( e or f )": "*target.ids", "not a and not b and not L@c": "target.not"} {
		if m, err := Compile(Compound(expr), nil); err != nil || fmt.Sprintf("%T", m.root) != want {
			t.Errorf("%s: got %#v, %v", expr, m.root, err)
		}
	}
}
