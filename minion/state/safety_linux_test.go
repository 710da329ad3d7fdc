package state_test

import (
	"context"
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/saltwire/saltwire/internal/lab/saltlab"
)

var newContent = strings.Repeat("new\n", 1<<21)

// halting serves all but the end of newContent, which is more than the sockets hold, and then calls f.
func halting(t *testing.T, f func()) (url string) {
	web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = w.Write([]byte(newContent[:len(newContent)-4]))
		f()
		_, _ = w.Write([]byte(newContent[:4]))
	}))
	t.Cleanup(web.Close)
	return web.URL
}

func downloading(dir, url string) files {
	return files{"a.sls": fmt.Sprintf("a: {file.managed: [name: %s/a, source: '%s', source_hash: %x]}", dir, url, sha256.Sum256([]byte(newContent)))}
}

func wantOnlyOld(t *testing.T, dir string) {
	t.Helper()
	text, _ := os.ReadFile(dir + "/a")
	if entries, _ := os.ReadDir(dir); string(text) != "old" || len(entries) != 1 {
		t.Errorf("the file has %d bytes, and its folder has %v", len(text), entries)
	}
}

func TestAKilledJobLeavesNoHalfWrittenFile(t *testing.T) {
	dir := t.TempDir()
	saltlab.WriteFiles(t, dir, files{"a": "old"})
	ctx, kill := context.WithCancel(t.Context())
	if _, _, err := newRig(t, downloading(dir, halting(t, kill)), nil).try(ctx, "state.apply", nil, "a"); err == nil {
		t.Error("the run has not noticed")
	}
	wantOnlyOld(t, dir)
}

func TestAKilledProcessLeavesNoHalfWrittenFile(t *testing.T) {
	const variable = "STATE_TEST_VICTIM"
	if dir, url, ok := strings.Cut(os.Getenv(variable), " "); ok {
		newRig(t, downloading(dir, url), nil).apply("a", nil)
		return
	}
	dir, victim := t.TempDir(), make(chan *os.Process, 1)
	saltlab.WriteFiles(t, dir, files{"a": "old"})
	cmd, ended := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$"), make(chan struct{})
	cmd.Env = append(os.Environ(), "TMPDIR="+t.TempDir(), variable+"="+dir+" "+halting(t, func() { _ = (<-victim).Kill(); <-ended }))
	check(t, cmd.Start())
	victim <- cmd.Process
	err := cmd.Wait()
	if close(ended); err == nil || !strings.Contains(err.Error(), "killed") {
		t.Errorf("the process has ended with %v", err)
	}
	wantOnlyOld(t, dir)
}

func TestAFileIsPrivateUntilItIsWhole(t *testing.T) {
	dir, modes := t.TempDir(), make(chan os.FileMode, 100)
	saltlab.WriteFiles(t, dir, files{"a": "old"})
	check(t, os.Chmod(dir+"/a", 0o640))
	url := halting(t, func() {
		open, _ := filepath.Glob("/proc/self/fd/*")
		for _, fd := range open {
			if name, _ := os.Readlink(fd); strings.HasPrefix(name, dir+"/") {
				if info, err := os.Stat(fd); err == nil {
					modes <- info.Mode()
				}
			}
		}
	})
	value, code := newRig(t, downloading(dir, url), nil).apply("a", keywords{})
	info, err := os.Stat(dir + "/a")
	if check(t, err); code != 0 || len(modes) != 1 || <-modes != 0o600 || info.Mode() != 0o640 || info.Size() != int64(len(newContent)) {
		t.Errorf("the file has %v and %d bytes after %.300s", info.Mode(), info.Size(), value)
	}
}

func TestADownloadWithAnotherHashChangesNothing(t *testing.T) {
	web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write([]byte("other")) }))
	defer web.Close()
	dir := t.TempDir()
	saltlab.WriteFiles(t, dir, files{"a": "old"})
	all := downloading(dir, web.URL)
	all["b.sls"] = strings.Replace(all["a.sls"], "/a,", "/new/b, makedirs: true,", 1)
	for _, name := range []string{"a", "b"} {
		if value, code := newRig(t, all, nil).apply(name, nil); code != 2 || !strings.Contains(value.String(), "does not match actual checksum") {
			t.Errorf("it returns %s", value)
		}
	}
	wantOnlyOld(t, dir)
}

func TestNoLinkIsFollowedOutOfAFolder(t *testing.T) {
	for _, sls := range []string{
		"$DIR/in: file.absent", "$DIR/in/link: file.absent", "$DIR/in/link/: file.absent", "$DIR/in/link/.: file.absent", "$DIR/in: {file.directory: [clean: true]}",
		"$DIR/in: {file.directory: [mode: 777, recurse: [mode]]}", "$DIR/in: {file.recurse: [source: salt://other, clean: true]}",
		"$DIR/in: {file.recurse: [source: salt://tree, clean: true]}",
	} {
		r := newRig(t, files{"a.sls": sls, "other/a": "", "tree/link/folder": "a file where the folder outside is"}, nil)
		saltlab.WriteFiles(t, r.dir, files{"in/own": "", "out/folder/precious": "kept"})
		check(t, os.Chmod(r.dir+"/out/folder/precious", 0o600))
		check(t, os.Symlink("../out", r.dir+"/in/link"))
		value, code := r.apply("a", nil)
		if info, err := os.Stat(r.dir + "/out/folder/precious"); code == 1 || err != nil || info.Mode() != 0o600 || !slices.Contains(r.names(), "out") {
			t.Errorf("%s has reached outside (%v), and returned %s", sls, err, value)
		}
	}
}
