package store_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/master/store"
	"github.com/saltwire/saltwire/payload"
)

// wantData compares grains, pillar and mine, which the tests give as text.
func wantData(t *testing.T, s store.Minions, want string) {
	t.Helper()
	grains, grainsErr := s.Grains(t.Context(), "a")
	pillar, pillarErr := s.Pillar(t.Context(), "a")
	err := errors.Join(grainsErr, pillarErr)
	check(t, err)
	mine, err := s.Mine(t.Context(), "a")
	check(t, err)
	var got []string
	for _, value := range []payload.Raw{grains, pillar, mine} {
		text, _ := value.Text()
		got = append(got, text)
	}
	if strings.Join(got, ",") != want {
		t.Errorf("got %q, want %s", got, want)
	}
}

func TestAPathIsNoID(t *testing.T) {
	if err := store.NewDiskMinions(t.TempDir(), store.Layout3008).SaveData(t.Context(), "../a", payload.Text("g"), nil); !errors.Is(err, job.ErrBadID) {
		t.Errorf("got %v", err)
	}
}

func TestASmallEntryOfALargeMineIsReadAlone(t *testing.T) {
	dir := t.TempDir()
	s := store.NewDiskMinions(dir, store.Layout3008)
	check(t, s.SaveMine(t.Context(), "a", new(payload.Builder).Bytes("large", make([]byte, 8<<20)).Text("ip", "10.0.0.1").Build()))
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(50 * time.Millisecond) { // a file that has just changed is not indexed
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		values, err := s.MineEntries(t.Context(), "a", []string{"ip"})
		if runtime.ReadMemStats(&after); err != nil || values[0].String() != `"10.0.0.1"` || time.Now().After(deadline) {
			t.Fatalf("got %s, %v, with %d bytes allocated", values, err, after.TotalAlloc-before.TotalAlloc)
		} else if after.TotalAlloc-before.TotalAlloc < 1<<20 {
			return
		}
	}
}

func TestEachLayoutReadsAndDeletesTheOther(t *testing.T) {
	for written, read := range map[store.Layout]store.Layout{store.Layout3006: store.Layout3008, store.Layout3008: store.Layout3006} {
		dir := t.TempDir()
		writer, reader := store.NewDiskMinions(dir, written), store.NewDiskMinions(dir, read)
		if _, known := store.DetectLayout(dir, dir); known {
			t.Error("empty folders show a layout")
		}
		check(t, writer.SaveMine(t.Context(), "a", payload.Text("m")))
		for i := range 3 {
			check(t, writer.SaveData(t.Context(), "a", payload.Text(fmt.Sprint(i)), payload.Text("p")))
			wantData(t, reader, fmt.Sprint(i, ",p,m"))
		}
		if got, known := store.DetectLayout(dir, dir); got != written || !known {
			t.Errorf("detected %v, %v after %v", got, known, written)
		}
		check(t, reader.Delete(t.Context(), "a"))
		wantData(t, writer, ",,")
	}
}

func TestDamagedDataIsNamedAndReplaced(t *testing.T) {
	dir := t.TempDir()
	s := store.NewDiskMinions(dir, store.Layout3008)
	check(t, s.SaveData(t.Context(), "a", payload.Text("g"), nil))
	check(t, os.WriteFile(filepath.Join(dir, "grains", "a.p"), []byte{0x82}, 0o600))
	if _, err := s.Grains(t.Context(), "a"); err == nil || !strings.Contains(err.Error(), "a.p") {
		t.Errorf("got %v", err)
	}
	check(t, s.SaveData(t.Context(), "a", payload.Text("g"), nil))
	wantData(t, s, "g,,")
}

func BenchmarkDiskData10000(b *testing.B) {
	s, ids := store.NewDiskMinions(b.TempDir(), store.Layout3008), fleetIDs(10000)
	for _, id := range ids {
		check(b, s.SaveData(b.Context(), id, payload.Text(strings.Repeat("g", 3000)), payload.Text("p")))
	}
	b.ReportAllocs()
	for b.Loop() {
		for _, id := range ids {
			if _, err := s.Grains(b.Context(), id); err != nil {
				b.Fatal(err)
			}
		}
	}
}
