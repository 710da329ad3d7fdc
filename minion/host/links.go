package host

import (
	"cmp"
	"context"
	"encoding/binary"
	"encoding/hex"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/saltwire/saltwire/internal/pytext"
	"github.com/saltwire/saltwire/minion/internal/function"
	"github.com/saltwire/saltwire/minion/internal/proc"
	"github.com/saltwire/saltwire/minion/internal/system"
	"github.com/saltwire/saltwire/minion/internal/values"
	"github.com/saltwire/saltwire/payload"
)

// A link is a network interface.
type link struct {
	name      string
	Up        bool
	Parent    string        `json:"parent,omitempty"`
	Hwaddr    string        `json:"hwaddr,omitempty"`
	Inet      []payload.Raw `json:"inet,omitempty"`
	Inet6     []payload.Raw `json:"inet6,omitempty"`
	Secondary []payload.Raw `json:"secondary,omitempty"`
}

// after returns the word that follows another, or "".
func after(words []string, word string) string {
	if i := slices.Index(words, word); i >= 0 && i+1 < len(words) {
		return words[i+1]
	}
	return ""
}

// parseLinks reads the output of "ip addr", whose words are the ones that Salt reports.
func parseLinks(text string) (links []*link) {
	l := new(link)
	for row := range proc.Rows(text) {
		switch {
		case len(row) < 2:
		case len(row) > 2 && strings.HasSuffix(row[0], ":") && strings.HasPrefix(row[2], "<"):
			l = &link{Up: slices.Contains(strings.Split(strings.Trim(row[2], "<>"), ","), "UP")}
			l.name, l.Parent, _ = strings.Cut(strings.TrimSuffix(row[1], ":"), "@")
			links = append(links, l)
		case strings.HasPrefix(row[0], "link"):
			l.Hwaddr = row[1]
		case row[0] == "inet" || row[0] == "inet6":
			l.add(row)
		}
	}
	return links
}

func (l *link) add(row []string) {
	var entry payload.Builder
	list := &l.Inet
	if slices.Contains(row, "secondary") {
		list = &l.Secondary
		entry.Text("type", row[0])
	} else if row[0] == "inet6" {
		list = &l.Inet6
	}
	address, length, divided := strings.Cut(row[1], "/") // the length of a link to a peer stands behind the peer
	entry.Text("address", address)
	switch bits, _ := strconv.Atoi(cmp.Or(length, "32")); {
	case row[0] == "inet" && (bits < 1 || bits > 32):
		entry.Text("netmask", "")
	case row[0] == "inet":
		entry.Text("netmask", net.IP(net.CIDRMask(bits, 32)).String())
	case divided:
		entry.Text("prefixlen", length)
	default:
		entry.Int("prefixlen", 32)
	}
	if row[0] == "inet" {
		entry.Raw("broadcast", values.TextOrNil(after(row, "brd"))).Text("label", row[len(row)-1])
	} else {
		entry.Raw("scope", values.TextOrNil(after(row, "scope")))
	}
	*list = append(*list, entry.Build())
}

func readLinks(ctx context.Context) ([]*link, error) {
	text, err := output(ctx, "ip", "addr", "show")
	return parseLinks(text), err
}

// ofLink defines a function of one interface. As in Salt, the value for a wrong name is a text that lists the right ones.
func ofLink(doc string, value func(*link) any) *function.Function {
	type ifaceArgs struct {
		Iface string `salt:"required"`
	}
	return fact(doc, func(ctx context.Context, a ifaceArgs) (any, error) {
		links, err := readLinks(ctx)
		var names []string
		for _, l := range links {
			if names = append(names, l.name); l.name == a.Iface {
				return value(l), nil
			}
		}
		return `Interface "` + a.Iface + `" not in available interfaces: "` + strings.Join(names, `", "`) + `"`, err
	})
}

type route struct{ AddrFamily, Destination, Gateway, Netmask, Flags, Interface string }

// parseNetstat reads "netstat -rn" for one family.
func parseNetstat(family, text string) (routes []route) {
	rows := slices.Collect(proc.Rows(text))
	for _, row := range rows[min(2, len(rows)):] {
		if family == "inet" && len(row) > 7 {
			routes = append(routes, route{family, row[0], row[1], row[2], row[3], row[7]})
		} else if family == "inet6" && (len(row) == 6 || len(row) == 7) {
			routes = append(routes, route{family, row[0], row[1], "", row[2], row[len(row)-1]})
		}
	}
	return routes
}

