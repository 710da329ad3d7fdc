package grains

import (
	"fmt"
	"testing"
	"testing/fstest"

	"github.com/saltwire/saltwire/payload"
)

func osRelease(text string) map[string]any {
	return osGrains(fstest.MapFS{"etc/os-release": {Data: []byte(text)}}, "Linux", "x86_64")
}

func TestOSGrainsHaveSaltsNames(t *testing.T) {
	for text, want := range map[string]string{
		"NAME=\"Debian GNU/Linux\"\nID=debian\nVERSION_ID=\"12\"":                        "Debian Debian Debian-12 [12]",
		"NAME=\"Ubuntu\"\r\nID=ubuntu\r\nID_LIKE=debian\r\nVERSION_ID=\"24.04\"":         "Ubuntu Debian Ubuntu-24.04 [24 4]",
		"NAME='Rocky Linux'\nID=rocky\nID_LIKE=\"rhel centos fedora\"\nVERSION_ID=9.4":   "Rocky RedHat Rocky Linux-9 [9 4]",
		"NAME=\"Red Hat Enterprise Linux\"\nID=rhel\nID_LIKE=fedora\nVERSION_ID=\"9.4\"": "RedHat RedHat Red Hat Enterprise Linux-9 [9 4]",
		"NAME=\"Alpine Linux\"\nID=alpine\nVERSION_ID=3.20.1":                            "Alpine Alpine Alpine Linux-3 [3 20 1]",
		"": "Linux Linux <nil> <nil>",
	} {
		g := osRelease(text)
		if got := fmt.Sprintln(g["os"], g["os_family"], g["osfinger"], g["osrelease_info"]); got != want+"\n" {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func FuzzHostFiles(f *testing.F) {
	f.Add("NAME=x\nID_LIKE=a b\nVERSION_ID=1.x\nprocessor: 0\nMemTotal: 1 kB")
	f.Fuzz(func(t *testing.T, text string) {
		file := &fstest.MapFile{Data: []byte(text)}
		if _, err := payload.Marshal([]any{osRelease(text), hardwareGrains(fstest.MapFS{"proc/cpuinfo": file, "proc/meminfo": file})}); err != nil {
			t.Fatal(err)
		}
	})
}
