package host

import (
	"cmp"
	"context"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/saltwire/saltwire/channel/message"
	"github.com/saltwire/saltwire/minion/internal/command"
	"github.com/saltwire/saltwire/minion/internal/grains"
	"github.com/saltwire/saltwire/minion/internal/proc"
	"github.com/saltwire/saltwire/minion/internal/system"
)

// grainOptions are Salt's enable_lspci, enable_gpu_grains and enable_fqdns_grains.
type grainOptions struct{ lspci, gpus, fqdns bool }

// A survey finds the grains of a host. A nil value says that it has none of that name.
type survey struct {
	grainOptions
	root fs.FS
	// run returns the output of a program, and whether the host has it and it has succeeded.
	run    func(program string, args ...string) (string, bool)
	has    func(program string) bool
	grains map[string]any
}

// programTime bounds each program that tells of the host.
const programTime = 10 * time.Second

func (o grainOptions) find(ctx context.Context) (map[string]any, error) {
	s := survey{grainOptions: o, root: os.DirFS("/"), grains: grains.LSB(os.DirFS("/"))}
	s.has = func(program string) bool { return system.Which(program) != "" }
	s.run = func(program string, args ...string) (string, bool) {
		ctx, cancel := context.WithTimeout(ctx, programTime)
		defer cancel()
		answer, err := system.Ask(ctx, program, args...)
		return answer.Stdout, err == nil && answer.Code == 0
	}
	s.hardware()
	s.virtual()
	s.software()
	s.storage()
	s.network()
	s.names(ctx)
	s.process(ctx)
	return s.grains, nil
}

func (s *survey) read(name string) string {
	text, _ := fs.ReadFile(s.root, name) // what cannot be read says nothing
	return strings.ToValidUTF8(string(text), "\uFFFD")
}

func (s *survey) exists(name string) bool {
	_, err := fs.Stat(s.root, name)
	return err == nil
}

func (s *survey) hardware() {
	s.grains["cpu_flags"] = message.Names{}
	for line := range strings.Lines(s.read("proc/cpuinfo")) {
		if name, flags, _ := strings.Cut(line, ":"); strings.TrimSpace(name) == "flags" || strings.TrimSpace(name) == "Features" {
			s.grains["cpu_flags"] = message.Names(strings.Fields(flags))
		}
	}
	if s.grains["gpus"], s.grains["num_gpus"] = (message.Names{}), 0; s.gpus {
		s.graphics()
	}
	s.firmware()
	secure, _ := fs.Glob(s.root, "sys/firmware/efi/efivars/SecureBoot-*")
	s.grains["efi"] = s.exists("sys/firmware/efi/efivars") || s.exists("sys/firmware/efi/vars")
	s.grains["efi-secure-boot"] = len(secure) == 1 && strings.HasSuffix(s.read(secure[0]), "\x01")
}

// firmware reads the tables of a PC, or the device tree of a board. Where only a program could tell, the grains stay unknown.
func (s *survey) firmware() {
	files := map[string]string{
		"biosversion": "bios_version", "biosvendor": "bios_vendor", "biosreleasedate": "bios_date", "boardname": "board_name",
		"productname": "product_name", "manufacturer": "sys_vendor", "uuid": "product_uuid", "serialnumber": "product_serial",
	}
	if !s.exists("sys/class/dmi/id") && (s.has("dmidecode") || s.has("fw_printenv")) {
		return
	}
	for name := range files {
		s.grains[name] = nil
	}
	tree := func(name string) string { return strings.TrimRight(s.read("proc/device-tree/"+name), "\x00") }
	if maker, product, named := strings.Cut(tree("model"), ","); named {
		s.grains["manufacturer"], s.grains["productname"] = maker, product
	} else if maker != "" {
		s.grains["productname"] = maker
	}
	if serial := cmp.Or(tree("serial-number"), tree("system-id")); serial != "" {
		s.grains["serialnumber"] = serial
	}
	for name, file := range files {
		if text, err := fs.ReadFile(s.root, "sys/class/dmi/id/"+file); err == nil {
			if s.grains[name] = strings.ToValidUTF8(strings.TrimSpace(string(text)), "\uFFFD"); name == "uuid" {
				s.grains[name] = strings.ToLower(strings.TrimSpace(string(text)))
			}
		}
	}
}

func (s *survey) graphics() {
	text, _ := s.run("lspci", "-vmm")
	gpus := []map[string]string{}
	for paragraph := range strings.SplitSeq(text, "\n\n") {
		device := maps.Collect(grains.Pairs(paragraph, ":"))
		if !slices.Contains([]string{"3d controller", "display controller", "processing accelerators", "vga compatible controller"}, strings.ToLower(device["Class"])) {
			continue
		}
		words := strings.FieldsFunc(strings.ToLower(device["Vendor"]), func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) })
		vendors := []string{"nvidia", "amd", "ati", "intel", "vmware", "matrox", "aspeed", "unknown"}
		known := slices.IndexFunc(vendors, func(vendor string) bool { return vendor == "unknown" || slices.Contains(words, vendor) })
		gpus = append(gpus, map[string]string{"vendor": vendors[known], "model": device["Device"]})
	}
	s.grains["gpus"], s.grains["num_gpus"] = gpus, len(gpus)
}

