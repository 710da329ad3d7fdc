//go:build salt

package interop

import (
	"testing"

	"github.com/saltwire/saltwire/internal/lab/saltlab"
)

func TestLabRunsRealSalt(t *testing.T) {
	master := saltlab.NewMaster(t, saltlab.Latest, nil)
	minion := master.NewMinion(saltlab.Latest, "web1", nil)
	master.Start()
	minion.Start()
	var answers map[string]string
	master.RunJSON(&answers, "salt", "-t", "60", "*", "test.version")
	if answers["web1"] != saltlab.Latest {
		t.Errorf("test.version gave %v", answers)
	}
	if usage := master.Usage(); usage.Processes < 2 || usage.CPU == 0 || usage.Memory < 10<<20 {
		t.Errorf("a real master cannot cost only %+v", usage)
	}
}
