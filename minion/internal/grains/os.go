package grains

import (
	"cmp"
	"fmt"
	"io/fs"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
)

// osNames are Salt's for the systems whose own it does not use, by the first ten letters of those.
var osNames = map[string]string{
	"redhatente": "RedHat", "gentoobase": "Gentoo", "archarm": "Arch ARM", "arch": "Arch", "debian": "Debian", "raspbian": "Raspbian",
	"fedoraremi": "Fedora", "pidora": "Fedora", "chapeau": "Chapeau", "korora": "Korora", "amazonami": "Amazon", "alt": "ALT",
	"enterprise": "OEL", "oracleserv": "OEL", "cloudserve": "CloudLinux", "cloudlinux": "CloudLinux", "virtuozzo": "Virtuozzo",
	"almalinux": "AlmaLinux", "almalinuxk": "AlmaLinux", "scientific": "ScientificLinux", "synology": "Synology", "nilrt": "NILinuxRT",
	"poky": "Poky", "manjaro": "Manjaro", "manjarolin": "Manjaro", "univention": "Univention", "antergos": "Antergos", "sles": "SUSE",
	"void": "Void", "slesexpand": "RES", "linuxmint": "Mint", "neon": "KDE neon", "pop": "Pop", "pop!_os": "Pop", "rocky": "Rocky",
	"alibabaclo": "Alinux", "mendel": "Mendel", "photon": "VMware Photon OS", "astra(orel": "AstraLinuxCE", "astra(smol": "AstraLinuxSE",
	"darwin": "MacOS",
}

// osFamilies lists the members of each. Any other system is its own family: Salt does not go by ID_LIKE.
var osFamilies = map[string]string{
	"RedHat": "Fedora,Chapeau,Korora,FedBerry,CentOS,CentOS Stream,GoOSe,Scientific,ScientificLinux,Amazon,CloudLinux,Virtuozzo,AlmaLinux," +
		"AlmaLinux Kitten,OVS,OEL,XCP,XCP-ng,XenServer,RES,Sangoma,VMware Photon OS,AlterOS,RED OS,ALT,Rocky,Alinux,openEuler",
	"Debian": "Ubuntu,Mint,Trisquel,GCEL,Linaro,elementary OS,elementary,Univention,Raspbian,Devuan,antiX,Kali,Parrot OS,neon,KDE neon," +
		"Cumulus,Deepin,IDMS,TurnKey,Pop,AstraLinuxCE,AstraLinuxSE,Mendel,OSMC",
	"Suse": "SLES,SLED,SLES_SAP,SUSE,SUSE Enterprise Server,SUSE  Enterprise Server,openSUSE,openSUSE Leap,openSUSE Tumbleweed,alfaLinux,alfaLinux Rise",
	"Arch": "Arch ARM,Manjaro,Manjaro ARM,Antergos,EndeavourOS", "Gentoo": "Funtoo", "Mandriva": "Mandrake", "Slackware": "Slamd64",
	"Bluewhite": "Bluewhite64", "VMware": "VMwareESX",
}

// distribution is what the files of a distribution say.
type distribution struct{ name, full, version, codename string }

func readAssignments(root fs.FS, names ...string) map[string]string {
	values := map[string]string{}
	for name, value := range Pairs(readText(root, names...), "=") {
		values[name] = strings.Trim(value, `"'`)
	}
	return values
}

// readSystem reads os-release, and lsb-release where that names a system. Without them the kernel stands for it.
func readSystem(root fs.FS, kernel string) distribution {
	release, lsb := readAssignments(root, "etc/os-release", "usr/lib/os-release"), readAssignments(root, "etc/lsb-release")
	full := strings.TrimSpace(cmp.Or(release["NAME"], lsb["DISTRIB_ID"], kernel))
	s := distribution{osName(full), full, lsb["DISTRIB_RELEASE"], lsb["DISTRIB_CODENAME"]}
	if lsb["DISTRIB_ID"] == "" {
		s.version, s.codename = cmp.Or(release["VERSION_ID"], s.version), release["PRETTY_NAME"]
		if codename, ok := release["VERSION_CODENAME"]; ok {
			s.codename = codename
		}
		if cpe := release["CPE_NAME"]; strings.Contains(cpe, ":suse:") || strings.Contains(cpe, ":opensuse:") {
			if s.name = "SUSE"; full == "openSUSE Leap" {
				s.full = "Leap"
			}
		}
	}
	switch {
	case strings.Contains(s.codename, "CentOS Linux"): // whose os-release has only the major version
		s.version = cmp.Or(regexp.MustCompile(`\d[\d.]*`).FindString(readText(root, "etc/centos-release")), s.version)
	case s.codename == "" || strings.Contains(s.codename, "Red Hat") || s.name == "Rocky" || s.name == "AlmaLinux":
		_, bracketed, _ := strings.Cut(release["VERSION"], "(")
		if bracketed, _, _ = strings.Cut(bracketed, ")"); release["VERSION_CODENAME"] != "" {
			s.codename = release["VERSION_CODENAME"]
		} else if _, emptied := release["VERSION_CODENAME"]; !emptied {
			s.codename = bracketed
		}
	}
	if s.version = cmp.Or(s.version, release["VERSION_ID"]); s.version == "" && s.name == "Debian" {
		s.version = readText(root, "etc/debian_version")
	}
	if product := release["SUSE_SUPPORT_PRODUCT"]; product != "" {
		s.version = release["SUSE_SUPPORT_PRODUCT_VERSION"]
		s.codename = cmp.Or(release["SUSE_PRETTY_NAME"], product+" "+s.version)
		if product == "SUSE Linux Micro" {
			s.full = "SL-Micro"
		}
	}
	return s
}

