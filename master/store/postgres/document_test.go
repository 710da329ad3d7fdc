package postgres

import (
	"bytes"
	"encoding/json"
	"math"
	"strings"
	"testing"

	"github.com/saltwire/saltwire/payload"
)

// sortKeys does to JSON what matters of jsonb.
func sortKeys(t *testing.T, text []byte) []byte {
	value, err := payload.FromJSON(text)
	if err != nil {
		t.Fatalf("%v in %s", err, text)
	}
	var walk func(payload.Raw) payload.Raw
	walk = func(value payload.Raw) payload.Raw {
		if text, _ := value.Bytes(); bytes.IndexByte(text, 0) >= 0 {
			t.Fatalf("jsonb would refuse %s", value)
		}
		var items []payload.Raw
		for item := range value.Items() {
			items = append(items, walk(item))
		}
		if items != nil {
			return payload.List(items...)
		} else if value.Kind() != payload.KindMap {
			return value
		}
		var sorted payload.Builder
		for entries := entriesOf(value); len(entries) > 0; {
			least := 0
			for i := range entries {
				if compareKeys(entries[i], entries[least]) < 0 {
					least = i
				}
			}
			sorted.Entry(walk(entries[least].key), walk(entries[least].value))
			entries = append(entries[:least], entries[least+1:]...)
		}
		return sorted.Build()
	}
	text, _ = json.Marshal(walk(value))
	return text
}

func FuzzAValueComesBackExactly(f *testing.F) {
	for _, value := range []any{
		true, "a\x00b", `a\u0000`, []byte{0xff}, math.NaN(), math.Copysign(0, -1), 1e21, 1.0, payload.Map{{Key: 1, Value: 2}, {Key: "1", Value: 3}},
		[]any{payload.Map{{Key: "long", Value: payload.Map{{Key: "b", Value: nil}, {Key: "a", Value: 1}}}, {Key: "z", Value: payload.Map{}}}},
	} {
		raw, _ := payload.Marshal(value)
		f.Add([]byte(raw))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		load := new(payload.Builder).Raw("return", data).Text(restKey, "a minion's own").Build()
		if _, err := payload.Parse(data); err != nil {
			return
		}
		text, err := encode(load)
		if err != nil { // one level too deep
			return
		}
		for _, text := range [][]byte{sortKeys(t, text), encodeOpaque(load)} {
			if back, err := decode(text); err != nil || !bytes.Equal(payload.Normalize(back.Get("return")), payload.Normalize(data)) {
				t.Errorf("%x is stored as %s, and comes back as %x, %v", data, text, back.Get("return"), err)
			}
		}
	})
}

func FuzzAnyRowIsReadOrRefused(f *testing.F) {
	text, _ := encode(new(payload.Builder).Raw("return", new(payload.Builder).Int("b", 1).Int("a", 2).Build()).Build())
	f.Add(text)
	f.Add(bytes.Replace(text, []byte(`"b":1`), []byte(`"b":1,"c":{"d":4}`), 1))
	f.Fuzz(func(t *testing.T, text []byte) {
		if load, err := decode(text); err == nil {
			if _, err := payload.Parse(load); err != nil {
				t.Errorf("%s gives %x: %v", text, load, err)
			}
		}
	})
}

func TestOnlyWhatJSONBWouldChangeIsMarked(t *testing.T) {
	for text, marked := range map[string]bool{`{"return":true,"id":"a"}`: false, `{"return":{"b":1,"aa":2}}`: false, `{"return":{"aa":1,"b":2}}`: true} {
		load, _ := payload.FromJSON([]byte(text))
		if stored, err := encode(load); err != nil || strings.Contains(string(stored), restKey) != marked {
			t.Errorf("%s is stored as %s, %v", text, stored, err)
		}
	}
}
