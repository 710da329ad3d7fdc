package minion

import (
	"cmp"
	"io/fs"
	"runtime"
	"slices"
	"strconv"
	"strings"
)

// osGrains derives the os grains from os-release. Without that file the kernel stands for the system.
func osGrains(root fs.FS, kernel, machine string) map[string]any {
	release := map[string]string{}
	for name, value := range pairs(readText(root, "etc/os-release", "usr/lib/os-release"), "=") {
		release[name] = strings.Trim(value, `"'`)
	}
	full := cmp.Or(release["NAME"], kernel)
	name, family := osName(release["ID"], full), osFamily(release["ID"], release["ID_LIKE"], kernel)
	grains := map[string]any{"os": name, "os_family": family, "osfullname": full, "osarch": osArch(family, machine)}
	if codename := release["VERSION_CODENAME"]; codename != "" {
		grains["oscodename"] = codename
	}
	version := release["VERSION_ID"]
	if version == "" {
		return grains
	}
	var parts []any
	for part := range strings.SplitSeq(version, ".") {
		if n, err := strconv.Atoi(part); err == nil {
			parts = append(parts, n)
		} else {
			parts = append(parts, part)
		}
	}
	if major, ok := parts[0].(int); ok {
		grains["osmajorrelease"] = major
	}
	grains["osrelease"], grains["osrelease_info"] = version, parts
	if slices.Contains([]string{"Debian", "FreeBSD", "Raspbian", "AlmaLinux"}, name) {
		full = name
	}
	if !slices.Contains([]string{"Ubuntu", "Pop", "NixOS"}, name) {
		version, _, _ = strings.Cut(version, ".")
	}
	grains["osfinger"] = full + "-" + version
	return grains
}

// osName is the system's name without the word Linux, unless Salt has another for it.
func osName(id, full string) string {
	known := map[string]string{"rhel": "RedHat", "ol": "OEL", "sles": "SUSE", "linuxmint": "Mint", "pop": "Pop", "almalinux": "AlmaLinux"}
	words := slices.DeleteFunc(strings.Fields(full), func(word string) bool { return word == "Linux" || word == "GNU/Linux" })
	return cmp.Or(known[id], strings.Join(words, " "), full)
}

func osFamily(id, like, kernel string) string {
	ids := strings.Fields(id + " " + like)
	for _, id := range ids {
		switch id {
		case "debian", "ubuntu":
			return "Debian"
		case "rhel", "fedora", "centos", "amzn":
			return "RedHat"
		case "suse", "sles", "opensuse":
			return "Suse"
		case "nixos":
			return "NixOS"
		case strings.ToLower(kernel):
			return kernel
		}
	}
	if len(ids) == 0 {
		return kernel
	}
	return capitalize(ids[len(ids)-1])
}

// osArch is the package manager's name for the processor.
func osArch(family, machine string) string {
	if family != "Debian" {
		return machine
	}
	return cmp.Or(map[string]string{"386": "i386", "arm": "armhf", "ppc64le": "ppc64el", "mipsle": "mipsel", "mips64le": "mips64el"}[runtime.GOARCH], runtime.GOARCH)
}

func capitalize(word string) string { return strings.ToUpper(word[:1]) + word[1:] }
