package refusal

import (
	"errors"
	"testing"
)

func TestExplainNamesTheCauseOnce(t *testing.T) {
	for message, want := range map[string]string{
		"denied":         "denied",
		"denied: frozen": `denied: "frozen"`,
		"frozen: denied": `denied: "frozen"`,
	} {
		if got := Explain(errors.New("denied"), message).Error(); got != want {
			t.Errorf("%q gives %q, want %q", message, got, want)
		}
	}
}
