//go:build salt

package interop

import (
	"strings"
	"testing"

	"github.com/saltwire/saltwire/internal/lab/saltlab"
	"github.com/saltwire/saltwire/job/target"
	"github.com/saltwire/saltwire/payload"
)

func (d dice) expression(kind target.Type) string {
	path := func() string {
		return d.of("os", "os", "roles", "n", "on", "app", "app:env", "app:ports", "disks:0", "disks:name", "none", "*")
	}
	switch kind {
	case target.TypeGlob:
		return d.of("*", "web*", "web?", "Web1", "web[12]", "*[!1]", "db-1.example", "w[")
	case target.TypePCRE:
		return d.of("web", "web1$", `.*\d$`, "(?i)WEB", "db|web2", `(?!web)`, "eb")
	case target.TypeList:
		return d.of("web1", "web1,web2", "db-1.example,x", "web")
	case target.TypeIPCIDR:
		return d.of("10.0.0.1", "10.0.0.0/8", "10.0.1.0/24", "10.0.0.1/8", "::1", "fd00::/8", "bad")
	case target.TypeGrainPCRE, target.TypePillarPCRE:
		return path() + ":" + d.of("deb", "Deb.*n$", ".*", "web|db", `\d+`, "prod", "t")
	case target.TypeCompound:
		return d.compound(2)
	}
	return path() + ":" + d.of("Debian", "deb*", "*", "web", "5", "true", "prod", "env", "80", "sda", "env:prod", "None")
}

func (d dice) compound(depth int) string {
	switch {
	case depth > 0 && d.oneIn(2):
		return d.compound(depth-1) + d.of(" and ", " or ", " and not ", " not ") + d.compound(depth-1)
	case depth > 0 && d.oneIn(3):
		return d.of("", "not ") + "( " + d.compound(depth-1) + " )"
	}
	prefix := d.of("", "", "E@", "L@", "G@", "P@", "I@", "J@", "S@")
	return prefix + d.expression(map[string]target.Type{
		"": target.TypeGlob, "E@": target.TypePCRE, "L@": target.TypeList, "P@": target.TypeGrainPCRE, "J@": target.TypePillarPCRE, "S@": target.TypeIPCIDR,
	}[prefix])
}

func TestTargetsMatchAsOnARealMinion(t *testing.T) {
	t.Parallel()
	type question struct {
		Minion int    `json:"minion"`
		Type   string `json:"type"`
		Expr   string `json:"expr"`
	}
	ids := []string{"web1", "web2", "db-1.example"}
	data := []string{
		`{"os": "Debian", "roles": ["web", "db"], "n": 5, "on": true, "app": {"env": "prod", "ports": [80, 443]}, "ipv4": ["10.0.0.1"], "ipv6": ["::1"]}`,
		`{"os": "RedHat", "roles": [], "n": 5.5, "none": null, "disks": [{"name": "sda"}, "sdb"], "ipv4": ["10.0.1.2"], "ipv6": ["fd00::1"]}`,
		`{"os": "debian", "roles": "web", "app": {}, "disks": ["sda"], "ipv4": [], "ipv6": []}`,
	}
	questions := generate(3000, func(d dice) question {
		kind := d.of("glob", "pcre", "list", "grain", "grain_pcre", "pillar", "pillar_pcre", "pillar_exact", "ipcidr", "compound", "compound", "compound")
		return question{d.IntN(len(ids)), kind, d.expression(target.Type(kind))}
	})
	script := `
import json, salt.config, salt.loader
minions = [salt.loader.matchers(dict(salt.config.DEFAULT_MINION_OPTS, id=id, grains=data, pillar=data), loaded_base_name="m" + id[:4])
    for id, data in zip("` + strings.Join(ids, " ") + `".split(), json.loads('[` + strings.Join(data, ",") + `]'))]
def answer(q): return bool(minions[q["minion"]][q["type"] + "_match.match"](q["expr"]))
`
	for i, want := range askSalt(t, saltlab.Latest, script, questions) {
		q := questions[i]
		values, _ := payload.FromJSON([]byte(data[q.Minion]))
		tgt, _ := target.Parse(payload.Text(q.Expr), q.Type, "")
		m, err := target.CompilePublished(tgt, nil)
		if got := err == nil && m.Match(target.Minion{ID: ids[q.Minion], Grains: values, Pillar: values}); got != want.Truthy() {
			t.Errorf("%+v: got %v (%v), Salt %s", q, got, err, want)
		}
	}
}
