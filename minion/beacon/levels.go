package beacon

import (
	"cmp"
	"context"
	"fmt"
	"runtime"
	"strconv"
	"strings"

	"github.com/saltwire/saltwire/internal/match"
	"github.com/saltwire/saltwire/internal/pytext"
	"github.com/saltwire/saltwire/minion"
	"github.com/saltwire/saltwire/minion/internal/function"
	"github.com/saltwire/saltwire/minion/internal/proc"
	"github.com/saltwire/saltwire/payload"
)

func saltsKinds() []Kind {
	kinds := []Kind{{name: "service", start: startService}, {name: "status", start: startStatus}}
	if runtime.GOOS == "linux" {
		kinds = append(kinds, Kind{name: "load", start: startLoad}, Kind{name: "memusage", start: startMemory}, Kind{name: "diskusage", start: startDisks}, inotifyKind())
	}
	return kinds
}

// invalid is Salt's words for a configuration that it refuses.
func invalid(format string, args ...any) error { return function.Worded(fmt.Sprintf(format, args...)) }

// percentage reads a number, which may be a text with the sign %.
func percentage(value payload.Raw) (float64, error) {
	level, err := strconv.ParseFloat(strings.TrimSpace(strings.ReplaceAll(pytext.Str(value), "%", "")), 64)
	if err != nil {
		return 0, fmt.Errorf("want a percentage, found %.40s", value)
	}
	return level, nil
}

// startLoad tells of averages that are outside their bounds, or with onchangeonly of those that have just left them.
func startLoad(_ context.Context, _ *minion.Minion, items payload.Raw) (Check, error) {
	config, names := joined(items), []string{"1m", "5m", "15m"}
	for _, key := range []string{"emitatstartup", "onchangeonly"} {
		if config.Get(key) != nil && config.Get(key).Kind() != payload.KindBool {
			return nil, invalid("Configuration for load beacon option %s must be a boolean.", key)
		}
	}
	averages, bounds := config.Get("averages"), map[int][]float64{}
	if averages == nil {
		return nil, invalid("Averages configuration is required for load beacon.")
	}
	for i, name := range names {
		var pair []float64
		if averages.Get(name) == nil {
			continue
		} else if averages.Get(name).Decode(&pair) != nil || len(pair) != 2 {
			return nil, invalid("Configuration for load beacon: 1m, 5m and 15m items must be a list of two items.")
		}
		bounds[i] = pair
	}
	if len(bounds) == 0 {
		return nil, invalid("Averages configuration for load beacon must contain 1m, 5m or 15m items.")
	}
	var last *[3]float64
	return func(context.Context) (events []Event, _ error) {
		load, err := proc.Load()
		before := cmp.Or(last, &load)
		last = &load
		for i, pair := range bounds {
			low, high := load[i] < pair[0], load[i] > pair[1]
			if config.Get("onchangeonly").Truthy() {
				low, high = low && before[i] >= pair[0], high && before[i] <= pair[1]
			}
			if low || high {
				events = []Event{{Data: map[string]float64{"1m": load[0], "5m": load[1], "15m": load[2]}}}
			}
		}
		return events, err
	}, nil
}

func startMemory(_ context.Context, _ *minion.Minion, items payload.Raw) (Check, error) {
	given := joined(items).Get("percent")
	if given == nil {
		return nil, invalid("Configuration for memusage beacon requires percent.")
	}
	level, err := percentage(given)
	return func(context.Context) ([]Event, error) {
		memory, err := proc.ReadMemory()
		if err != nil || memory.Percent < level {
			return nil, err
		}
		return []Event{{Data: map[string]float64{"memusage": memory.Percent}}}, nil
	}, err
}

// startDisks takes regular expressions for the places of file systems, each with its percentage.
func startDisks(_ context.Context, _ *minion.Minion, items payload.Raw) (Check, error) {
	type limit struct {
		places *match.Regexp
		level  float64
	}
	var limits []limit
	for item := range items.Items() {
		for key, value := range item.Fields() {
			places, err := match.CompileRegexp(strings.TrimSuffix(pytext.Str(key), "$") + "$")
			level, levelErr := percentage(value)
			if err = cmp.Or(err, levelErr); err != nil {
				return nil, fmt.Errorf("%s: %w", pytext.Str(key), err)
			}
			limits = append(limits, limit{places, level})
		}
	}
	return func(context.Context) (events []Event, _ error) {
		mounts, err := proc.Mounts()
		for _, l := range limits {
			for _, mount := range mounts {
				if !l.places.MatchStart(mount.Mountpoint) {
					continue
				} else if usage, err := proc.UsageOf(mount.Mountpoint); err == nil && usage.Percent >= l.level {
					events = append(events, Event{Data: map[string]any{"diskusage": usage.Percent, "mount": mount.Mountpoint}})
				}
			}
		}
		return events, err
	}, nil
}
