package host

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"testing/fstest"

	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/master"
	"github.com/saltwire/saltwire/master/fileserver"
	"github.com/saltwire/saltwire/minion"
	"github.com/saltwire/saltwire/payload"
	"github.com/saltwire/saltwire/salttest"
)

// caller returns a function that takes words which "|" separates, and gives the result with the error.
func caller(t *testing.T, hostAccess bool, files fstest.MapFS) func(line string) string {
	m := salttest.Config{
		Master: func(cfg *master.Config) { cfg.Files = fileserver.FS(files) },
		Minion: func(cfg *minion.Config) { cfg.HostAccess, cfg.Modules = hostAccess, []minion.Module{Module()} },
	}.New(t, "m").Minion("m")
	return func(line string) string {
		words := strings.Split(line, "|")
		args, kwargs := job.ParseWords(words[1:])
		call, err := job.NewCall(words[0], args, kwargs)
		if err != nil {
			t.Fatal(err)
		}
		result, err := m.Invoke(t.Context(), call)
		return fmt.Sprint(result.Value, " ", err)
	}
}

func TestWhatChangesTheHostNeedsHostAccess(t *testing.T) {
	names := func(hostAccess bool) []string {
		return strings.FieldsFunc(caller(t, hostAccess, nil)("sys.list_functions"), func(c rune) bool { return strings.ContainsRune(`[]",`, c) })
	}
	open := names(false)
	got := strings.Join(slices.DeleteFunc(names(true), func(name string) bool { return slices.Contains(open, name) }), " ")
	const want = `cmd.retcode cmd.run cmd.run_all cmd.run_stderr cmd.run_stdout cmd.script cmd.script_retcode cmd.shell cp.get_dir cp.get_file
		cp.get_template cp.push cp.recv cp.recv_chunked file.read file.search service.disable service.enable service.force_reload service.mask
		service.reload service.restart service.start service.stop service.systemctl_reload service.unmask`
	if got != strings.Join(strings.Fields(want), " ") {
		t.Errorf("HostAccess adds %s", got)
	}
}

func TestBadInputIsRefusedAndChangesNothing(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("PATH", dir) // where the only systemctl is one that leaves a mark
	var bomb bytes.Buffer
	packer := gzip.NewWriter(&bomb)
	_, _ = packer.Write(make([]byte, 1<<20))
	for _, err := range []error{
		packer.Close(), syscall.Mkfifo(dir+"/pipe", 0o600), os.WriteFile(dir+"/kept", []byte("old"), 0o600),
		os.WriteFile(dir+"/systemctl", []byte("#!/bin/sh\necho called >"+dir+"/kept"), 0o700),
	} {
		if err != nil {
			t.Fatal(err)
		}
	}
	call := caller(t, true, fstest.MapFS{"broken": {Data: []byte("{{ nothing }}")}})
	for line, want := range map[string]string{
		"file.read|$/pipe":                     "not a regular file",
		"file.get_hash|/dev/zero":              "not a regular file",
		"file.stats|relative":                  "'path'",
		"service.stop|--all":                   "'name'",
		"cp.get_dir|salt://../a|$":             "'path'",
		"cp.get_template|salt://broken|$/kept": "nothing",
		"cp.get_template|/etc/passwd|$/kept":   "salt://",
		"cp.recv_chunked|$/kept|not base64":    "'chunk'",
		"cp.recv_chunked|$/kept|YWJj":          "not compressed",
		"cp.recv_chunked|$/kept|'" + base64.StdEncoding.EncodeToString(bytes.Repeat(bomb.Bytes(), maxText>>20+1)) + "'": "over 64 MiB",
	} {
		if got := call(strings.ReplaceAll(line, "$", dir)); !strings.HasPrefix(got, "<nil> ") || !strings.Contains(got, want) {
			t.Errorf("%.80s: %.200s", line, got)
		}
	}
	if text, _ := os.ReadFile(dir + "/kept"); string(text) != "old" {
		t.Errorf("the file has %.80q", text)
	}
}

func FuzzReports(f *testing.F) {
	for _, text := range []string{
		"1: lo: <LOOPBACK,UP> mtu 65536\n    link/loopback 00:00:00:00:00:00 brd 00:00:00:00:00:00\n    inet 127.0.0.1/8 scope host lo\n    inet6 ::1/128 scope host\n",
		"default via 10.0.0.1 dev eth0\n10.0.0.0/8 dev eth0 scope link\n", "Kernel\nDestination Gateway\n0.0.0.0 10.0.0.1 0.0.0.0 UG 0 0 0 eth0\n",
		"Filesystem 1024-blocks Used Available Capacity Mounted on\n/dev/a b 10 4 6 40% /mnt/c d\n", "nameserver 10.0.0.1\nsearch a b\nsortlist 10.0.0.0/255.0.0.0\n",
		"Id=a\nAfter=a b\nExecStart={ path=/a ; pid=0 }\n", "0100007F:1F90",
	} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		address, _ := endpoint(text)
		all := []any{parseLinks(text), parseDF(text, "a", "b", "c", "d", "e"), parseResolver(text), parseProperties(text), address}
		for _, family := range []string{"inet", "inet6"} {
			all = append(all, parseNetstat(family, text), parseRoutes(family, text))
		}
		if _, err := payload.Marshal(all); err != nil {
			t.Error(err)
		}
	})
}
