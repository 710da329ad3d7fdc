package host

import (
	"cmp"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/saltwire/saltwire/minion/internal/grains"
)

// A sign is a text in which a kind of virtual machine or container shows. An empty kind or subtype leaves that as it is.
type sign struct{ text, kind, subtype string }

// guestKind is the grains virtual and virtual_subtype.
type guestKind struct{ kind, subtype string }

// see applies the first of the signs that a text has, and reports whether there is one.
func (g *guestKind) see(text string, signs ...sign) bool {
	i := slices.IndexFunc(signs, func(s sign) bool { return strings.Contains(text, s.text) })
	if i >= 0 {
		g.kind, g.subtype = cmp.Or(signs[i].kind, g.kind), cmp.Or(signs[i].subtype, g.subtype)
	}
	return i >= 0
}

// virtual asks the host's programs, and then its files, as Salt does. It asks no service of a cloud.
func (s *survey) virtual() {
	g := guestKind{kind: "physical"}
	s.askPrograms(&g)
	root, rootErr := fs.Stat(s.root, ".")
	if first, err := fs.Stat(s.root, "proc/1/root"); err == nil && rootErr == nil && !os.SameFile(root, first) {
		g.subtype = "chroot"
	}
	switch id := after(strings.Fields(s.read("proc/self/status")), "envID:"); {
	case id == "0", id == "" && s.exists("proc/vz/version"):
		g.kind = "openvzhn"
	case id != "", s.exists("proc/vz/veinfo"):
		g.kind = "openvzve"
	}
	s.seeXen(&g)
	g.see(s.read("proc/cpuinfo"), sign{"QEMU Virtual CPU", "kvm", ""})
	g.see(s.read("sys/devices/virtual/dmi/id/product_name"), sign{"VirtualBox", "VirtualBox", ""}, sign{"RHEV Hypervisor", "kvm", "rhev"},
		sign{"oVirt Node", "kvm", "ovirt"}, sign{"Google", "gce", ""}, sign{"BHYVE", "bhyve", ""})
	g.see(s.read("proc/1/cgroup"), sign{":/lxc/", "container", "LXC"}, sign{":/kubepods/", "", "kubernetes"}, sign{":/libpod_parent/", "", "libpod"},
		sign{":/system.slice/docker", "container", "Docker"}, sign{":/docker/", "container", "Docker"}, sign{":/docker-ce/", "container", "Docker"})
	if g.see(s.read("proc/1/environ"), sign{"container=lxc", "container", "LXC"}); g.subtype != "" && g.kind == "physical" {
		g.kind = "virtual"
	}
	if g.kind == "qemu" || g.kind == "kvm" || g.kind == "xen" {
		s.seeCloud(&g)
	}
	if s.grains["virtual"], s.grains["virtual_subtype"] = g.kind, nil; g.subtype != "" {
		s.grains["virtual_subtype"] = g.subtype
	}
	for name := range strings.FieldsSeq("features features_list version version_info") {
		if g.kind != "xen" { // of which alone Salt tells more
			s.grains["virtual_hv_"+name] = nil
		}
	}
}

// askPrograms believes the first that works.
func (s *survey) askPrograms(g *guestKind) {
	if text, ok := s.run("virt-what"); ok {
		for line := range strings.Lines(text + "\n") {
			if g.see("\n"+line, sign{"\nkvm\n", "kvm", ""}, sign{"\nqemu\n", "qemu", ""}, sign{"\numl\n", "uml", ""}, sign{"\nxen\n", "xen", ""},
				sign{"lxc", "container", "LXC"}, sign{"docker", "container", "Docker"}, sign{"vmware", "VMware", ""}, sign{"parallels", "Parallels", ""},
				sign{"nutanix", "kvm", "Nutanix AHV"}, sign{"hyperv", "HyperV", ""}, sign{"ibm_power-kvm", "kvm", ""},
				sign{"ibm_power-lpar_shared", "LPAR", "shared"}, sign{"ibm_power-lpar_dedicated", "LPAR", "dedicated"}) {
				break
			}
		}
		return
	}
	if !s.has("virt-what") && (s.askSystemd(g) || s.askFirmware(g)) || !s.lspci || !s.exists("proc/bus/pci") {
		return
	}
	text, _ := s.run("lspci")
	g.see(strings.ToLower(text), sign{"vmware", "VMware", ""}, sign{"virtualbox", "VirtualBox", ""}, sign{"qemu", "kvm", ""}, sign{"virtio", "kvm", ""})
}

