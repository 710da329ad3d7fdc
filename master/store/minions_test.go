package store_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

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

func TestMinionData(t *testing.T) {
	for name, s := range map[string]store.Minions{
		"memory": new(store.MemoryMinions),
		"3006":   store.NewDiskMinions(t.TempDir(), store.Layout3006),
		"3008":   store.NewDiskMinions(t.TempDir(), store.Layout3008),
	} {
		t.Run(name, func(t *testing.T) {
			ctx := t.Context()
			wantData(t, s, ",,")
			check(t, s.SaveData(ctx, "a", payload.Text("g1"), payload.Text("p1")))
			check(t, s.SaveMine(ctx, "a", payload.Text("m")))
			wantData(t, s, "g1,p1,m")
			check(t, s.SaveData(ctx, "a", payload.Text("g2"), nil))
			check(t, s.SaveMine(ctx, "a", nil))
			wantData(t, s, "g2,p1,")
			check(t, s.Delete(ctx, "a"))
			wantData(t, s, ",,")
			if err := s.SaveData(ctx, "../a", payload.Text("g"), nil); !errors.Is(err, job.ErrBadID) {
				t.Errorf("a path as an id: %v", err)
			}
		})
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
