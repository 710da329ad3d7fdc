package payload_test

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"errors"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/saltwire/saltwire/payload"
)

func unhex(text string) []byte {
	b, err := hex.DecodeString(strings.ReplaceAll(text, " ", ""))
	if err != nil {
		panic(err)
	}
	return b
}

func fromJSON(text string) payload.Raw {
	raw, err := payload.FromJSON([]byte(text))
	if err != nil {
		panic(err)
	}
	return raw
}

func TestParseRefusesHostileInput(t *testing.T) {
	nested := func(depth int) []byte { return append(bytes.Repeat([]byte{0x91}, depth), 0) }
	for name, c := range map[string]struct {
		in   []byte
		want error
	}{
		"empty":         {nil, payload.ErrMalformed},
		"huge list":     {unhex("dd ffffffff"), payload.ErrMalformed},
		"huge map":      {unhex("df ffffffff 00"), payload.ErrMalformed},
		"huge bin":      {unhex("c6 40000000"), payload.ErrMalformed},
		"unused code":   {unhex("c1"), payload.ErrMalformed},
		"half a map":    {unhex("81 00"), payload.ErrMalformed},
		"trailing byte": {unhex("00 00"), payload.ErrMalformed},
		"at the limit":  {nested(payload.MaxDepth), nil},
		"too deep":      {nested(payload.MaxDepth + 1), payload.ErrTooDeep},
		"far too deep":  {nested(8 << 20), payload.ErrTooDeep},
	} {
		if _, err := payload.Parse(c.in); !errors.Is(err, c.want) {
			t.Errorf("%s: %v, want %v", name, err, c.want)
		}
	}
}

func TestNormalizeWritesWhatSaltWould(t *testing.T) {
	for in, want := range map[string]string{
		"da 0001 61": "a1 61", "c4 01 61": "a1 61", "a1 ff": "c4 01 ff", "d3 0000000000000005": "05", "d1 ff80": "d0 80",
		"ca 3fc00000": "cb 3ff8000000000000", "de 0001 01 dc 0000": "81 01 90", "d4 4f 00": "d4 4f 00",
	} {
		if got := payload.Normalize(unhex(in)); !bytes.Equal(got, unhex(want)) {
			t.Errorf("%s gives % x, want %s", in, []byte(got), want)
		}
	}
}

type disk struct {
	Size    uint8
	DryRun  bool
	Mount   string `json:"path"`
	Rest    payload.Raw
	Options map[string][]int
	Since   *time.Time
}

func TestStructsRoundTrip(t *testing.T) {
	since := time.Date(2020, 1, 2, 3, 4, 5, 6000, time.UTC)
	want := disk{200, true, "/\xff", fromJSON(`{"b":1,"a":2}`), map[string][]int{"x": {-1, 1 << 40}}, &since}
	raw, err := payload.Marshal(want)
	var got disk
	if err := errors.Join(err, raw.Decode(&got)); err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(want, got); diff != "" || !bytes.Contains(raw, []byte("\x4e20200102T03:04:05.000006")) {
		t.Errorf("%s\n%q", diff, []byte(raw))
	}
	if err := fromJSON(`{"dry_run": false, "SIZE": 3, "other": 1}`).Decode(&got); err != nil || got.DryRun || got.Size != 3 {
		t.Errorf("Python's spelling: %+v, %v", got, err)
	}
}

func TestDecodeNeverWrapsOrGuesses(t *testing.T) {
	for in, path := range map[string]string{
		`{"size": 300}`: ".size", `{"size": -1}`: ".size", `{"size": 1.5}`: ".size", `{"path": 5}`: ".path",
		`{"options": {"x": [1, "2"]}}`: `.options["x"][1]`, `[]`: "",
	} {
		err := fromJSON(in).Decode(new(disk))
		if wrong, ok := errors.AsType[*payload.TypeError](err); !ok || wrong.Path != path {
			t.Errorf("%s: %v, want an error at %q", in, err, path)
		}
	}
}

