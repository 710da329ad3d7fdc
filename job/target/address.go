package target

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math/bits"
	"net/netip"
	"strconv"
	"strings"

	"github.com/saltwire/saltwire/payload"
)

// address matches the ipv4 or ipv6 grain against a network.
type address struct {
	network        netip.Prefix
	expectUncached bool
}

func (a address) match(s *subject) bool {
	if len(s.data(false)) == 0 {
		return s.fleet != nil && a.expectUncached
	}
	name := "ipv6"
	if a.network.Addr().Is4() {
		name = "ipv4"
	}
	grain := s.Grains.Get(name)
	for item := range grain.Items() {
		if a.contains(item) {
			return true
		}
	}
	return a.contains(grain)
}

func (a address) contains(value payload.Raw) bool {
	text, ok := value.Text()
	if !ok {
		return false
	}
	addr, err := netip.ParseAddr(text)
	return err == nil && a.network.Contains(addr.WithZone(""))
}

// parseNetwork reads an address, alone or with a length, a netmask or a host mask.
func parseNetwork(expr string) (netip.Prefix, error) {
	host, mask, hasMask := strings.Cut(expr, "/")
	addr, err := netip.ParseAddr(host)
	if err != nil {
		return netip.Prefix{}, errors.New("not an IP address or network")
	}
	length := addr.BitLen()
	if hasMask {
		length = maskLength(mask, addr.Is4())
	}
	network := netip.PrefixFrom(addr, length)
	switch {
	case !network.IsValid():
		return network, errors.New("not a valid prefix length or mask")
	case network != network.Masked():
		return network, fmt.Errorf("host bits are set; the network is %s", network.Masked())
	}
	return network, nil
}

// maskLength returns -1 for what is not a mask.
func maskLength(mask string, is4 bool) int {
	if n, err := strconv.ParseUint(mask, 10, 8); err == nil {
		return int(n)
	}
	addr, err := netip.ParseAddr(mask)
	if err != nil || !is4 || !addr.Is4() {
		return -1
	}
	value := binary.BigEndian.Uint32(addr.AsSlice())
	for _, netmask := range []uint32{value, ^value} {
		if ones := bits.OnesCount32(netmask); bits.LeadingZeros32(^netmask) == ones {
			return ones
		}
	}
	return -1
}
