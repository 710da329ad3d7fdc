package grains

import (
	"cmp"
	"context"
	"io/fs"
	"iter"
	"maps"
	"net"
	"net/netip"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/saltwire/saltwire/minion/internal/system"
)

// nameLookup bounds the wait for the host's full name.
const nameLookup = 2 * time.Second

// Core is minion.CoreGrains.
func Core(ctx context.Context) map[string]any {
	grains := system.KernelGrains()
	kernel, _ := grains["kernel"].(string)
	machine, _ := grains["cpuarch"].(string)
	maps.Copy(grains, osGrains(os.DirFS("/"), kernel, machine))
	maps.Copy(grains, map[string]any{"num_cpus": runtime.NumCPU(), "pid": os.Getpid(), "path": os.Getenv("PATH"), "shell": system.DefaultShell()})
	maps.Copy(grains, hardwareGrains(os.DirFS("/")))
	maps.Copy(grains, addressGrains())
	if host, err := os.Hostname(); err == nil {
		ctx, cancel := context.WithTimeout(ctx, nameLookup)
		defer cancel()
		canonical, _ := net.DefaultResolver.LookupCNAME(ctx, host)
		fqdn := cmp.Or(strings.TrimSuffix(canonical, "."), host)
		grains["localhost"], grains["fqdn"] = host, fqdn
		grains["host"], grains["domain"], _ = strings.Cut(fqdn, ".")
	}
	return grains
}

func readText(root fs.FS, names ...string) string {
	for _, name := range names {
		if text, err := fs.ReadFile(root, name); err == nil {
			return strings.TrimSpace(string(text))
		}
	}
	return ""
}

// Pairs yields the trimmed names and values of the lines that have a separator.
func Pairs(text, separator string) iter.Seq2[string, string] {
	return func(yield func(string, string) bool) {
		for line := range strings.Lines(text) {
			if name, value, ok := strings.Cut(line, separator); ok && !yield(strings.TrimSpace(name), strings.TrimSpace(value)) {
				return
			}
		}
	}
}

func hardwareGrains(root fs.FS) map[string]any {
	grains := map[string]any{}
	if id := readText(root, "etc/machine-id", "var/lib/dbus/machine-id"); id != "" {
		grains["machine_id"] = id
	}
	processors := 0
	for name, value := range Pairs(readText(root, "proc/cpuinfo"), ":") {
		switch name {
		case "processor":
			processors++
			grains["num_cpus"] = processors
		case "model name":
			grains["cpu_model"] = value
		}
	}
	for name, value := range Pairs(readText(root, "proc/meminfo"), ":") {
		if grain := map[string]string{"MemTotal": "mem_total", "SwapTotal": "swap_total"}[name]; grain != "" {
			kib, _ := strconv.ParseInt(strings.TrimSuffix(value, " kB"), 10, 64)
			grains[grain] = kib / 1024
		}
	}
	return grains
}

func addressGrains() map[string]any {
	interfaces, err := net.Interfaces()
	if err != nil {
		return nil
	}
	var all4, all6 []netip.Addr
	by4, by6, both, hardware := map[string][]string{}, map[string][]string{}, map[string][]string{}, map[string]string{}
	for _, face := range interfaces {
		var own4, own6 []netip.Addr
		addresses, _ := face.Addrs() // an interface may go while it is read
		for _, address := range addresses {
			if prefix, err := netip.ParsePrefix(address.String()); err == nil && prefix.Addr().Is4() {
				own4 = append(own4, prefix.Addr())
			} else if err == nil {
				own6 = append(own6, prefix.Addr())
			}
		}
		by4[face.Name], by6[face.Name], both[face.Name] = texts(own4), texts(own6), texts(slices.Concat(own4, own6))
		all4, all6 = append(all4, own4...), append(all6, own6...)
		hardware[face.Name] = cmp.Or(face.HardwareAddr.String(), "00:00:00:00:00:00")
	}
	sorted := func(addresses []netip.Addr) []string {
		slices.SortFunc(addresses, netip.Addr.Compare)
		return texts(slices.Compact(addresses))
	}
	return map[string]any{
		"ipv4": sorted(all4), "ipv6": sorted(all6),
		"ip4_interfaces": by4, "ip6_interfaces": by6, "ip_interfaces": both, "hwaddr_interfaces": hardware,
	}
}

func texts(addresses []netip.Addr) []string {
	list := make([]string, len(addresses))
	for i, address := range addresses {
		list[i] = address.String()
	}
	return list
}

// otherCoreGrains are those that Salt reports on Linux, always or on some hosts, and that Core does not look for.
var otherCoreGrains = strings.Fields(`biosreleasedate biosvendor biosversion boardname ca_truststore cpu_flags cwd disks dns efi efi-secure-boot fc_wwn
	fibre_channel_host fqdn_ip4 fqdn_ip6 fqdns gpus groupname init ip4_gw ip6_gw ip_gw iscsi_iqn kernelparams locale_info lsb_distrib_codename
	lsb_distrib_description lsb_distrib_id lsb_distrib_release lvm manufacturer mdadm num_gpus nvme_nqn package productname ps
	pythonexecutable pythonpath pythonrelease pythonrelease_info pythonversion saltpath selinux serialnumber ssds systemd systempath transactional username uuid
	virtual virtual_hv_features virtual_hv_features_list virtual_hv_version virtual_hv_version_info virtual_subtype zfs_feature_flags zfs_support zmqversion`)
