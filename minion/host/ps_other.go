//go:build !linux

package host

import "github.com/saltwire/saltwire/minion/internal/function"

func psFunctions() function.Table { return nil }
