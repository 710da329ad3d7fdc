//go:build salt

package interop

import (
	"context"
	"errors"
	"flag"
	"os"
	"slices"
	"testing"

	"github.com/saltwire/saltwire/internal/lab/saltlab"
	"github.com/saltwire/saltwire/internal/py"
	"github.com/saltwire/saltwire/internal/sls"
	"github.com/saltwire/saltwire/payload"
)

var firstSeed = flag.Int("seed", 0, "the first seed of the generated templates")

// templateCase is a template with all that it can see.
type templateCase struct {
	Text    string            `json:"text"`
	Files   map[string]string `json:"files"`
	Vars    payload.Raw       `json:"vars"`
	Grains  payload.Raw       `json:"grains"`
	Pillar  payload.Raw       `json:"pillar"`
	Options payload.Raw       `json:"options"`
}

// renderInSalt answers a templateCase with Salt's renderer jinja, as its pillar compiler sets that up.
const renderInSalt = `
import atexit, copy, io, os, shutil, tempfile, warnings, salt.config, salt.pillar
warnings.simplefilter("ignore")
root, compilers, written = tempfile.mkdtemp(), {}, []
atexit.register(shutil.rmtree, root)
def answer(case):
    key = repr([case["options"], case["grains"]])
    if key not in compilers or repr(compilers[key].opts["grains"]) != repr(case["grains"]):  # Salt's modules know only the options of the newest
        compilers.clear()
        opts = salt.config.apply_master_config(dict(case["options"], id="m", root_dir=root, pillar_roots={"base": [root + "/base"]}))
        compilers[key] = salt.pillar.Pillar(opts, copy.deepcopy(case["grains"]), "web1", None)
    compiler = compilers[key]
    while written:
        os.remove(written.pop())
    for name, text in (case["files"] or {}).items():
        written.append(os.path.join(root, "base", name))
        os.makedirs(os.path.dirname(written[-1]), exist_ok=True)
        with open(written[-1], "w", encoding="utf-8", newline="") as file:
            file.write(text)
    compiler.functions.pack["__grains__"] = copy.deepcopy(case["grains"])
    compiler.pillar_data.clear()
    compiler.pillar_data.update(case["pillar"] or {})
    text = compiler.rend["jinja"](io.StringIO(case["text"]), "base", "app.web", tmplpath="/app/web.sls", _pillar_rend=True, context=case["vars"])
    return text.getvalue()
`

// textFiles serves files from memory.
type textFiles struct {
	*sls.Renderer
	texts map[string]string
}

func (f textFiles) Open(_ context.Context, _, name string) (*sls.File, error) {
	if text, ok := f.texts[name]; ok {
		return f.File(name, text), nil
	}
	return nil, nil
}

func (c templateCase) render(ctx context.Context) (string, error) {
	r := sls.New(c.Options, nil)
	session := r.NewSession(sls.Minion{
		ID: "web1", Grains: c.Grains, Pillar: c.Pillar, MakingPillar: true, Files: textFiles{r, c.Files},
		Opts: func(string) (py.Value, bool, error) { return nil, false, nil },
	})
	vars := py.NewDict("sls", "app.web", "slspath", "app", "tplfile", "app/web.sls", "tpldir", "app", "tpldot", "app")
	vars.Update(py.DictFromRaw(c.Vars))
	return session.Template(ctx, r.File("web.sls", c.Text), "base", vars)
}

// outcomes counts how cases have come out.
type outcomes struct{ same, refused, declined, declinedOfGood int }

// judge compares one result with Salt's, which is nil if that has failed.
func (n *outcomes) judge(got payload.Raw, err error, want payload.Raw) (agrees bool) {
	switch e, _ := errors.AsType[*py.Error](err); {
	case err == nil:
		n.same++
		return want != nil && slices.Equal(got, want)
	case sls.Unsupported(err) || e != nil && e.Class == py.TooLarge:
		if n.declined++; want != nil {
			n.declinedOfGood++
		}
		return true
	}
	n.refused++
	return sls.Refused(err) && want == nil
}

func TestTemplatesRenderAsInSalt(t *testing.T) {
	t.Parallel()
	const batch = 4000
	count, g := batch, readGrammar(templateGrammar)
	if os.Getenv("SALTWIRE_SOAK") != "" {
		count = 200_000
	}
	var n outcomes
	for first := *firstSeed; first < *firstSeed+count; first += batch {
		cases := make([]templateCase, batch)
		var options, grains payload.Raw
		for i := range cases {
			d := newDice(uint64(first + i))
			data := func(rule string) payload.Raw {
				raw, err := payload.FromJSON([]byte(g.expand(d, rule, 5)))
				if err != nil {
					t.Fatal(err)
				}
				return raw
			}
			if i%200 == 0 {
				options, grains = data("options"), data("grains")
			}
			cases[i] = templateCase{
				Text: g.expand(d, "template", 3+d.IntN(3)), Files: map[string]string{"lib/x.j2": g.expand(d, "library", 2), "lib/data.yaml": g.expand(d, "data", 1)},
				Vars: data("vars"), Grains: grains, Pillar: data("jdict"), Options: options,
			}
		}
		texts, errs := make([]string, batch), make([]error, batch)
		for i := range cases {
			texts[i], errs[i] = cases[i].render(t.Context())
			if e, ok := errors.AsType[*py.Error](errs[i]); ok && e.Class == py.TooLarge {
				cases[i].Text = "" // Salt has no limits, and would not come back
			}
		}
		for i, want := range askSalt(t, saltlab.Latest, renderInSalt, cases) {
			got, err := texts[i], errs[i]
			if !n.judge(payload.Text(got), err, want) {
				t.Errorf("seed %d: %q\n got %q, %v\nSalt %s\nwith %s", first+i, cases[i].Text, got, err, want, packed(t, cases[i]))
			} else if err != nil && want != nil && testing.Verbose() {
				t.Logf("seed %d is declined: %v", first+i, err)
			}
		}
	}
	t.Logf("of %d templates %d give Salt's text and %d fail in both; %d are declined, of which Salt renders %d", count, n.same, n.refused, n.declined, n.declinedOfGood)
	if n.same*2 < count || n.refused*10 < count || n.declinedOfGood*20 > n.same {
		t.Error("too few were compared")
	}
}
