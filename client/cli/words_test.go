//go:build salt

package cli

import (
	"encoding/json"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/saltwire/saltwire/internal/lab/saltlab"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/payload"
)

// Salt's parser is set up once, as that takes long. Only the step that reads the words runs for each line.
const saltsParser = `
import json, optparse, sys, salt.utils.parsers
parser = salt.utils.parsers.SaltCMDOptionParser()
def refuse(*args): raise ValueError
parser.exit = refuse
for line in json.load(sys.stdin):
    parser.options, parser.args = optparse.OptionParser.parse_args(parser, line)
    parser.config = config = {}
    try:
        salt.utils.parsers.SaltCMDOptionParser._mixin_after_parsed(parser)
    except ValueError:
        print("refused")
        continue
    several = isinstance(config["fun"], list)
    tgt = [id for id in config["tgt"] if id] if parser.options.list else config["tgt"]
    print(json.dumps([tgt, config["fun"] if several else [config["fun"]], config["arg"] if several else [config["arg"]]], sort_keys=True, separators=(",", ":")))
`

func TestCommandLinesAreReadAsSaltReadsThem(t *testing.T) {
	lines := [][]string{{"m", "cmd.run,test.ping,test.echo", "echo x,,foo"}}
	dice := rand.New(rand.NewPCG(1, 0))
	of := func(choices ...string) string { return choices[dice.IntN(len(choices))] }
	for range 2000 {
		line := strings.Fields(of("", "", "-L", "--args-separator=::", "--no-parse=j,k", "-L --args-separator=;"))
		line = append(line, of("m", "a,b", "a b", "a b, c", "a,,b"), of("f.a", "f.a,f.b", "f.a,f.b,f.c"))
		for range dice.IntN(5) {
			line = append(line, of(",", ",", ",,", "a", "", "a,b", "1,", ",k=2", "k=[1, 2]", "echo x", "::", "a::b", ";", "{a: 1, b: 2}"))
		}
		lines = append(lines, line)
	}
	input, _ := json.Marshal(lines)
	answers := strings.Split(strings.TrimSpace(saltlab.Python(t, saltlab.Latest, saltsParser, string(input))), "\n")
	if len(answers) != len(lines) || !strings.Contains(answers[0], `[["echo x"],[],["foo"]]`) {
		t.Fatalf("Salt gave %d answers, the first of them %s", len(answers), answers[0])
	}
	for i, line := range lines {
		if got := describe(t, line); got != answers[i] {
			t.Errorf("%q: got %s, Salt %s", line, got, answers[i])
		}
	}
}

func describe(t *testing.T, line []string) string {
	c := New("")
	request := c.RequestFlags()
	if err := c.Parse(line); err != nil {
		t.Fatal(err)
	}
	r, err := request()
	if err != nil {
		return "refused"
	}
	if r.Calls == nil {
		call, err := job.NewCall(r.Fun, r.Args, r.Kwargs)
		if err != nil {
			t.Fatal(err)
		}
		r.Calls = append(r.Calls, call)
	}
	var funs []string
	var args []payload.Raw
	for _, call := range r.Calls {
		funs, args = append(funs, call.Fun), append(args, call.Args)
	}
	var sorted any
	if err := json.Unmarshal([]byte(payload.List(r.Target.Raw(), payload.Texts(funs), payload.List(args...)).String()), &sorted); err != nil {
		t.Fatal(err)
	}
	text, _ := json.Marshal(sorted)
	return string(text)
}