func (s *survey) askSystemd(g *guestKind) bool {
	text, ok := s.run("systemd-detect-virt")
	if ok && slices.Contains([]string{"qemu", "kvm", "oracle", "xen", "bochs", "chroot", "uml", "systemd-nspawn"}, text) {
		g.kind = text
		return true
	}
	return ok && g.see(text, sign{"vmware", "VMware", ""}, sign{"microsoft", "VirtualPC", ""}, sign{"lxc", "container", "LXC"},
		sign{"podman", "container", "Podman"}, sign{"docker", "container", "Docker"}, sign{"amazon", "Nitro", "Amazon EC2"})
}

func (s *survey) askFirmware(g *guestKind) bool {
	text, ok := s.run("dmidecode")
	if !ok {
		return false
	}
	both := func(a, b string, then sign) sign {
		if then.text = a; !strings.Contains(text, b) {
			then.text = "\x00"
		}
		return then
	}
	g.see(text, sign{"BHYVE", "bhyve", ""}, sign{"Manufacturer: oVirt", "kvm", "ovirt"}, sign{"Product Name: RHEV Hypervisor", "kvm", "rhev"},
		sign{"VirtualBox", "VirtualBox", ""}, sign{"VMware", "VMware", ""}, both(": Microsoft", "Virtual Machine", sign{kind: "VirtualPC"}),
		sign{"Parallels Software", "Parallels", ""}, sign{"Manufacturer: Google", "kvm", ""},
		both("Manufacturer: Nutanix", "Product Name: AHV", sign{kind: "kvm", subtype: "Nutanix AHV"}), sign{"Vendor: SeaBIOS", "kvm", ""},
		sign{"Vendor: QEMU", "kvm", ""}, sign{"Manufacturer: QEMU", "kvm", ""}, sign{"Vendor: Bochs", "kvm", ""}, sign{"Manufacturer: Bochs", "kvm", ""})
	return true
}

func (s *survey) seeXen(g *guestKind) {
	if !s.exists("proc/sys/xen") && !s.exists("sys/bus/xen") && !s.exists("proc/xen") {
		return
	}
	switch {
	case s.exists("proc/xen/xsd_kva"):
		g.subtype = "Xen Dom0"
	case s.grains["productname"] == "HVM domU":
		g.subtype = "Xen HVM DomU"
	case strings.Contains(s.read("proc/xen/capabilities"), "control_d"):
		g.subtype = "Xen Dom0"
	case s.exists("proc/xen/capabilities"), s.exists("sys/bus/xen/drivers/xenconsole"):
		g.subtype = "Xen PV DomU"
	case s.exists("sys/bus/xen"):
		text, _ := s.run("dmesg")
		g.see(strings.ToLower(text), sign{"xen:", "", "Xen PV DomU"})
	}
	g.see(strings.ToLower(g.subtype), sign{"dom", "xen", ""})
}

// seeCloud reads the firmware's description of the system.
func (s *survey) seeCloud(g *guestKind) {
	text, _ := s.run("dmidecode", "-t", "system")
	switch about := maps.Collect(grains.Pairs(text, ":")); {
	case strings.HasPrefix(about["Manufacturer"], "Amazon EC2"):
		if g.subtype = "Amazon EC2"; about["Product Name"] != "" {
			g.subtype += " (" + about["Product Name"] + ")"
		}
		if g.kind != "xen" {
			g.kind = "Nitro"
		}
	case strings.Contains(about["Version"], ".amazon"):
		g.subtype = "Amazon EC2"
	case strings.HasPrefix(about["Manufacturer"], "Nutanix") && strings.HasPrefix(about["Product Name"], "AHV"):
		g.subtype = "Nutanix AHV"
	}
}
