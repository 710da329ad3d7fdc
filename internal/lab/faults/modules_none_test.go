//go:build !salt

package faults

import (
	"testing"
	"time"

	"github.com/saltwire/saltwire/master"
	"github.com/saltwire/saltwire/minion"
)

// modules has none where only Go is at hand, since several need a server or Salt.
type modules struct{}

func newModules(*testing.T, time.Duration) *modules { return new(modules) }

func (*modules) equipMaster(*master.Config) {}

func (*modules) equipMinion(*minion.Config) {}

func (*modules) check(*site, int) {}
