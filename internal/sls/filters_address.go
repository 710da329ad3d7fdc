package sls

import (
	"net/netip"
	"strconv"
	"strings"

	"github.com/saltwire/saltwire/internal/jinja"
	"github.com/saltwire/saltwire/internal/py"
)

func addressFilters() map[string]jinja.Filter {
	plain := func(f func(py.Value) py.Value) jinja.Filter {
		return with(func(v py.Value, p []py.Value) py.Value {
			if lazyFlag(p[0]) {
				panic(py.Decline("the options of a filter for addresses")) // which ranges are private varies with Python's release
			}
			return f(v)
		}, "options", nil)
	}
	test := func(versions ...int) jinja.Filter {
		return plain(func(v py.Value) py.Value {
			_, version := address(v)
			return version == versions[0] || version == versions[len(versions)-1]
		})
	}
	return map[string]jinja.Filter{
		"is_ip": test(4, 6), "is_ipv4": test(4), "is_ipv6": test(6),
		"ipv4":   plain(func(v py.Value) py.Value { return addresses(v, 4) }),
		"ipv6":   plain(func(v py.Value) py.Value { return addresses(v, 6) }),
		"ipaddr": plain(func(v py.Value) py.Value { return addresses(v, 4, 6) }),
		"ipwrap": jinja.Plain(func(v py.Value) py.Value {
			if _, ok := py.AsItems(v); !ok {
				return bracketed(v)
			}
			items := py.Collect(v)
			for i, item := range items {
				items[i] = bracketed(item)
			}
			return py.NewList(items...)
		}),
	}
}

// address returns the usual form of an address, which may have a prefix length, and its version. That is 0 for other text.
func address(v py.Value) (text string, version int) {
	if v == nil {
		return "", 0
	}
	s, ok := v.(string)
	host, length, hasLength := strings.Cut(s, "/")
	addr, err := netip.ParseAddr(host)
	bits, lengthErr := strconv.ParseUint(length, 10, 8)
	switch {
	case !ok, strings.Contains(s, "%"), addr.Is4In6(), err == nil && strings.Contains(length, "."):
		panic(py.Decline("the %s %.60s as an address", py.TypeName(v), py.Repr(v)))
	case err != nil, hasLength && (lengthErr != nil || int(bits) > addr.BitLen()):
		return "", 0
	}
	if text, version = addr.String(), 6; addr.Is4() {
		version = 4
	}
	if hasLength {
		text += "/" + strconv.FormatUint(bits, 10)
	}
	return text, version
}

// addresses returns the address, or those of a list, that have one of these versions, in that order.
func addresses(v py.Value, versions ...int) py.Value {
	items, isList := py.AsItems(v)
	if !isList {
		items = []py.Value{v}
	}
	found := py.NewList()
	for _, wanted := range versions {
		for _, item := range items {
			if text, version := address(item); version == wanted {
				found.Items = append(found.Items, text)
			}
		}
	}
	if isList {
		return found
	}
	first, _ := py.Item(found, int64(0))
	return first
}

func bracketed(v py.Value) py.Value {
	text, version := address(v)
	if version != 6 {
		return v
	} else if strings.Contains(text, "/") {
		panic(py.Raise(py.ValueError, "%s is not an address", text))
	}
	return "[" + text + "]"
}

func networkFunction(name string) function {
	if name != "ip_in_subnet" {
		return nil
	}
	return taking(func(s *Session, p []py.Value) py.Value {
		s.minion.Site.decline("utils", "network")
		text, _ := address(p[0])
		subnet, _ := address(p[1])
		addr, addrErr := netip.ParseAddr(text)
		network, err := netip.ParsePrefix(subnet)
		if addrErr != nil || err != nil || network != network.Masked() {
			panic(py.Decline("network.ip_in_subnet of anything but an address and a network"))
		}
		return network.Contains(addr)
	}, "ip_addr", py.Required, "cidr", py.Required)
}