func TestUntypedMapsKeepOrderAndKeys(t *testing.T) {
	want := payload.Map{{Key: "z", Value: int64(1)}, {Key: int64(5), Value: []any{1.0, nil}}, {Key: nil, Value: uint64(math.MaxUint64)}, {Key: "b", Value: []byte{0xff}}}
	raw, err := payload.Marshal(want)
	var got any
	if err := errors.Join(err, raw.Decode(&got)); err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(any(want), got); diff != "" {
		t.Error(diff)
	}
	if text := `{"z":1,"5":[1.0,null],"null":18446744073709551615,"b":"/w=="}`; raw.String() != text {
		t.Errorf("JSON %s, want %s", raw, text)
	}
}

func TestGetTakesTheLastOfRepeatedKeys(t *testing.T) {
	if got := new(payload.Builder).Int("a", 1).Int("a", 2).Build().Get("a").String(); got != "2" {
		t.Errorf("got %s", got)
	}
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{"82 a161 01 02 92 c0 c3", "c7 03 4e 323032", "de 0001 91 00 ca 7fc00000", "d9 02 ff00", "cf ffffffffffffffff"} {
		f.Add(unhex(seed))
	}
	f.Fuzz(func(t *testing.T, in []byte) {
		raw, err := payload.Parse(in)
		var scanner payload.Scanner
		n, scanErr := 0, error(nil)
		for end := 1; end <= len(in) && n == 0 && scanErr == nil; end++ {
			n, scanErr = scanner.Scan(in[:end])
		}
		if whole := scanErr == nil && n > 0 && n == len(in); whole != (err == nil) {
			t.Fatalf("Parse: %v; a byte at a time: %d, %v", err, n, scanErr)
		}
		if err != nil {
			payload.Raw(in).Get("a").Strings() // unchecked bytes must not panic either
			return
		}
		normal := payload.Normalize(raw)
		if _, err := payload.Parse(normal); err != nil || !bytes.Equal(payload.Normalize(normal), normal) {
			t.Fatalf("normal form % x: %v", []byte(normal), err)
		}
		if text, err := raw.MarshalJSON(); err != nil || !json.Valid(text) {
			t.Fatalf("JSON %s: %v", text, err)
		}
		var value any
		if err := raw.Decode(&value); err != nil {
			t.Fatal(err)
		}
		_ = raw.Decode(new(disk))
	})
}

func FuzzFromJSON(f *testing.F) {
	f.Add([]byte(`{"a": [1, 1.0, 1e400, "\ud800", 99999999999999999999], "a": null}`))
	f.Fuzz(func(t *testing.T, text []byte) {
		raw, err := payload.FromJSON(text)
		if err != nil {
			return
		}
		if again, err := payload.FromJSON([]byte(raw.String())); err != nil || !json.Valid(text) || !bytes.Equal(again, raw) {
			t.Fatalf("%s became %s, then %s: %v", text, raw, again, err)
		}
	})
}

func highstate() payload.Raw {
	var states payload.Builder
	for i := range 300 {
		states.Raw("file_|-"+strings.Repeat("x", i%40)+string(rune('A'+i))+"_|-managed",
			fromJSON(`{"name":"/etc/app.conf","result":true,"changes":{},"comment":"File is in the correct state","duration":1.5}`))
	}
	return states.Build()
}

func BenchmarkParse(b *testing.B) {
	raw := highstate()
	b.SetBytes(int64(len(raw)))
	b.ReportAllocs()
	for b.Loop() {
		if _, err := payload.Parse(raw); err != nil {
			b.Fatal(err)
		}
	}
}

func BenchmarkDecode(b *testing.B) {
	raw := highstate()
	b.SetBytes(int64(len(raw)))
	b.ReportAllocs()
	for b.Loop() {
		var states map[string]struct {
			Name, Comment string
			Result        bool
			Duration      float64
		}
		if err := raw.Decode(&states); err != nil {
			b.Fatal(err)
		}
	}
}
