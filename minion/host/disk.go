package host

import (
	"context"
	"strings"

	"github.com/saltwire/saltwire/internal/lazy"
	"github.com/saltwire/saltwire/minion/internal/function"
	"github.com/saltwire/saltwire/minion/internal/values"
	"github.com/saltwire/saltwire/payload"
)

// dfLine is one of "df -P". The names of a device and of its place may have spaces.
var dfLine = lazy.Regexp(`(?m)^(.+?) +(\d+|-) +(\d+|-) +(-?\d+|-) +(\d+%|-) +(/.*)$`)

// parseDF returns the columns of each file system under these names, by its place.
func parseDF(text string, names ...string) payload.Raw {
	var all payload.Builder
	for _, row := range dfLine().FindAllStringSubmatch(text, -1) {
		var columns payload.Builder
		for i, name := range names {
			columns.Text(name, row[i+1])
		}
		all.Raw(row[len(row)-1], columns.Build())
	}
	return values.Overlay(all.Build())
}

type dfArgs struct{ Args string }

// run takes only the flags that leave the columns as they are.
func (a dfArgs) run(ctx context.Context, flags string, names ...string) (payload.Raw, error) {
	if strings.Trim(a.Args, "aklPv") != "" {
		return nil, function.Decline("args", "want some of the flags a, k, l, P and v")
	}
	text, err := output(ctx, "df", flags+a.Args)
	return parseDF(text, names...), err
}

func (a dfArgs) usage(ctx context.Context) (payload.Raw, error) {
	return a.run(ctx, "-P", "filesystem", "1K-blocks", "used", "available", "capacity")
}

func diskFunctions() function.Table {
	return function.Table{
		"disk.usage": fact("Returns the use of each file system, in KiB.", func(ctx context.Context, a dfArgs) (payload.Raw, error) { return a.usage(ctx) }),
		"disk.inodeusage": fact("Returns the use of each file system's inodes.", func(ctx context.Context, a dfArgs) (payload.Raw, error) {
			return a.run(ctx, "-iP", "filesystem", "inodes", "used", "free", "use")
		}),
		"disk.percent": fact("Says how full each file system is, or one.", func(ctx context.Context, a dfArgs) (payload.Raw, error) {
			usage, err := dfArgs{}.usage(ctx)
			var all payload.Builder
			for place, columns := range usage.Fields() {
				if name, _ := place.Text(); name == a.Args {
					return columns.Get("capacity"), nil
				} else if a.Args == "" {
					all.Entry(place, columns.Get("capacity"))
				}
			}
			return all.Build(), err
		}),
	}
}
