package saltyaml

import (
	"fmt"
	"strings"
	"testing"

	"github.com/saltwire/saltwire/internal/py"
	"github.com/saltwire/saltwire/payload"
)

func TestLoad(t *testing.T) {
	for text, want := range map[string]string{
		"":                        `null`,
		"# only a comment\n":      `null`,
		"[yes, Off, y, ~, 'yes']": `[true,false,"y",null,"yes"]`,
		"[0644, -010, 089, 0x10, 1_000, 1:30, 00]": `[644,-8,"089",16,1000,90,0]`,
		"[0o17, 1e3, 1.5e+1, 2020-01-02, .5]":      `["0o17","1e3",15.0,"2020-01-02",0.5]`,
		"20270101084914315176":                     `"20270101084914315176"`,
		"[!!str 1, !!int '2', !!binary /w]":        `["1",2,"/w=="]`,
		"\ufeffb: 1\r\na: |\r\n  x\r\n  y\r\n":     `{"b":1,"a":"x\ny\n"}`,
		"urls: [http://h/p?a=1]":                   `{"urls":["http://h/p?a=1"]}`,
		"%YAML 1.2\n---\n[\"\\/\", ! 1]":           `["/",1]`,
		"k: !":                                     `{"k":""}`,
		"a: &a {x: 1, y: 2}\nb: {y: 3, <<: *a}":    `{"a":{"x":1,"y":2},"b":{"x":1,"y":3}}`,
	} {
		value, err := Load([]byte(text))
		if err != nil {
			t.Errorf("%q: %v", text, err)
		} else if got, _ := payload.Marshal(value); got.String() != want {
			t.Errorf("%q: got %s, want %s", text, got, want)
		}
	}
}

func TestLoadNamesTheFault(t *testing.T) {
	bomb := "a0: &a0 [x]\n"
	for i := 1; i < 40; i++ {
		bomb += fmt.Sprintf("a%d: &a%[1]d [*a%d, *a%[2]d]\n", i, i-1)
	}
	for want, text := range map[string]string{
		`line 2: key "a" is given twice`: "a: 1\na: 2",
		`key "true" is given twice`:      "{1: a, true: b}",
		"second document":                "a: 1\n---\nb: 2",
		"inside its own anchor":          "&a [*a]",
		"aliases stand for more":         bomb,
		"nest deeper":                    strings.Repeat("[", 500) + strings.Repeat("]", 500),
		"cannot be a list or a map":      "{{a: b}: c}",
		"!secret: not supported":         "a: !secret x",
		"line 2 is indented with a tab":  "a:\n\tb: 1",
		"line 1 has a no-break space":    "a:\u00a01\nb: 2",
		"line 1 is a Markdown fence":     "```yaml\na: 1\n```",
		"anchor &a is given twice":       "[&a 1, &a 2]",
		"line 2: the text is not UTF-8":  "a: 1\nb: \xe9",
		"<< needs a map":                 "<<: 1",
	} {
		if _, err := Load([]byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}

func FuzzLoad(f *testing.F) {
	f.Add("a: &a {x: 0x1f, 1:30: !!float 1}\nb: {<<: [*a, {z: ~}]}")
	f.Fuzz(func(t *testing.T, text string) {
		value, err := Load([]byte(text))
		if err != nil {
			return
		}
		if _, err := payload.Marshal([]any{value, Word(text)}); err != nil {
			t.Error(err)
		}
	})
}

func FuzzDump(f *testing.F) {
	f.Add("a: &a [1.0e+20, 'yes', \"x\\n y\", {? "+strings.Repeat("long ", 30)+": é}]\nb: *a", uint8(0))
	f.Fuzz(func(t *testing.T, text string, flow uint8) {
		value, err := Parse(text, true)
		if err != nil || py.Try(func() { text = Dump(value, Style{Flow: Flow(flow % 3), ASCII: flow > 127}) }) != nil {
			return
		}
		if again, err := Parse(text, true); err != nil || !py.Same(value, again) {
			t.Errorf("%q is read differently: %v", text, err)
		}
	})
}
