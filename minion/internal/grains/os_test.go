//go:build salt

package grains

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"strings"
	"testing"

	"github.com/saltwire/saltwire/internal/lab/saltlab"
)

// saltsOSGrains prints the grains of each folder, which stands for a host's root.
const saltsOSGrains = `
import json, os, platform, sys, distro, salt.grains.core as core, salt.utils.files
sys.modules["lsb_release"] = None  # Salt's own packages lack it
for root in sys.argv[1:]:
    core._freedesktop_os_release = lambda: platform._parse_os_release(open(root + "/etc/os-release"))
    salt.utils.files.fopen = lambda path: open(root + path)
    os.path.isfile = lambda path: os.path.exists(path if path.startswith(root) else root + path)
    host = distro.LinuxDistribution(root_dir=root, include_lsb=False, include_uname=False, include_oslevel=False)
    core._linux_distribution = lambda: (host.id(), host.version(best=True), host.codename())
    grains = core._linux_distribution_data()
    if grains["osrelease"]:
        grains.update(core._osrelease_data(grains["os"], grains["osfullname"], grains["osrelease"]))
    print(json.dumps({name: value for name, value in grains.items() if name.startswith(("os", "lsb_"))}, sort_keys=True, separators=(",", ":")))
`

func TestOSGrainsAreThoseOfSalt(t *testing.T) {
	// Each has os-release, and then other files after their names. A semicolon ends a line.
	hosts := []string{
		`NAME="VMware Photon OS";ID=photon;VERSION="5.0";VERSION_ID=5.0;PRETTY_NAME="VMware Photon OS/Linux"|lsb-release|DISTRIB_ID="VMware Photon OS";DISTRIB_RELEASE="5.0";DISTRIB_CODENAME=Photon`,
		`NAME="openEuler";ID="openEuler";VERSION="22.03 (LTS-SP3)";VERSION_ID="22.03";PRETTY_NAME="openEuler 22.03 (LTS-SP3)"`,
		`NAME="Ubuntu";ID=ubuntu;ID_LIKE=debian;VERSION_ID="24.04";VERSION_CODENAME=noble|lsb-release|DISTRIB_ID=Ubuntu;DISTRIB_RELEASE=24.04;DISTRIB_CODENAME=noble`,
		`NAME="Pop!_OS";ID=pop;ID_LIKE="ubuntu debian";VERSION_ID="22.04";VERSION_CODENAME=jammy`,
		`NAME="Debian GNU/Linux";ID=debian;VERSION_CODENAME=forky;PRETTY_NAME="Debian GNU/Linux forky/sid"|debian_version|forky/sid`,
		`NAME="Red Hat Enterprise Linux";ID="rhel";VERSION="9.4 (Plow)";VERSION_ID="9.4";PRETTY_NAME="Red Hat Enterprise Linux 9.4 (Plow)"`,
		`NAME="Rocky Linux";ID="rocky";VERSION="9.4 (Blue Onyx)";VERSION_ID="9.4";PRETTY_NAME="Rocky Linux 9.4 (Blue Onyx)"`,
		`NAME="AlmaLinux";ID="almalinux";VERSION="9.4 (Seafoam Ocelot)";VERSION_ID="9.4";PRETTY_NAME="AlmaLinux 9.4 (Seafoam Ocelot)"`,
		`NAME="CentOS Linux";ID="centos";VERSION="7 (Core)";VERSION_ID="7";PRETTY_NAME="CentOS Linux 7 (Core)"|centos-release|CentOS Linux release 7.9.2009 (Core)`,
		`NAME="Fedora Linux";ID=fedora;VERSION="40 (Server Edition)";VERSION_ID=40;VERSION_CODENAME="";PRETTY_NAME="Fedora Linux 40 (Server Edition)"`,
		`NAME="Amazon Linux";ID="amzn";ID_LIKE="fedora";VERSION="2023";VERSION_ID="2023";PRETTY_NAME="Amazon Linux 2023"`,
		`NAME="Oracle Linux Server";ID="ol";ID_LIKE="fedora";VERSION="9.4";VERSION_ID="9.4";PRETTY_NAME="Oracle Linux Server 9.4"`,
		`NAME="openSUSE Leap";ID="opensuse-leap";VERSION="15.6";VERSION_ID="15.6";PRETTY_NAME="openSUSE Leap 15.6";CPE_NAME="cpe:/o:opensuse:leap:15.6"`,
		`NAME="SLES";ID="sles";VERSION="15-SP6";VERSION_ID="15.6";PRETTY_NAME="SUSE Linux Enterprise Server 15 SP6";CPE_NAME="cpe:/o:suse:sles:15:sp6"`,
		`NAME="SLES";ID="sles";VERSION_ID="16.0";PRETTY_NAME="S";CPE_NAME="cpe:/o:suse:sles:16:16.0";SUSE_SUPPORT_PRODUCT="SUSE Linux Micro";SUSE_SUPPORT_PRODUCT_VERSION="6.2"`,
		`NAME="Arch Linux";ID=arch;PRETTY_NAME="Arch Linux"`,
		`NAME="Unheard Of";ID=unheard;ID_LIKE=debian;VERSION_ID=07.1b;PRETTY_NAME="Unheard Of 7"`,
	}
	const names = "import salt.grains.core as c; print('\\n'.join([*c._OS_FAMILY_MAP, *c._OS_NAME_MAP, *c._OS_NAME_MAP.values()]))"
	for name := range strings.Lines(saltlab.Python(t, saltlab.Latest, names, "")) {
		hosts = append(hosts, fmt.Sprintf("NAME=%q;ID=other;VERSION_ID=8.10;VERSION_CODENAME=word", strings.TrimSpace(name)))
	}
	var roots []string
	for _, host := range hosts {
		root, parts := t.TempDir(), strings.Split("os-release|"+strings.ReplaceAll(host, ";", "\n"), "|")
		for ; len(parts) > 0; parts = parts[2:] {
			saltlab.WriteFiles(t, root, map[string]string{"etc/" + parts[0]: parts[1] + "\n"})
		}
		roots = append(roots, root)
	}
	answers := strings.Split(saltlab.Python(t, saltlab.Latest, saltsOSGrains, "", roots...), "\n")
	for i, root := range roots {
		grains := osGrains(os.DirFS(root), "Linux", "")
		maps.Copy(grains, LSB(os.DirFS(root)))
		maps.DeleteFunc(grains, func(name string, value any) bool { return name == "osarch" || value == nil })
		if got, _ := json.Marshal(grains); string(got) != answers[i] {
			t.Errorf("%s:\n got %s\nSalt %s", hosts[i], got, answers[i])
		}
	}
}
