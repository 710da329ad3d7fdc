package main

import (
	"errors"
	"fmt"
	"runtime/debug"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/saltwire/saltwire/client"
	"github.com/saltwire/saltwire/client/output"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/job/target"
)

type options struct {
	dir                             string
	request                         job.Request
	batch                           client.Batch
	subset                          int
	format                          output.Format
	async, static, noColor, showJID bool
}

// errDone says that --help or --version has been answered.
var errDone = errors.New("done")

func parse(args []string) (o options, err error) {
	flags := pflag.NewFlagSet("client", pflag.ContinueOnError)
	flags.SortFlags, flags.Usage = false, func() {}
	flags.StringVarP(&o.dir, "config-dir", "c", "/etc/salt", "Salt's configuration `folder`")
	tgt := &o.request.Target
	for _, kind := range [][2]string{{"list", "L"}, {"pcre", "E"}, {"grain", "G"}, {"grain-pcre", "P"}, {"pillar", "I"},
		{"pillar-pcre", "J"}, {"ipcidr", "S"}, {"compound", "C"}, {"nodegroup", "N"}} {
		flags.BoolFuncP(kind[0], kind[1], "read the target as "+kind[0]+", not as a glob", func(string) error {
			if tgt.Type != "" {
				return errors.New("the target has a type already")
			}
			tgt.Type = target.Type(strings.ReplaceAll(kind[0], "-", "_"))
			return nil
		})
	}
	flags.StringVar(&tgt.Delimiter, "delimiter", "", "separates the keys of a grain or pillar target")
	separator := flags.String("args-separator", ",", "separates the arguments of several functions")
	timeout := flags.Float64P("timeout", "t", 0, "`seconds` until a quiet minion is asked whether it still works")
	size := flags.StringP("batch-size", "b", "", "run on this many minions at a time, such as 10 or 25%")
	flags.StringVar(size, "batch", "", "the same")
	wait := flags.Float64("batch-wait", 0, "`seconds` until a minion's place in a batch goes to the next")
	failFast := flags.Bool("failhard", false, "stop a batch at the first failure")
	flags.IntVar(&o.subset, "subset", 0, "run on this many minions, chosen at random")
	flags.BoolVar(&o.async, "async", false, "print the jid, and do not wait")
	flags.BoolVarP(&o.static, "static", "s", false, "print all results at the end; as JSON, in one object")
	flags.Func("out", "the `format`: nested, highstate or json", o.format.Set)
	flags.Func("output", "the same `format`", o.format.Set)
	flags.BoolVar(&o.noColor, "no-color", false, "use no colours, even on a terminal")
	flags.BoolVar(&o.showJID, "show-jid", false, "print the jid to standard error")
	version := flags.Bool("version", false, "print the version")
	err = flags.Parse(args)
	switch info, _ := debug.ReadBuildInfo(); {
	case errors.Is(err, pflag.ErrHelp):
		fmt.Print("Usage: client [options] TARGET FUNCTION [ARGUMENT | NAME=VALUE]...\n\n", flags.FlagUsages())
		return o, errDone
	case err != nil:
		return o, err
	case *version && info != nil:
		fmt.Println("saltwire client", info.Main.Version)
		return o, errDone
	case flags.NArg() < 2:
		return o, errors.New("give a target and a function, such as '*' test.ping (see --help)")
	case o.async && (*size != "" || o.subset != 0) || *size != "" && o.subset != 0:
		return o, errors.New("choose one of --async, --batch-size and --subset")
	case *separator == "":
		return o, errors.New("--args-separator is empty")
	case *timeout < 0 || flags.Changed("subset") && o.subset < 1:
		return o, errors.New("--timeout and --subset must be positive")
	case flags.Changed("batch-size") || flags.Changed("batch"):
		if o.batch, err = client.ParseBatch(*size); err != nil {
			return o, err
		}
		o.batch.Wait, o.batch.FailFast = time.Duration(*wait*float64(time.Second)), *failFast
	}
	if tgt.Expr = flags.Arg(0); tgt.Type == target.TypeList {
		*tgt = target.List(splitList(tgt.Expr)...)
	}
	o.request.Timeout = time.Duration(*timeout * float64(time.Second))
	return o, parseCalls(&o.request, strings.Split(flags.Arg(1), ","), flags.Args()[2:], *separator)
}