func (s *survey) software() {
	s.grains["init"], s.grains["transactional"], s.grains["systemd"], s.grains["selinux"] = s.initSystem(), s.has("transactional-update"), nil, nil
	if s.grains["ps"] = processList; s.grains["virtual"] == "openvzhn" {
		delete(s.grains, "ps")
	}
	if s.has("systemctl") {
		text, _ := s.run("systemctl", "--version")
		first, rest, _ := strings.Cut(text, "\n")
		features, _, _ := strings.Cut(rest, "\n")
		s.grains["systemd"] = map[string]string{"version": cmp.Or(after(strings.Fields(first), "systemd"), "UNDEFINED"), "features": features}
	}
	if s.has("selinuxenabled") {
		selinux := map[string]any{}
		if _, selinux["enabled"] = s.run("selinuxenabled"); s.has("getenforce") {
			selinux["enforced"], _ = s.run("getenforce")
		}
		s.grains["selinux"] = selinux
	}
	if words, err := command.SplitWords(s.read("proc/cmdline")); err == nil && words != nil {
		var parameters [][2]any
		for _, word := range words {
			parts := strings.Split(word, "=")
			if parameters = append(parameters, [2]any{parts[0]}); len(parts) == 2 { // as in Salt, one with more signs has no value
				parameters[len(parameters)-1][1] = strings.Trim(parts[1], `"`)
			}
		}
		s.grains["kernelparams"] = parameters
	}
}

func (s *survey) initSystem() string {
	words := strings.Fields(strings.ReplaceAll(s.read("proc/1/cmdline"), "\x00", " "))
	switch {
	case s.exists("run/systemd/system"):
		return "systemd"
	case len(words) > 0 && strings.HasSuffix(system.Which(words[0]), "bin/init"):
		program := strings.ToLower(s.read(system.Which(words[0])[1:]))
		for _, name := range []string{"upstart", "sysvinit", "systemd"} {
			if strings.Contains(program, name) {
				return name
			}
		}
	case slices.Equal(words, []string{"runit"}), slices.Contains(words, "/sbin/my_init"):
		return "runit"
	}
	for _, name := range []string{"supervisord", "dumb-init", "tini"} {
		if slices.Contains(words, system.Which(name)) {
			return name
		}
	}
	return "unknown"
}

func (s *survey) storage() {
	byRotation := map[string]message.Names{}
	blocks, _ := fs.Glob(s.root, "sys/block/*")
	for _, block := range blocks {
		if place, _ := fs.ReadLink(s.root, block); !strings.HasPrefix(place, "../devices/virtual/") {
			rotates := strings.TrimSpace(s.read(block + "/queue/rotational"))
			byRotation[rotates] = append(byRotation[rotates], path.Base(block))
		}
	}
	s.grains["ssds"], s.grains["disks"], s.grains["fibre_channel_host"] = byRotation["0"], byRotation["1"], s.exists("sys/class/fc_host")
	if s.grains["mdadm"], s.grains["lvm"] = nil, nil; s.exists("proc/mdstat") {
		var arrays []string
		for row := range proc.Rows(s.read("proc/mdstat")) {
			if len(row) > 1 && row[1] == ":" && row[0] != "Personalities" {
				arrays = append(arrays, row[0])
			}
		}
		s.grains["mdadm"] = sorted(arrays)
	}
	if s.has("lvm") {
		volumes := map[string]message.Names{}
		groups, _ := s.run("lvm", "vgs", "-o", "vg_name", "--noheadings")
		for group := range strings.FieldsSeq(groups) {
			names, _ := s.run("lvm", "lvs", "-o", "lv_name", "--noheadings", group)
			volumes[group] = strings.Fields(names)
		}
		s.grains["lvm"] = volumes
	}
}

// process describes the minion's own.
func (s *survey) process(ctx context.Context) {
	user, _ := system.LookupUser(ctx, strconv.Itoa(os.Geteuid()))
	group, _ := system.LookupGroup(ctx, strconv.Itoa(user.GID))
	s.grains["username"], s.grains["groupname"], s.grains["systempath"] = user.Name, group.Name, strings.Split(strings.TrimSpace(os.Getenv("PATH")), ":")
	if dir, err := os.Getwd(); err == nil {
		s.grains["cwd"] = realPath(dir, 0)
	}
	// Python turns the C locale into one with UTF-8, unless LC_ALL asks for it, and has called that en_US.
	language, encoding, _ := strings.Cut(cmp.Or(os.Getenv("LC_ALL"), os.Getenv("LC_CTYPE"), os.Getenv("LANG"), "C"), ".")
	if language == "C" || language == "POSIX" {
		if language = "en_US"; os.Getenv("LC_ALL") == "" {
			encoding = "UTF-8"
		}
	}
	if zone, _ := time.Now().Zone(); strings.EqualFold(strings.ReplaceAll(encoding, "-", ""), "utf8") {
		s.grains["locale_info"] = map[string]string{"defaultlanguage": language, "defaultencoding": "UTF-8", "detectedencoding": "utf-8", "timezone": zone}
	}
}
