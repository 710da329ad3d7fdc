package target_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/saltwire/saltwire/job/target"
	"github.com/saltwire/saltwire/payload"
)

type fleet struct {
	ids          []string
	data         map[string]target.Minion
	scans, loads int
}

func (f *fleet) IDs() []string { f.scans++; return f.ids }

func (f *fleet) Has(id string) bool {
	_, ok := slices.BinarySearch(f.ids, id)
	return ok
}

func (f *fleet) Pillar(id string) payload.Raw { return f.data[id].Pillar }

func (f *fleet) Grains(id string) payload.Raw {
	f.loads++
	return f.data[id].Grains
}

func smallFleet(tb testing.TB) *fleet {
	tb.Helper()
	return &fleet{ids: []string{"db", "new", "web"}, data: map[string]target.Minion{
		"db":  {Grains: raw(tb, `{"os": "Rocky", "ipv4": ["10.0.0.2"]}`), Pillar: raw(tb, `{"pw": "secret"}`)},
		"web": {Grains: raw(tb, `{"os": "Debian", "ipv4": ["192.168.0.1"]}`)},
	}}
}

func TestExpect(t *testing.T) {
	for _, c := range []struct {
		target           target.Target
		minions, missing string
		scans, loads     int
	}{
		{target.Glob("*"), "db new web", "", 1, 0},
		{target.Glob("web"), "web", "", 0, 0},
		{target.Glob("gone"), "", "", 0, 0},
		{target.Target{}, "", "", 0, 0},
		{target.List("web", "gone", "db", "web"), "db web", "gone", 0, 0},
		{target.Grain("os:*"), "db web", "", 1, 3},
		{target.IPCIDR("10.0.0.0/8"), "db new", "", 1, 3},
		{target.Compound("not G@os:Rocky"), "new web", "", 1, 3},
		{target.Compound("G@os:Rocky and I@pw:s* and L@db,gone"), "db", "gone", 0, 1},
		{target.Compound("* and not L@db,gone"), "new web", "", 1, 0},
	} {
		fleet := smallFleet(t)
		minions, missing := compile(t, c.target).Expect(fleet)
		if strings.Join(minions, " ") != c.minions || strings.Join(missing, " ") != c.missing {
			t.Errorf("%v: got %v, missing %v", c.target, minions, missing)
		}
		if fleet.scans != c.scans || fleet.loads != c.loads {
			t.Errorf("%v: %d scans and %d loads, want %d and %d", c.target, fleet.scans, fleet.loads, c.scans, c.loads)
		}
	}
}

func TestExactTargetCannotGuessPillar(t *testing.T) {
	for expr, want := range map[string]string{
		"I@pw:s*": "", "J@pw:s": "", "I@pw:secret": "db", "J@pw:secret": "db", "G@os:R*": "db", "S@10.0.0.0/8": "db",
	} {
		m, err := target.CompileExact(target.Compound(expr), nil)
		if err != nil {
			t.Fatal(err)
		}
		if got, _ := m.Expect(smallFleet(t)); strings.Join(got, " ") != want {
			t.Errorf("%s: got %v", expr, got)
		}
	}
}

func BenchmarkExpect10000(b *testing.B) {
	var filler strings.Builder
	for i := range 75 {
		fmt.Fprintf(&filler, `"grain%d": "some ordinary value", `, i)
	}
	grains := raw(b, `{`+filler.String()+`"os": "Debian", "ipv4": ["127.0.0.1", "10.0.0.1"]}`)
	fleet := &fleet{data: map[string]target.Minion{}}
	for i := range 10000 {
		id := fmt.Sprintf("web%05d", i)
		fleet.ids, fleet.data[id] = append(fleet.ids, id), target.Minion{Grains: grains}
	}
	for _, tgt := range []target.Target{
		target.Glob("web*1"), target.PCRE(`web\d+1`), target.List(fleet.ids[:100]...), target.Grain("os:Deb*"),
		target.Compound("web* and P@os:deb and S@10.0.0.0/8"),
	} {
		b.Run(string(tgt.Type), func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				compile(b, tgt).Expect(fleet)
			}
		})
	}
}

func BenchmarkIDsJoinedByOr(b *testing.B) {
	for _, n := range []int{2000, 20000} {
		f := new(fleet)
		for i := range n {
			f.ids = append(f.ids, fmt.Sprintf("m%06d", i))
		}
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			for b.Loop() {
				matcher, err := target.Compile(target.Compound(strings.Join(f.ids, " or ")), nil)
				if minions, _ := matcher.Expect(f); err != nil || len(minions) != n {
					b.Fatal(len(minions), err)
				}
			}
		})
	}
}
