package host

import (
	"context"
	"net"
	"net/netip"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/saltwire/saltwire/channel/message"
	"github.com/saltwire/saltwire/minion/internal/proc"
)

// resolver is the grain dns.
type resolver struct {
	Nameservers    message.Names
	IP4Nameservers message.Names `json:"ip4_nameservers"`
	IP6Nameservers message.Names `json:"ip6_nameservers"`
	Sortlist       message.Names
	Domain         string
	Search         message.Names
	Options        message.Names
}

// parseResolver reads resolv.conf. As in Salt, only the first option of a line counts.
func parseResolver(text string) (r resolver) {
	add := func(list *message.Names, word string) {
		if !slices.Contains(*list, word) {
			*list = append(*list, word)
		}
	}
	for row := range proc.Rows(text) {
		words := row[1:]
		if comment := slices.IndexFunc(words, func(word string) bool { return word[0] == '#' || word[0] == ';' }); comment >= 0 {
			words = words[:comment]
		}
		switch directive := strings.ToLower(row[0]); {
		case directive == "search":
			r.Search = words
		case len(words) == 0:
		case directive == "domain":
			r.Domain = words[0]
		case directive == "options":
			add(&r.Options, words[0])
		case directive == "nameserver":
			if address, err := netip.ParseAddr(words[0]); err == nil {
				add(&r.Nameservers, address.String())
				add(map[bool]*message.Names{true: &r.IP4Nameservers, false: &r.IP6Nameservers}[address.Is4()], address.String())
			}
		case directive == "sortlist":
			for _, word := range words {
				if network, err := parseNetwork("", word); err == nil && network == network.Masked() {
					if first := network.Addr().AsSlice()[0]; network.Addr().Is4() && !strings.Contains(word, "/") { // the mask of its class
						network = netip.PrefixFrom(network.Addr(), [4]int{8, 8, 16, 24}[first>>6])
					}
					add(&r.Sortlist, boundsOf(network).Network+"/"+boundsOf(network).Netmask)
				}
			}
		}
	}
	return r
}

func (s *survey) network() {
	s.grains["dns"] = nil
	for _, file := range []string{"etc/resolv.conf", "run/systemd/resolve/resolv.conf"} {
		if s.exists(file) {
			s.grains["dns"] = parseResolver(s.read(file))
		}
	}
	if s.grains["ip_gw"], s.grains["ip4_gw"], s.grains["ip6_gw"] = nil, nil, nil; !s.has("ip") {
		return
	}
	s.grains["ip_gw"] = false
	for _, version := range []string{"4", "6"} {
		name := "ip" + version + "_gw"
		s.grains[name] = false
		routes, _ := s.run("ip", "-"+version, "route", "show")
		for row := range proc.Rows(routes) {
			if row[0] == "default" {
				if s.grains["ip_gw"], s.grains[name] = true, true; len(row) > 2 && row[1] == "via" {
					s.grains[name] = row[2]
				}
				break
			}
		}
	}
}

// names asks the resolver for the addresses of the host's name, and for the names of its addresses.
func (s *survey) names(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, lookupTime)
	defer cancel()
	var all sync.WaitGroup
	var v4, v6, names []string
	all.Go(func() {
		name, _ := os.Hostname()
		found, _ := net.DefaultResolver.LookupNetIP(ctx, "ip", name)
		for _, address := range found {
			if address = address.Unmap().WithZone(""); address.Is4() {
				v4 = append(v4, address.String())
			} else {
				v6 = append(v6, address.String())
			}
		}
	})
	own, _ := net.InterfaceAddrs()
	all.Go(func() {
		for _, address := range own {
			if network, ok := address.(*net.IPNet); ok && s.fqdns && network.IP.IsGlobalUnicast() {
				if found, _ := net.DefaultResolver.LookupAddr(ctx, network.IP.String()); len(found) > 0 {
					names = append(names, fullName(ctx, strings.TrimSuffix(found[0], ".")))
				}
			}
		}
	})
	all.Wait()
	s.grains["fqdn_ip4"], s.grains["fqdn_ip6"], s.grains["fqdns"] = sorted(v4), sorted(v6), sorted(names)
}
