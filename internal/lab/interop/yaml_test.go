//go:build salt

package interop

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/saltwire/saltwire/internal/lab/saltlab"
	"github.com/saltwire/saltwire/internal/saltyaml"
	"github.com/saltwire/saltwire/payload"
)

// askSalt calls a script's function answer for each case, in one process. An exception gives nil.
func askSalt[T any](t testing.TB, release, script string, cases []T) []payload.Raw {
	t.Helper()
	const driver = `
import base64, logging, sys, salt.payload
logging.disable(logging.CRITICAL)
def attempt(case):
    try:
        return salt.payload.dumps(answer(case), use_bin_type=True)
    except Exception:
        return b""
for case in salt.payload.loads(base64.b64decode(sys.stdin.read())):
    print("=" + base64.b64encode(attempt(case)).decode())
`
	var answers []payload.Raw
	for line := range strings.Lines(saltlab.Python(t, release, script+driver, base64.StdEncoding.EncodeToString(packed(t, cases)))) {
		raw, err := base64.StdEncoding.DecodeString(strings.TrimPrefix(line, "="))
		if err != nil {
			t.Fatalf("Salt printed %q", line)
		}
		var answer payload.Raw
		if len(raw) > 0 {
			answer = payload.Normalize(raw)
		}
		answers = append(answers, answer)
	}
	if len(answers) != len(cases) || !slices.ContainsFunc(answers, func(r payload.Raw) bool { return r != nil }) {
		t.Fatalf("Salt gave %d answers to %d cases, or only exceptions", len(answers), len(cases))
	}
	return answers
}

func packed(t testing.TB, v any) payload.Raw {
	t.Helper()
	raw, err := payload.Marshal(v)
	if err != nil {
		t.Fatal(err)
	}
	return raw
}

// dice makes seeded inputs.
type dice struct{ *rand.Rand }

func newDice(seed uint64) dice { return dice{rand.New(rand.NewPCG(seed, 0))} }

func (d dice) of(choices ...string) string { return choices[d.IntN(len(choices))] }

func (d dice) oneIn(n int) bool { return d.IntN(n) == 0 }

// some calls f from 1 to most times.
func (d dice) some(most int, f func() string) []string {
	list := make([]string, 1+d.IntN(most))
	for i := range list {
		list[i] = f()
	}
	return list
}

// generate makes n cases, or ten times as many in a soak run.
func generate[T any](n int, f func(dice) T) []T {
	if os.Getenv("SALTWIRE_SOAK") != "" {
		n *= 10
	}
	cases := make([]T, n)
	for i := range cases {
		cases[i] = f(newDice(uint64(i)))
	}
	return cases
}

func (d dice) scalar() string {
	if d.oneIn(2) {
		return strings.Join(d.some(4, func() string {
			return d.of("0", "1", "7", "9", "59", "_", ".", ":", "-", "+", "e", "e+", "x", "0x", "0b", "0o", "a", "é")
		}), "")
	}
	return d.of("yes", "No", "ON", "off", "y", "n", "true", "tRue", "~", "null", "None", "", "0644", "1:30", "1_000", "1e3", "1.0e+3",
		".inf", "-.INF", "2020-01-02", "2020-01-02 03:04:05", "'5'", `"a\tb"`, "a b", "a #b", "a#b", "!!str 5", "!!int '5'", "!!float 1",
		"!!binary aGk=", "18446744073709551615", "99999999999999999999999", "20270101084914315176", "[]", "{}", "=", "<<", "*", "@a", "---")
}

