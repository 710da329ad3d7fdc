package host

import (
	"cmp"
	"context"
	"encoding/hex"
	"net"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/saltwire/saltwire/channel/message"
	"github.com/saltwire/saltwire/internal/match"
	"github.com/saltwire/saltwire/internal/pytext"
	"github.com/saltwire/saltwire/minion/internal/function"
	"github.com/saltwire/saltwire/minion/internal/values"
	"github.com/saltwire/saltwire/payload"
)

// selection are the arguments that choose among the host's addresses.
type selection struct {
	// Interface has globs: a list, or a text with commas.
	Interface       payload.Raw
	IncludeLoopback bool
}

// addresses returns those of one family, each with the length of its network, in order.
func (s selection) addresses(v6 bool) (all []netip.Prefix, err error) {
	var found []net.Addr
	if s.Interface.IsNil() {
		found, err = net.InterfaceAddrs()
	} else if found, err = s.named(); err != nil {
		return nil, err
	}
	for _, address := range found {
		if p, err := netip.ParsePrefix(address.String()); err == nil && p.Addr().Is6() == v6 && (s.IncludeLoopback || !p.Addr().IsLoopback()) {
			all = append(all, p)
		}
	}
	slices.SortFunc(all, func(a, b netip.Prefix) int { return a.Addr().Compare(b.Addr()) })
	return all, err
}

func (s selection) named() (found []net.Addr, _ error) {
	globs := s.Interface.Strings()
	if text, _ := s.Interface.Text(); values.IsText(s.Interface) {
		globs = strings.Split(strings.ReplaceAll(text, " ", ""), ",")
	} else if s.Interface.Kind() != payload.KindList || len(globs) != s.Interface.Len() {
		return nil, function.Decline("interface", "want a name or a list of names")
	}
	interfaces, err := net.Interfaces()
	for _, face := range interfaces {
		if slices.ContainsFunc(globs, func(glob string) bool { return match.Glob(glob, face.Name) }) {
			own, _ := face.Addrs() // an interface may go while it is read
			found = append(found, own...)
		}
	}
	return found, err
}

// networks returns those of the addresses, in order.
func (s selection) networks(v6 bool) (message.Names, error) {
	all, err := s.addresses(v6)
	for i := range all {
		all[i] = all[i].Masked()
	}
	slices.SortFunc(all, func(a, b netip.Prefix) int { return cmp.Or(a.Addr().Compare(b.Addr()), a.Bits()-b.Bits()) })
	var texts []string
	for _, p := range slices.Compact(all) {
		texts = append(texts, p.String())
	}
	return texts, err
}

type ipArgs struct {
	selection
	CIDR string
}

// list returns the addresses that lie in CIDR if that is given, and otherwise those of a type.
func (a ipArgs) list(v6 bool, kind string) (texts message.Names, _ error) {
	all, err := a.addresses(v6)
	for i := 0; i < len(all) && err == nil; i++ {
		wanted := true
		if a.CIDR != "" {
			wanted, err = inSubnet(a.CIDR, all[i].Addr())
		} else if kind == "public" || kind == "private" {
			wanted, err = isPrivate(all[i].Addr())
			wanted = wanted == (kind == "private")
		}
		if wanted {
			texts = append(texts, all[i].Addr().String())
		}
	}
	return slices.Compact(texts), err
}

// parseAddress declines the forms that Python's releases print or judge differently.
func parseAddress(argument, text string) (netip.Addr, error) {
	address, err := netip.ParseAddr(text)
	if err != nil || address.Zone() != "" || address.Is4In6() {
		return address, function.Decline(argument, "want a plain IPv4 or IPv6 address")
	}
	return address, nil
}