// parseRoutes reads "ip route" for one family. Salt reports a gateway only for a default route, and the device of no other route that has one.
func parseRoutes(family, text string) (routes []route) {
	for row := range proc.Rows(text) {
		row = append(row, "", "", "", "")
		r, device := route{family, row[0], "::", "", "U", ""}, row[1:3]
		switch network, err := parseNetwork("", row[0]); {
		case row[0] == "default":
			if r.Destination, r.Gateway, r.Flags, device = "::/0", row[2], "UG", row[3:5]; family == "inet" {
				r.Destination, r.Netmask = "0.0.0.0", "0.0.0.0"
			}
		case row[0] == "local" && family == "inet6":
			r.Destination, device = row[1]+"/128", row[2:4]
		case err != nil: // one of another type, such as unreachable
			continue
		case family == "inet":
			r.Destination, r.Gateway, r.Netmask = boundsOf(network).Network, "0.0.0.0", boundsOf(network).Netmask
		}
		r.Interface = after(device, "dev")
		routes = append(routes, r)
	}
	return routes
}

type familyArgs struct{ Family payload.Raw }

// routes uses netstat where there is one, as Salt does, since the two programs give different flags.
func (a familyArgs) routes(ctx context.Context) ([]route, error) {
	families := []string{"inet", "inet6"}
	if family, _ := a.Family.Text(); slices.Contains(families, family) {
		families = []string{family}
	} else if !a.Family.IsNil() {
		return nil, function.Worded("ERROR: Invalid address family " + pytext.Str(a.Family))
	}
	routes := []route{}
	for _, family := range families {
		parse, command := parseNetstat, []string{"netstat", "-A", family, "-rn"}
		if system.Which("netstat") == "" {
			parse, command = parseRoutes, []string{"ip", "-f", family, "route", "show", "table", map[string]string{"inet": "main", "inet6": "all"}[family]}
		}
		answer, err := ask(ctx, command[0], command[1:]...) // a host without IPv6 has an error for it, and no routes
		if err != nil {
			return nil, err
		}
		routes = append(routes, parse(family, answer.Stdout)...)
	}
	return routes, nil
}

// endpoint reads one of /proc/net/tcp, whose address is in words of the host's byte order.
func endpoint(text string) (string, uint64) {
	digits, portDigits, _ := strings.Cut(text, ":")
	octets, _ := hex.DecodeString(digits)
	for i := 0; i+4 <= len(octets); i += 4 {
		binary.NativeEndian.PutUint32(octets[i:], binary.BigEndian.Uint32(octets[i:]))
	}
	address, _ := netip.AddrFromSlice(octets)
	port, _ := strconv.ParseUint(portDigits, 16, 16)
	return address.Unmap().String(), port
}

func activeTCP(context.Context, function.None) (payload.Raw, error) {
	v4, err := proc.Read("net/tcp")
	v6, _ := proc.Read("net/tcp6") // which a host may lack
	var all payload.Builder
	count := int64(0)
	for row := range proc.Rows(v4 + v6) {
		if len(row) > 3 && row[3] == "01" {
			local, localPort := endpoint(row[1])
			remote, remotePort := endpoint(row[2])
			all.Entry(payload.AppendInt(nil, count), new(payload.Builder).Text("local_addr", local).Int("local_port", int64(localPort)).
				Text("remote_addr", remote).Int("remote_port", int64(remotePort)).Build())
			count++
		}
	}
	return all.Build(), err
}

func linkFunctions() function.Table {
	hwaddr := ofLink("Returns an interface's hardware address.", func(l *link) any { return l.Hwaddr })
	return function.Table{
		"network.hw_addr": hwaddr, "network.hwaddr": hwaddr,
		"network.interfaces": fact("Describes the network interfaces.", func(ctx context.Context, _ function.None) (payload.Map, error) {
			links, err := readLinks(ctx)
			all := payload.Map{}
			for _, l := range links {
				all = append(all, payload.Pair{Key: l.name, Value: l})
			}
			return all, err
		}),
		"network.interface": ofLink("Describes an interface's IPv4 addresses.", func(l *link) any {
			if l.Inet == nil {
				return ""
			}
			return l.Inet
		}),
		"network.interface_ip": ofLink("Returns an interface's first IPv4 address.", func(l *link) any { return values.OrText(append(l.Inet, nil)[0].Get("address"), "") }),
		"network.active_tcp":   fact("Lists the established TCP connections.", activeTCP),
		"network.routes":       fact("Lists the routes.", func(ctx context.Context, a familyArgs) ([]route, error) { return a.routes(ctx) }),
		"network.default_route": fact("Lists the default routes.", func(ctx context.Context, a familyArgs) ([]route, error) {
			routes, err := a.routes(ctx)
			return slices.DeleteFunc(routes, func(r route) bool { return !slices.Contains([]string{"0.0.0.0", "::/0", "default"}, r.Destination) }), err
		}),
	}
}
