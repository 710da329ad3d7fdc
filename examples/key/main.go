// Key stands in for salt-key. It asks the master, which must be running.
//
//	key -c /etc/salt -a 'web*'
//
// It exits with 0 if it has done its work, with 2 if no key matches, with 64 after a bad command line, and otherwise with 1.
package main

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/saltwire/saltwire/client/cli"
	"github.com/saltwire/saltwire/client/output"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/payload"
)

var (
	cmd           = cli.New("[options]")
	action, match = "list", "all"
	chosen        int
	yes           = cmd.BoolP("yes", "y", false, "do not ask")
	all           = cmd.Bool("include-all", false, "the same as --include-rejected, or --include-accepted")
	rejected      = cmd.Bool("include-rejected", false, "also accept rejected keys")
	accepted      = cmd.Bool("include-accepted", false, "also reject accepted keys")
	denied        = cmd.Bool("include-denied", false, "also accept or reject denied keys")
)

func main() {
	for _, a := range [][3]string{
		{"list", "the ids in a `state`: accepted, unaccepted, rejected, denied or all", "all"}, {"accept", "the pending keys that match a `glob`", "*"},
		{"reject", "the pending keys that match a `glob`", "*"}, {"delete", "the keys that match a `glob`", "*"},
		{"print", "the keys that match a `glob`", "*"}, {"finger", "the keys that match a `glob`: print their fingerprints", "*"},
	} {
		choose := func(value string) error { action, match, chosen = a[0], value, chosen+1; return nil }
		cmd.FuncP(a[0], a[0][:1], a[0]+" "+a[1], choose)
		cmd.BoolFuncP(a[0]+"-all", strings.ToUpper(a[0][:1]), "the same for all", func(string) error { return choose(a[2]) })
	}
	cmd.Complete = func(ctx context.Context, flag string) []string {
		keys, _ := cmd.Client.ListKeys(ctx)
		every := slices.Concat(keys.Accepted, keys.Pending, keys.Rejected, keys.Denied)
		return map[string][]string{
			"list": {"accepted", "unaccepted", "rejected", "denied", "all"}, "accept": keys.Pending, "reject": keys.Pending, "delete": every, "print": every, "finger": every,
		}[flag]
	}
	cmd.Main(run)
}

// wheel calls a function of the module key, and returns the states of keys that keep approves of.
func wheel(ctx context.Context, fun string, kwargs map[string]any, keep func(state string) bool) (payload.Raw, error) {
	r, err := cmd.Client.Wheel(ctx, job.Command{Fun: "key." + fun, Kwargs: kwargs})
	var kept payload.Builder
	for name, keys := range r.Value.Fields() {
		if state, _ := name.Text(); keep(state) {
			kept.Raw(state, keys)
		}
	}
	states := kept.Build()
	if err == nil && states.Len() == 0 {
		err = fmt.Errorf("%w: there is no key to %s that matches %q", job.ErrNoMatch, action, match)
	}
	return states, err
}

func run(ctx context.Context) error {
	if cmd.NArg() > 0 || chosen > 1 {
		return cli.Usagef("give one action, and quote its glob")
	} else if action == "accept" || action == "reject" || action == "delete" {
		return change(ctx)
	} else if action == "list" && !regexp.MustCompile(`^(acc|pre|un|rej|den|all)`).MatchString(match) {
		return cli.Usagef("--list takes accepted, unaccepted, rejected, denied or all")
	}
	states, err := wheel(ctx, action, map[string]any{"match": match}, func(state string) bool { return state != "local" || action == "finger" })
	if err != nil {
		return err
	}
	return cmd.Printer.PrintValue(states, output.Keys)
}

func change(ctx context.Context) error {
	also := map[string]bool{"minions_pre": true, "minions_denied": *denied, "minions_rejected": action == "accept" && (*all || *rejected), "minions": action == "reject" && (*all || *accepted)}
	keys, err := wheel(ctx, "name_match", map[string]any{"match": match}, func(state string) bool { return also[state] || action == "delete" && state != "local" })
	if err != nil {
		return err
	}
	done, kwargs, question := strings.TrimSuffix(action, "e")+"ed", map[string]any{"match": keys}, "Proceed? [n/Y] "
	fmt.Printf("The following keys are going to be %s:\n", done)
	if err := cmd.Printer.PrintValue(keys, output.Keys); err != nil {
		return err
	}
	if other := map[string]string{"accept": "include_rejected", "reject": "include_accepted"}[action]; other != "" {
		kwargs[other], kwargs["include_denied"] = true, true
	} else {
		question = "Proceed? [N/y] "
	}
	if !*yes && !cli.Confirm(ctx, question, action != "delete") {
		return errors.New("nothing has changed")
	}
	if _, err := cmd.Client.Wheel(ctx, job.Command{Fun: "key." + action + "_dict", Kwargs: kwargs}); err != nil {
		return err
	}
	for _, ids := range keys.Fields() {
		for _, id := range ids.Strings() {
			fmt.Printf("Key for minion %s %s.\n", output.Escape(id), done)
		}
	}
	return nil
}