// parseNetwork reads an address, with a length or a mask if it has one. The host's bits stay.
func parseNetwork(argument, text string) (netip.Prefix, error) {
	first, second, divided := strings.Cut(text, "/")
	address, err := parseAddress(argument, first)
	length := address.BitLen()
	if mask, maskErr := netip.ParseAddr(second); maskErr == nil && mask.Is4() && address.Is4() {
		if length, _ = net.IPMask(mask.AsSlice()).Size(); length == 0 && !mask.IsUnspecified() {
			length = -1
		}
	} else if n, numberErr := strconv.ParseUint(second, 10, 8); numberErr == nil {
		length = int(n)
	} else if divided {
		length = -1
	}
	if p := netip.PrefixFrom(address, length); err == nil && p.IsValid() {
		return p, nil
	}
	return netip.Prefix{}, function.Decline(argument, "want a network such as 10.0.0.0/8")
}

// inSubnet is false, as in Salt, for a network whose host bits are set.
func inSubnet(cidr string, addresses ...netip.Addr) (bool, error) {
	network, err := parseNetwork("cidr", cidr)
	return network == network.Masked() && slices.ContainsFunc(addresses, network.Contains), err
}

// isPrivate is Python's, which takes all that is not reachable from everywhere. Its releases differ on a few special networks.
func isPrivate(address netip.Addr) (bool, error) {
	in := func(networks string) bool {
		return slices.ContainsFunc(strings.Fields(networks), func(p string) bool { return netip.MustParsePrefix(p).Contains(address) })
	}
	if in("192.0.0.0/24 64:ff9b:1::/48 2001::/23 2002::/16 3fff::/20") {
		return false, function.Decline("ip_addr", "Python's releases differ on whether "+address.String()+" is private")
	}
	return address.IsPrivate() || address.IsLoopback() || address.IsLinkLocalUnicast() ||
		in("0.0.0.0/8 192.0.2.0/24 198.18.0.0/15 198.51.100.0/24 203.0.113.0/24 240.0.0.0/4 ::/128 100::/64 2001:db8::/32"), nil
}

// bounds are the value of network.convert_cidr.
type bounds struct{ Network, Netmask, Broadcast string }

func boundsOf(p netip.Prefix) bounds {
	mask, last := net.CIDRMask(p.Bits(), p.Addr().BitLen()), p.Addr().AsSlice()
	for i := range last {
		last[i] |= ^mask[i]
	}
	text := func(octets []byte) string {
		address, _ := netip.AddrFromSlice(octets)
		return address.String()
	}
	return bounds{p.Masked().Addr().String(), text(mask), text(last)}
}

func reversePointer(address netip.Addr) (string, error) {
	parts, zone := strings.Split(address.String(), "."), ".in-addr.arpa"
	if address.Is6() {
		parts, zone = strings.Split(hex.EncodeToString(address.AsSlice()), ""), ".ip6.arpa"
	}
	slices.Reverse(parts)
	return strings.Join(parts, ".") + zone, nil
}

// lookupTime bounds the questions to the resolver.
const lookupTime = 5 * time.Second

// fullName is Python's socket.getfqdn: the first name with a dot that the name's address has.
func fullName(ctx context.Context, name string) string {
	ctx, cancel := context.WithTimeout(ctx, lookupTime)
	defer cancel()
	addresses, _ := net.DefaultResolver.LookupHost(ctx, name)
	if len(addresses) == 0 {
		return name
	}
	names, _ := net.DefaultResolver.LookupAddr(ctx, addresses[0])
	for _, found := range names {
		if found = strings.TrimSuffix(found, "."); strings.Contains(found, ".") {
			return found
		}
	}
	return strings.TrimSuffix(append(names, name)[0], ".")
}

type addressArgs struct {
	IPAddr string `salt:"required"`
}

func ofAddress[Out any](doc string, f func(netip.Addr) (Out, error)) *function.Function {
	return fact(doc, func(_ context.Context, a addressArgs) (any, error) {
		address, err := parseAddress("ip_addr", a.IPAddr)
		if err != nil {
			return nil, err
		}
		return f(address)
	})
}

