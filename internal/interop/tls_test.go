//go:build salt

package interop

import "github.com/saltwire/saltwire/internal/saltlab"

var mutualTLS = saltlab.MutualTLS
