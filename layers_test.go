package saltwire_test

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/saltwire/saltwire/"

// goList returns, for each package, the others that a field of `go list` names. Ours lose the module's prefix.
func goList(t *testing.T, field string, patterns ...string) map[string][]string {
	t.Helper()
	out, err := exec.CommandContext(t.Context(), "go", append([]string{"list", "-f", `{{.ImportPath}} {{join .` + field + ` " "}}`}, patterns...)...).Output()
	if err != nil {
		t.Fatal(err)
	}
	packages := map[string][]string{}
	for line := range strings.Lines(strings.ReplaceAll(string(out), module, "./")) {
		names := strings.Fields(line)
		packages[names[0]] = names[1:]
	}
	return packages
}

func under(pkg string, roots ...string) bool {
	return slices.ContainsFunc(roots, func(root string) bool { return pkg == root || strings.HasPrefix(pkg, root+"/") })
}

// heavy names the packages that may link each large library, so that a program has only those of its modules.
var heavy = map[string][]string{
	"github.com/prometheus": nil,
	"github.com/nats-io":    {"./master/cluster"},
	"github.com/go-git":     {"./master/gitfs"},
	"github.com/jackc":      {"./master/store/postgres"},
	"github.com/go-ldap":    {"./auth/eauth/ldap"},
	"go.opentelemetry.io":   {"./tracing"},
	"./internal/jinja":      {"./master", "./salttest", "./tracing", "./minion/host", "./minion/state", "./minion/masterless", "./minion/internal/render", "./auth/eauth/ldap"},
	"github.com/shirou":     {"./minion/host", "./minion/beacon", "./minion/state", "./minion/internal/proc"},
	"./internal/lab":        nil,
}

// The rules hold for all that a package depends on, so an internal package cannot carry an import around them.
func TestPackagesDependOnlyOnTheLayersBelowThem(t *testing.T) {
	open := []string{"./retry", "./payload", "./job", "./config", "./internal"}
	layers := []string{"./transport", "./crypt", "./auth", "./channel", "./event"}
	services := []string{"./master/fileserver", "./master/pillar", "./master/store", "./master/internal"}
	rules := map[string][]string{
		"./retry": nil, "./payload": nil, "./job": nil, "./crypt": nil, "./config": nil, "./daemon": nil,
		"./transport": {"./transport"},
		"./auth":      {"./crypt"},
		"./event":     {"./transport"},
		"./channel":   {"./transport", "./crypt", "./auth", "./channel"},
		"./minion":    slices.Concat(layers, []string{"./minion"}),
		"./master":    slices.Concat(layers, services),
		"./client":    slices.Concat(layers, []string{"./client", "./master/store"}),

		"./master/fileserver": nil, "./master/pillar": nil, "./master/store": nil,
		"./minion/masterless":      slices.Concat(layers, []string{"./minion", "./master/fileserver", "./master/pillar", "./master/store"}),
		"./master/store/storetest": slices.Concat(layers, services),
		"./master/store/postgres":  slices.Concat(layers, []string{"./master"}),
		"./auth/eauth/ldap":        slices.Concat(layers, []string{"./master"}), // a master's module, which nothing in auth imports
		"./master/gitfs":           slices.Concat(layers, []string{"./master"}),
		"./master/syndic":          slices.Concat(layers, services, []string{"./minion", "./client"}),
		"./master/cluster":         slices.Concat(layers, []string{"./master"}),
		"./master/admin":           slices.Concat(layers, []string{"./master", "./client"}),
		"./master/plugins":         slices.Concat(layers, []string{"./master"}),
		"./master/reactor":         slices.Concat(layers, []string{"./master"}),
		"./master/internal":        slices.Concat(layers, []string{"./master"}),
		"./tracing":                slices.Concat(layers, []string{"./master", "./minion", "./client"}),
		"./salttest":               slices.Concat(layers, []string{"./master", "./minion", "./client"}),
	}
	for pkg, deps := range goList(t, "Deps", "./...") {
		if !strings.HasPrefix(pkg, "./") || under(pkg, "./internal", "./examples") {
			continue
		}
		rule := ""
		for root := range rules {
			if under(pkg, root) && len(root) > len(rule) {
				rule = root
			}
		}
		if rule == "" {
			t.Errorf("%s has no place among the layers", pkg)
		}
		for _, dep := range deps {
			if strings.HasPrefix(dep, "./") && !under(dep, open...) && !under(dep, rules[rule]...) {
				t.Errorf("%s depends on %s", pkg, dep)
			}
			for library, users := range heavy {
				if under(dep, library) && !under(pkg, users...) {
					t.Errorf("%s links %s", pkg, dep)
				}
			}
		}
	}
}

func TestStartersImportOnlyPublicPackages(t *testing.T) {
	for pkg, imports := range goList(t, "Imports", "./examples/...") {
		for _, imported := range imports {
			if under(imported, "./internal") {
				t.Errorf("%s imports %s", pkg, imported)
			}
		}
	}
}