func addressFunctions() function.Table {
	type ip4Args struct {
		ipArgs
		Type string
	}
	type networksArgs struct {
		selection
		Verbose function.Lacking
	}
	type cidrArgs struct {
		CIDR string `salt:"required"`
	}
	type bothArgs struct {
		addressArgs
		cidrArgs
	}
	type calcArgs struct {
		addressArgs
		Netmask payload.Raw
	}
	table := function.Table{
		"network.ip_addrs":     fact("Lists the IPv4 addresses.", func(_ context.Context, a ip4Args) (message.Names, error) { return a.list(false, a.Type) }),
		"network.ip_addrs6":    fact("Lists the IPv6 addresses.", func(_ context.Context, a ipArgs) (message.Names, error) { return a.list(true, "") }),
		"network.ip_networks":  fact("Lists the IPv4 networks.", func(_ context.Context, a networksArgs) (message.Names, error) { return a.networks(false) }),
		"network.ip_networks6": fact("Lists the IPv6 networks.", func(_ context.Context, a networksArgs) (message.Names, error) { return a.networks(true) }),
		"network.subnets6":     fact("Lists the IPv6 networks.", func(context.Context, function.None) (message.Names, error) { return selection{}.networks(true) }),
		"network.subnets": fact("Lists the IPv4 networks.", func(_ context.Context, a struct{ Interfaces payload.Raw }) (message.Names, error) {
			names := a.Interfaces.Strings()
			if !a.Interfaces.IsNil() && (names == nil || a.Interfaces.Kind() != payload.KindList && !values.IsText(a.Interfaces) || strings.ContainsAny(strings.Join(names, ""), "*?[, ")) {
				return nil, function.Decline("interfaces", "want a name or a list of names")
			}
			return selection{Interface: a.Interfaces}.networks(false)
		}),
		"network.in_subnet": fact("Says whether the host has an address in a network.", func(_ context.Context, a cidrArgs) (bool, error) {
			v4, err4 := ipArgs{CIDR: cmp.Or(a.CIDR, "none")}.list(false, "")
			v6, err6 := ipArgs{CIDR: cmp.Or(a.CIDR, "none")}.list(true, "")
			return len(v4)+len(v6) > 0, cmp.Or(err4, err6)
		}),
		"network.ip_in_subnet": fact("Says whether an address is in a network.", func(_ context.Context, a bothArgs) (bool, error) {
			address, err := parseAddress("ip_addr", a.IPAddr)
			inside, cidrErr := inSubnet(a.CIDR, address)
			return inside, cmp.Or(err, cidrErr)
		}),
		"network.convert_cidr": fact("Returns a network's address, mask and broadcast address.", func(_ context.Context, a cidrArgs) (any, error) {
			network, err := parseNetwork("cidr", a.CIDR)
			if err != nil {
				return nil, err
			}
			return boundsOf(network), nil
		}),
		"network.calc_net": fact("Returns the network of an address.", func(_ context.Context, a calcArgs) (string, error) {
			network, err := parseNetwork("ip_addr", a.IPAddr)
			if err == nil && !a.Netmask.IsNil() {
				network, err = parseNetwork("netmask", a.IPAddr+"/"+pytext.Str(a.Netmask))
			}
			return network.Masked().String(), err
		}),
		"network.is_private":   ofAddress("Says whether an address is private.", isPrivate),
		"network.is_loopback":  ofAddress("Says whether an address is a loopback one.", func(a netip.Addr) (bool, error) { return a.IsLoopback(), nil }),
		"network.reverse_ip":   ofAddress("Returns the name under which DNS has an address.", reversePointer),
		"network.get_hostname": fact("Returns the host's name.", func(context.Context, function.None) (string, error) { return os.Hostname() }),
		"network.get_fqdn": fact("Returns the host's full name.", func(ctx context.Context, _ function.None) (string, error) {
			name, err := os.Hostname()
			return fullName(ctx, name), err
		}),
	}
	table["network.ipaddrs"], table["network.ipaddrs6"] = table["network.ip_addrs"], table["network.ip_addrs6"]
	return table
}
