package payload_test

import (
	"encoding/json"
	"errors"
	"reflect"
	"regexp"
	"testing"

	"github.com/saltwire/saltwire/payload"
)

func FuzzFromJSONAgreesWithTheStandardLibrary(f *testing.F) {
	for _, seed := range []string{
		` { "a" : [ 1 , -2.5e-3 , true,false, null ] ,\t"":{}, "b":[[]]} `, `"\\\\"`, `["\\"]\\u00e9\\ud83d", "é"]`, "[\"\xff\"]", `-0`, `1E2`, `[1,]`, ``, `1e999`,
	} {
		f.Add([]byte(seed))
	}
	outOfRange := regexp.MustCompile(`\d{19}|e\+?\d{3}|E\+?\d{3}`)
	f.Fuzz(func(t *testing.T, text []byte) {
		var want, got any
		wantErr := json.Unmarshal(text, &want)
		value, err := payload.FromJSON(text)
		if errors.Is(err, payload.ErrTooDeep) || outOfRange.Match(text) {
			return
		} else if (err == nil) != (wantErr == nil) {
			t.Fatalf("got %v, want %v", err, wantErr)
		} else if err != nil {
			return
		}
		if err := json.Unmarshal([]byte(value.String()), &got); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("got %s, %v; want %v", value, err, want)
		}
	})
}