func (d dice) block(indent string, depth int) string {
	var b strings.Builder
	list := d.oneIn(4)
	for i := range 1 + d.IntN(3) {
		lead := d.of(fmt.Sprint("k", i), fmt.Sprint("k", i), fmt.Sprint("k", i), "k0", "1", "yes", "'1'", "~", "1.5") + ":"
		if list {
			lead = "-"
		}
		switch b.WriteString(indent + lead); {
		case depth > 0 && d.oneIn(3):
			b.WriteString("\n" + d.block(indent+"  ", depth-1))
		case d.oneIn(8):
			b.WriteString(" " + d.of("|", ">", "|-", ">+") + "\n" + indent + "  one\n\n" + indent + "  two\n")
		case d.oneIn(8):
			b.WriteString(" " + d.of("*base", "{<<: *base, p: 3}", "[a, {b: 010}]", "{<<: [*base, {r: 1}]}") + "\n")
		default:
			b.WriteString(" " + d.scalar() + "\n")
		}
	}
	return b.String()
}

// yamlPieces are what a scanner treats specially.
var yamlPieces = []string{
	"\n", "\n", "\n ", "\n  ", "\n    ", "\n\n", " ", " ", "  ", "\t", "\r", "\r\n", "\u0085", "\u2028", "\u00a0", "\ufeff", "\x01",
	": ", ": ", ":", ":\n", "- ", "- ", "-", "? ", "?", ",", ", ", "[", "]", "{", "}", " #", "#", "'", "''", `"`, `\`, "\\\n", `\/`, `\x41`, `\u00e9`, `\ud800`, `\N`, `\'`,
	"|", ">", "|2", ">-", "|+\n", ">\n ", "|1-\n", "&a ", "&b", "*a", "*a ", "<<: ", "<<", "=", "! ", "!", "!!str ", "!!int ", "!!map ", "!!seq ", "!!null ", "!x ", "!e!str ",
	"!<tag:yaml.org,2002:str> ", "!!s%74r ", "---", "--- ", "\n---\n", "...", "\n...\n", "%", "%YAML 1.2\n---\n", "%YAML 1.3\n", "%TAG !e! tag:yaml.org,2002:\n--- ", "@", "`",
	"a", "a", "b", "c d", "k: v", "é", "1", "07", "http://h/p?a=1", "'q'", `"r"`, "[x]", "{y: z}",
}

func (d dice) yamlDocument() string {
	piece := func() string { return d.of(yamlPieces...) }
	if d.oneIn(3) {
		return d.of("", "", "k: ", "[", "- ", "k: |\n", "k: >\n ", `"`) + strings.Join(d.some(8, piece), "") + d.of("", "", "]", `"`)
	}
	if d.oneIn(200) {
		return d.of("", "- ", "{") + strings.Repeat(d.of("k", "é"), 1021+d.IntN(6)) + d.of(": v", ": v}")
	}
	text := d.of("", "", "\ufeff", "---\n", "# note\n\n") + "base: &base {p: 1, q: 2}\nrest:\n" + d.block("  ", 2)
	for range d.IntN(3) {
		letters := []rune(text)
		at := d.IntN(len(letters))
		text = string(letters[:at]) + d.of(piece(), piece(), "") + string(letters[at+d.IntN(2):])
	}
	return strings.ReplaceAll(text, "\n", d.of("\n", "\n", "\r\n"))
}

func TestYAMLIsReadAsSaltReadsIt(t *testing.T) {
	t.Parallel()
	documents := append(generate(20000, dice.yamlDocument), "urls: [http://h/p?a=1]", `"\/"`, "%YAML 1.2\n---\na: 1", "k: !")
	const script = "import salt.utils.yaml\nanswer = salt.utils.yaml.safe_load\n"
	read, declined := 0, 0
	for i, want := range askSalt(t, saltlab.Latest, script, documents) {
		var got payload.Raw
		value, err := saltyaml.Load([]byte(documents[i]))
		if err == nil {
			got = packed(t, value)
			read++
		}
		if want != nil && errors.Is(err, saltyaml.ErrUnsupported) {
			declined++
		} else if !bytes.Equal(got, want) {
			t.Errorf("%q\n got %s, %v\nSalt %s", documents[i], got, err, want)
		}
	}
	if t.Logf("of %d documents %d are read, and %d that Salt reads are declined", len(documents), read, declined); declined*200 > read {
		t.Error("too many are declined")
	}
}