func osGrains(root fs.FS, kernel, machine string) map[string]any {
	s := readSystem(root, kernel)
	family := s.name
	for name, members := range osFamilies {
		if slices.Contains(strings.Split(members, ","), s.name) {
			family = name
		}
	}
	grains := map[string]any{"os": s.name, "os_family": family, "osfullname": s.full, "oscodename": s.codename, "osrelease": s.version, "osarch": osArch(family, machine)}
	if s.version == "" {
		return grains
	}
	var parts []any
	for part := range strings.SplitSeq(s.version, ".") {
		if n, err := strconv.ParseUint(part, 10, 63); err == nil {
			parts = append(parts, n)
		} else {
			parts = append(parts, part)
		}
	}
	if major, ok := parts[0].(uint64); ok {
		grains["osmajorrelease"] = major
	}
	if slices.Contains([]string{"Debian", "FreeBSD", "Raspbian", "AlmaLinux"}, s.name) {
		s.full = s.name
	}
	if !slices.Contains([]string{"Ubuntu", "Pop", "NixOS"}, s.name) {
		s.version = fmt.Sprint(parts[0])
	}
	grains["osrelease_info"], grains["osfinger"] = parts, s.full+"-"+s.version
	return grains
}

// osName is the system's name without the word Linux, unless Salt has another for it.
func osName(full string) string {
	name := strings.TrimSpace(regexp.MustCompile(`(?i)\W(gnu/)?linux`).ReplaceAllString(full, ""))
	short := strings.ToLower(strings.ReplaceAll(name, " ", ""))
	return cmp.Or(osNames[short[:min(10, len(short))]], name)
}

// osArch is the package manager's name for the processor.
func osArch(family, machine string) string {
	if family != "Debian" {
		return machine
	}
	return cmp.Or(map[string]string{"386": "i386", "arm": "armhf", "ppc64le": "ppc64el", "mipsle": "mipsel", "mips64le": "mips64el"}[runtime.GOARCH], runtime.GOARCH)
}

// LSB returns the grains lsb_distrib_*. A nil value says that the host has none of that name.
func LSB(root fs.FS) map[string]any {
	release, lsb := readAssignments(root, "etc/os-release", "usr/lib/os-release"), readAssignments(root, "etc/lsb-release")
	found := map[string]any{"lsb_distrib_id": nil, "lsb_distrib_release": nil, "lsb_distrib_codename": nil, "lsb_distrib_description": nil}
	set := func(grain string, from map[string]string, names ...string) {
		for _, name := range slices.Backward(names) {
			if value, ok := from[name]; ok {
				found["lsb_distrib_"+grain] = value
			}
		}
	}
	for _, grain := range []string{"id", "release", "codename", "description"} {
		set(grain, lsb, "DISTRIB_"+strings.ToUpper(grain))
	}
	if lsb["DISTRIB_ID"] == "" {
		set("id", release, "NAME")
		set("release", release, "VERSION_ID")
		set("codename", release, "VERSION_CODENAME", "PRETTY_NAME")
	}
	codename, _ := found["lsb_distrib_codename"].(string)
	if _, bracketed, ok := strings.Cut(codename, "("); ok && (release["ID"] == "rocky" || release["ID"] == "almalinux") {
		found["lsb_distrib_codename"], _, _ = strings.Cut(bracketed, ")")
	} else if strings.Contains(codename, "CentOS Linux 7") || strings.Contains(codename, "CentOS Linux 8") {
		found["lsb_distrib_release"] = nil
	}
	return found
}
