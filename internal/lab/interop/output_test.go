//go:build salt

package interop

import (
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/saltwire/saltwire/client"
	"github.com/saltwire/saltwire/client/output"
	ct "github.com/saltwire/saltwire/internal/lab/clienttest"
	"github.com/saltwire/saltwire/internal/lab/saltlab"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/payload"
)

// Salt's loader takes long, so the outputters are imported once, and get each case's options.
const saltsOutputters = `
import importlib, json, sys, salt.loader, salt.output
files = dict(nested="nested", highstate="highstate", json="json_out", yaml="yaml_out", txt="txt", table="table_out", raw="raw")
modules = {name: importlib.import_module("salt.output." + file) for name, file in files.items()}
salt.loader.outputters = lambda _: {name: module.output for name, module in modules.items()}
for case in json.load(sys.stdin):
    for module in modules.values():
        module.__opts__ = case["opts"]
    text = salt.output.try_printout({"web1": case["value"]}, case["out"], case["opts"], _retcode=case["retcode"])
    print(json.dumps(text + "\n" if text else ""))
`

// shown makes the values that minions return.
type shown struct{ *rand.Rand }

func (g shown) one(of ...string) string { return of[g.IntN(len(of))] }

func (g shown) text() string {
	var words []string
	for range g.IntN(3) * g.IntN(12) {
		words = append(words, g.one("a", "nginx", "well-known", "x-y-zz", "is", "1.10", "yes", "", "café", "it's", `"so"`, "/usr/share/doc/a-long-name/README.md", "#", "-", "two\nlines", strings.Repeat("long", 18)))
	}
	return strings.Join(words, " ") + g.one("", "", "", "", "\n")
}

func (g shown) value(depth int) payload.Raw {
	switch kind := g.IntN(9); {
	case depth > 0 && kind < 2:
		var b payload.Builder
		for _, i := range g.Perm(5)[:g.IntN(4)] {
			b.Raw([]string{"name", "B", "if_index", "10", "é"}[i], g.value(depth-1))
		}
		return b.Build()
	case depth > 0 && kind < 4:
		var items []payload.Raw
		seed := g.Uint64()
		for range g.IntN(4) {
			if items = append(items, g.value(depth-1)); kind == 2 { // rows of one shape, for tables
				items[len(items)-1] = shown{rand.New(rand.NewPCG(seed, 0))}.value(depth - 1)
			}
		}
		return payload.List(items...)
	case kind < 7:
		return payload.Text(g.text())
	}
	return ct.Must(payload.FromJSON([]byte(g.one("null", "true", "false", "0", "-12", "1.0", "2.5e-17", "1e+22"))))
}

func (g shown) run(depth int) payload.Raw {
	if g.IntN(12) == 0 {
		return []payload.Raw{payload.Texts([]string{g.text(), g.text()}), payload.Text(g.text()), payload.Bool(false)}[g.IntN(3)]
	}
	var run payload.Builder
	for _, n := range g.Perm(g.IntN(5) * g.IntN(5)) {
		id := fmt.Sprint("state ", n)
		name := g.one(id, id, "/etc/motd", "echo a\necho b")
		s := new(payload.Builder).Text("name", name).Int("__run_num__", int64(n)).Raw("result", payload.Raw(g.one("\xc3", "\xc3", "\xc2", "\xc0")))
		s.Raw("comment", []payload.Raw{payload.Text(g.text()), payload.Texts([]string{"a", "b"})}[g.IntN(8)/7])
		changes := new(payload.Builder)
		switch g.IntN(5) {
		case 0, 1:
			changes.Raw("diff", g.value(2))
		case 2:
			if depth > 0 {
				changes.Text("out", "highstate").Raw("ret", new(payload.Builder).Raw("db1", g.run(depth-1)).Raw("db2", g.run(depth-1)).Build())
			}
		}
		if s.Raw("changes", changes.Build()); g.IntN(8) > 0 {
			s.Text("start_time", "10:11:12.131415").Raw("duration", ct.Must(payload.Marshal(float64(g.IntN(400)*g.IntN(4))+0.125)))
		}
		for name, value := range map[string]payload.Raw{"warnings": payload.Texts([]string{g.text(), g.text()}), "data": g.value(1), "__parallel__": payload.Bool(true)} {
			if (n+len(name)+len(value))%9 == 0 {
				s.Raw(name, value)
			}
		}
		run.Raw("file_|-"+id+"_|-"+name+"_|-managed", s.Build())
	}
	return run.Build()
}

func TestResultsArePrintedAsBySaltsOutputters(t *testing.T) {
	t.Parallel()
	type outputCase struct {
		Value   payload.Raw    `json:"value"`
		Out     string         `json:"out"`
		Retcode int            `json:"retcode"`
		Opts    map[string]any `json:"opts"`
	}
	g := shown{rand.New(rand.NewPCG(22, 1))}
	var cases []outputCase
	var printed []string
	for range 3000 {
		var out strings.Builder
		p := output.Printer{W: &out, Color: g.IntN(2) == 0, HideClean: g.IntN(4) == 0, HideTimes: g.IntN(4) == 0}
		ct.Check(t, p.Detail.Set(g.one("full", "full", "terse", "mixed", "changes")+g.one("", "", "_id")))
		c := outputCase{Value: g.value(3), Out: g.one("nested", "json", "yaml", "txt", "table", "table", "raw", "highstate", "highstate"), Retcode: g.IntN(2)}
		c.Opts = map[string]any{"color": p.Color, "state_verbose": !p.HideClean, "state_output_profile": !p.HideTimes, "state_output": p.Detail}
		if c.Out == "highstate" {
			c.Value = g.run(1)
		}
		r := client.Result[payload.Raw]{Minion: "web1", Value: c.Value, Return: job.Return{Out: c.Out}, Err: []error{nil, client.ErrFailed}[c.Retcode]}
		ct.Check(t, errors.Join(p.Format.Set(c.Out), p.Print(r)))
		cases, printed = append(cases, c), append(printed, out.String())
	}
	answers := json.NewDecoder(strings.NewReader(saltlab.Python(t, saltlab.Latest, saltsOutputters, string(ct.Must(json.Marshal(cases))))))
	differing := 0
	for i, c := range cases {
		var want string
		if ct.Check(t, answers.Decode(&want)); want != printed[i] {
			if differing++; differing <= 5 {
				t.Errorf("%s %v of %.300s (-salt +ours):\n%.1500s", c.Out, c.Opts, c.Value, cmp.Diff(strings.Split(want, "\n"), strings.Split(printed[i], "\n")))
			}
		}
	}
	if differing > 0 {
		t.Errorf("%d of %d differ", differing, len(cases))
	}
}
