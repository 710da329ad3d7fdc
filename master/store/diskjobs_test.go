//go:build unix

package store_test

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

// jobFolder is where Salt keeps jid.
const jobFolder = "jobs/6e/36d79f5d53573308a39fda2da9f41ffda4a6c6dc0089a7de4dc421c540577d"

func TestDiskLayoutIsSaltsAndPrivate(t *testing.T) {
	dir := t.TempDir()
	s := diskJobs(t, dir)
	if entries, _ := os.ReadDir(dir); len(entries) > 0 {
		t.Error("opening the store wrote to it")
	}
	save(t, s, jid, "a")
	r := newReturn(jid, "a", "x")
	r.Out = "nested"
	saveReturn(t, s, r)
	var files []string
	check(t, fs.WalkDir(os.DirFS(filepath.Join(dir, jobFolder)), ".", func(name string, e fs.DirEntry, err error) error {
		check(t, err)
		info, err := e.Info()
		if files = append(files, name); err == nil && info.Mode().Perm()&0o077 != 0 {
			t.Errorf("%s has mode %v", name, info.Mode())
		}
		return err
	}))
	if want := []string{".", ".load.p", ".minions.p", "a", "a/out.p", "a/return.p", "jid"}; !slices.Equal(files, want) {
		t.Errorf("wrote %v", files)
	}
}

func TestInterruptedWriteDoesNotCountAsStored(t *testing.T) {
	dir := t.TempDir()
	folder := filepath.Join(dir, jobFolder)
	check(t, os.MkdirAll(filepath.Join(folder, "killed"), 0o700))
	check(t, os.MkdirAll(filepath.Join(folder, "powercut"), 0o700))
	check(t, os.WriteFile(filepath.Join(folder, "powercut/return.p"), nil, 0o600))
	s := diskJobs(t, dir)
	if got := lookup(t, s, jid).Returns; len(got) > 0 {
		t.Errorf("found %v", got)
	}
	for _, id := range []string{"killed", "powercut"} {
		if !saveReturn(t, s, newReturn(jid, id, "x")) {
			t.Errorf("the retry of %s counts as a repeat", id)
		}
	}
	if text, err := os.ReadFile(filepath.Join(folder, "jid")); string(text) != jid || len(lookup(t, s, jid).Returns) != 2 {
		t.Errorf("jid file %q, %v; returns %v", text, err, lookup(t, s, jid).Returns)
	}
}

func TestReturnOutlivesRemovalOfItsJob(t *testing.T) {
	dir := t.TempDir()
	s := diskJobs(t, dir)
	save(t, s, jid, "a")
	check(t, os.RemoveAll(filepath.Join(dir, "jobs")))
	if !saveReturn(t, s, newReturn(jid, "a", "x")) || len(lookup(t, s, jid).Returns) != 1 {
		t.Error("the return was lost")
	}
}

func TestReturnRenewsItsJob(t *testing.T) {
	dir := t.TempDir()
	save(t, diskJobs(t, dir), jid, "a")
	old := time.Now().Add(-2 * time.Hour)
	check(t, os.Chtimes(filepath.Join(dir, jobFolder, "jid"), old, old))
	s := diskJobs(t, dir)
	saveReturn(t, s, newReturn(jid, "a", "x"))
	check(t, s.Expire(t.Context(), time.Now().Add(-time.Hour)))
	if _, err := s.Job(t.Context(), jid); err != nil {
		t.Error(err)
	}
}

func TestLinksAreNeitherReadNorWrittenThrough(t *testing.T) {
	dir, outside := t.TempDir(), t.TempDir()
	s := diskJobs(t, dir)
	saveReturn(t, s, newReturn(jid, "good", "x"))
	folder := filepath.Join(dir, jobFolder)
	check(t, os.Symlink(outside, filepath.Join(folder, "a")))
	if _, err := s.SaveReturn(t.Context(), newReturn(jid, "a", "x")); err == nil {
		t.Error("wrote through a link")
	}
	check(t, os.Mkdir(filepath.Join(folder, "b"), 0o700))
	check(t, os.Symlink("../good/return.p", filepath.Join(folder, "b/return.p")))
	record, err := s.Lookup(t.Context(), jid)
	if len(record.Returns) != 1 || err == nil || !strings.Contains(err.Error(), "b/return.p is not a regular file") {
		t.Errorf("got %v, %v", record.Returns, err)
	}
}

// A store remembers what it has listed, while another program may share its folder.
func TestListingFollowsChangesByOthers(t *testing.T) {
	dir := t.TempDir()
	s, other := diskJobs(t, dir), diskJobs(t, dir)
	var want []string
	compare := func(after string) {
		t.Helper()
		for range 2 {
			var got []string
			for j, err := range s.List(t.Context()) {
				check(t, err)
				got = append(got, j.JID)
			}
			if slices.Sort(got); !slices.Equal(got, want) {
				t.Fatalf("after %s: %d jobs, want %d", after, len(got), len(want))
			}
			time.Sleep(60 * time.Millisecond) // only a folder that has been still for a moment is taken as known
		}
	}
	for _, step := range []string{"the first jobs", "more jobs"} {
		for range 300 {
			want = append(want, fmt.Sprintf("1999010100000000%04d", len(want)))
			save(t, other, want[len(want)-1], "a")
		}
		compare(step)
	}
	save(t, other, jid, "a")
	load := filepath.Join(dir, jobFolder, ".load.p")
	check(t, os.Rename(load, load+".later"))
	compare("a folder without its load")
	check(t, os.Rename(load+".later", load))
	want = append(want, jid)
	compare("the load came")
	check(t, os.RemoveAll(filepath.Join(dir, jobFolder)))
	want = want[:len(want)-1]
	compare("a removal")
}
