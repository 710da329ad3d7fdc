package minion

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/saltwire/saltwire/crypt"
	"github.com/saltwire/saltwire/job"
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

func TestCallsOfAStuckHookAreLeftOutBeyondALimit(t *testing.T) {
	var log bytes.Buffer
	m := &Minion{log: slog.New(slog.NewTextHandler(&log, nil)), running: t.Context()}
	h, release, calls := hook{minion: m, width: 1}, make(chan struct{}), 0
	for range 5 {
		h.post("Hooks.OnJob", 9<<20, func(context.Context) { <-release; calls++ })
	}
	close(release)
	if m.work.wait(time.Minute); calls != 4 || strings.Count(log.String(), "a call is left out") != 1 {
		t.Errorf("%d calls, and the log has %s", calls, &log)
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

// FuzzFlowYAML checks that a value is read back as it was written.
func FuzzFlowYAML(f *testing.F) {
	for _, seed := range []string{`"a\n#b"`, `"--local"`, `[1e3, null, true, "12", {"k": "yes"}]`, `""`, `"\u0085é"`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		value, err := payload.FromJSON([]byte(text))
		if err != nil || len(text) > 100 {
			return
		}
		_, read, _ := job.SplitKeyword("k=" + flowYAML(value))
		if got, _ := payload.Marshal(read); !bytes.Equal(got, payload.Normalize(value)) {
			t.Errorf("%s became %s by way of %s", value, got, flowYAML(value))
		}
	})
}

func FuzzSplitWords(f *testing.F) {
	f.Add(`a "b \" c" 'd\' e\ f ""`)
	f.Fuzz(func(t *testing.T, command string) {
		words, err := splitWords(command)
		if err != nil {
			return
		}
		quoted := ""
		for _, word := range words {
			quoted += " '" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
		if again, err := splitWords(quoted); err != nil || !slices.Equal(again, words) {
			t.Errorf("%q became %q, %v", words, again, err)
		}
	})
}

// FuzzBuiltIns gives any arguments to the functions that need no master.
func FuzzBuiltIns(f *testing.F) {
	m, err := New(Config{ID: "m", Masters: []string{"127.0.0.1"}, Ephemeral: true, Suite: crypt.Suite{Key: crypt.Ed25519}, GrainSources: GrainSources{NoCore: true}})
	if err != nil {
		f.Fatal(err)
	}
	f.Add(`["saltversioninfo:-1", {"a": [1]}, "delimiter=", "merge=true"]`)
	stopped, cancel := context.WithCancel(context.Background())
	cancel()
	f.Fuzz(func(t *testing.T, text string) {
		args, err := payload.FromJSON([]byte(text))
		if err != nil {
			return
		}
		for _, fun := range m.names(nil, nil) {
			o := m.call(stopped, job.Call{Fun: fun, Args: args})
			if _, err := payload.Parse(o.value); err != nil || bytes.Contains(o.value, []byte("\ngoroutine ")) {
				t.Errorf("%s: %s, %v", fun, o.value, err)
			}
		}
	})
}
