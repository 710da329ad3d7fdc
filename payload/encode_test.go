package payload_test

import (
	"encoding/json"
	"errors"
	"math"
	"math/big"
	"net"
	"net/netip"
	"net/url"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/saltwire/saltwire/payload"
)

type inner struct {
	Name  string `json:"inner_name"`
	Depth int
}

// optional keeps its content private, and has only a JSON form.
type optional struct{ n int }

func (o optional) MarshalJSON() ([]byte, error)  { return json.Marshal(o.n) }
func (o *optional) UnmarshalJSON(b []byte) error { return json.Unmarshal(b, &o.n) }

// secret hides itself from JSON logs, which must not change what is sent.
type secret string

func (secret) MarshalJSON() ([]byte, error) { return []byte(`"hidden"`), nil }

func TestGoValuesComeBackAsTheyWent(t *testing.T) {
	for _, c := range []struct {
		value any
		want  string
	}{
		{struct{ Pillar map[string]int }{map[string]int{"a": 1}}, `{"pillar":{"a":1}}`},
		{struct{ DryRun, HTTPPort, UserIDs, FQDNIPv4, SHA256Sum, IDsSeen bool }{}, `{"dry_run":false,"http_port":false,"user_ids":false,"fqdn_ipv4":false,"sha256_sum":false,"ids_seen":false}`},
		{struct {
			inner
			Name string
		}{inner{"a", 1}, "b"}, `{"inner_name":"a","depth":1,"name":"b"}`},
		{struct {
			A int       `json:",omitempty"`
			B time.Time `json:"b,omitzero"`
			C int       `json:"-"`
			D int       `json:"-,"` //nolint:staticcheck // encoding/json's way to name a field "-"
			E int       `json:"x" msgpack:"y"`
		}{}, `{"-":0,"y":0}`},
		{netip.MustParseAddr("10.0.0.65"), `"10.0.0.65"`},
		{net.ParseIP("10.0.0.65"), `"10.0.0.65"`},
		{map[netip.Prefix]bool{netip.MustParsePrefix("10.0.0.0/8"): true}, `{"10.0.0.0/8":true}`},
		{&url.URL{Scheme: "https", Host: "h", Path: "/p"}, `"https://h/p"`},
		{*big.NewInt(7), `"7"`},
		{[]time.Duration{30 * time.Second, 1500 * time.Millisecond, -time.Nanosecond}, `[30,1.5,-1e-9]`},
		{time.Duration(math.MaxInt64), `9223372036.854776`},
		{time.Date(2027, 1, 2, 3, 4, 5, 6000, time.UTC), `"2027-01-02T03:04:05.000006Z"`},
		{map[int]string{10: "b", -1: "", 9: "a"}, `{"-1":"","9":"a","10":"b"}`},
		{map[string]int{"b": 1, "aa": 2, "c": 3, "a": 4}, `{"a":4,"aa":2,"b":1,"c":3}`},
		{[3]byte{'a', 'b', 'c'}, `"abc"`},
		{float32(0.1), `0.1`},
		{uint64(math.MaxUint64), `18446744073709551615`},
		{json.RawMessage(`{"a":[1]}`), `{"a":[1]}`},
		{json.Number("12"), `12`},
		{[]optional{{3}}, `[3]`},
		{secret("s"), `"s"`},
		{struct{ Err error }{errors.New("no")}, `{"err":"no"}`},
		{payload.Ext{Type: 5, Data: []byte("abc")}, `"YWJj"`},
	} {
		raw, err := payload.Marshal(c.value)
		if err != nil || raw.String() != c.want {
			t.Errorf("%T: got %s, %v; want %s", c.value, raw, err, c.want)
			continue
		}
		back := reflect.New(reflect.TypeOf(c.value))
		if err := raw.Decode(back.Interface()); err != nil || !reflect.DeepEqual(back.Elem().Interface(), c.value) {
			t.Errorf("%T: %s came back as %v, %v", c.value, raw, back.Elem(), err)
		}
	}
}

func TestDurationsAreSecondsOrGoNotation(t *testing.T) {
	for text, want := range map[string]time.Duration{`30`: 30 * time.Second, `0.25`: 250 * time.Millisecond, `"1m30s"`: 90 * time.Second} {
		var got time.Duration
		if err := fromJSON(text).Decode(&got); err != nil || got != want {
			t.Errorf("%s: got %v, %v", text, got, err)
		}
	}
	for _, text := range []string{`1e10`, `"soon"`, `true`} {
		if err := fromJSON(text).Decode(new(time.Duration)); err == nil {
			t.Errorf("%s was read as a duration", text)
		}
	}
}

func TestValuesThatSaltCannotTakeAreRefusedByName(t *testing.T) {
	type node struct{ Left, Right *node }
	loop := new(node)
	loop.Left, loop.Right = loop, loop
	var self any
	self = &self
	list, dict, ordered := make([]any, 1), map[string]any{}, make(payload.Map, 1)
	list[0], dict["k"], ordered[0] = list, dict, payload.Pair{Key: "k", Value: ordered}
	for _, cyclic := range []any{loop, self, list, dict, ordered} {
		if _, err := payload.Marshal(cyclic); !errors.Is(err, payload.ErrTooDeep) || len(err.Error()) > 200 {
			t.Errorf("%T: got %v", cyclic, err)
		}
	}
	for want, value := range map[string]any{
		".work: Salt has no value like a func()": struct{ Work func() }{},
		`two fields named "url"`:                 struct{ URL, Url string }{}, //nolint:revive // the clash is the point
		"is a list":                              map[[1]int]int{{1}: 1},
		"are both 1":                             map[any]int{1: 1, int8(1): 2},
		"the year 10000":                         time.Date(10000, 1, 1, 0, 0, 0, 0, time.UTC),
		"malformed":                              []payload.Raw{{0x92, 1}, {2}},
	} {
		if _, err := payload.Marshal(value); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%T: got %v, want %q", value, err, want)
		}
	}
}

func TestKeysThatJSONMadeTextFitAgain(t *testing.T) {
	var got map[int]bool
	if err := fromJSON(`{"80": true}`).Decode(&got); err != nil || !got[80] {
		t.Errorf("got %v, %v", got, err)
	}
}

func TestIntegersAreNotRoundedIntoFloats(t *testing.T) {
	if err := fromJSON(`9007199254740993`).Decode(new(float64)); err == nil {
		t.Error("2^53+1 fits a float64")
	}
}
