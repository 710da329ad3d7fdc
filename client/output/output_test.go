package output_test

import (
	"encoding/json"
	"log"
	"os"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/saltwire/saltwire/client"
	"github.com/saltwire/saltwire/client/output"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/payload"
)

type result = client.Result[payload.Raw]

func ExamplePrinter() {
	value, err := payload.FromJSON([]byte(`{"ports": [80, 443], "motd": "hello\u001b[2J"}`))
	if err != nil {
		log.Fatal(err)
	}
	if err := (output.Printer{W: os.Stdout}).Print(result{Minion: "web1", Value: value}, result{Minion: "web2", Err: client.ErrSilent}); err != nil {
		log.Fatal(err)
	}
	// Output:
	// web1:
	//     ----------
	//     motd:
	//         hello\x1b[2J
	//     ports:
	//         - 80
	//         - 443
	// web2:
	//     Minion did not return. [No response]
}

func TestHighstate(t *testing.T) {
	value, _ := payload.FromJSON([]byte(`{"pkg_|-web_|-nginx_|-installed": {"result": false, "comment": "one\ntwo", "changes": {"a": "b"}, "warnings": ["old"]}}`))
	var out strings.Builder
	err := output.Printer{W: &out}.Print(result{Minion: "web1", Value: value, Return: job.Return{Out: "highstate"}})
	for _, want := range []string{"    Function: pkg.installed\n        Name: nginx\n      Result: False\n     Comment: one\n              two\n", "Succeeded: 0 (changed=1)\nFailed:    1\nWarnings:  1\n", "    Warnings: old\n"} {
		if err != nil || !strings.Contains(out.String(), want) {
			t.Errorf("got %v and\n%s", err, &out)
		}
	}
}

func FuzzTextStaysText(f *testing.F) {
	for _, text := range []string{"\x1b]0;title\a", "\u009b2J\x7f", "\x9b", "a\rweb2:", "a\nweb2:", "\u202e"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		fields := new(payload.Builder).Text("name", text).Text("comment", text).Text("start_time", text).Bool("result", true).
			Raw("changes", new(payload.Builder).Raw(text, payload.Texts([]string{text})).Build()).Build()
		r := result{Minion: "m" + text, Value: new(payload.Builder).Raw(strings.Repeat(text+"_|-", 3)+text, fields).Build()}
		for _, format := range []output.Format{output.Nested, output.Highstate, output.JSON, output.YAML, output.Text, output.Table, output.Raw} {
			var out strings.Builder
			err := output.Printer{W: &out, Format: format}.Print(r)
			got := out.String()
			acts := strings.ContainsFunc(got, func(r rune) bool { return unicode.IsControl(r) && r != '\n' && r != '\t' || r == '\u202e' })
			if err != nil || acts || !utf8.ValidString(got) || strings.Contains(got, "\nweb2:") || format == output.JSON && !json.Valid([]byte(got)) {
				t.Errorf("%s: %q, %v", format, got, err)
			}
		}
	})
}
