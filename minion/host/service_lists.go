package host

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/saltwire/saltwire/channel/message"
	"github.com/saltwire/saltwire/minion/internal/function"
	"github.com/saltwire/saltwire/minion/internal/proc"
)

// unitFiles lists the units that have a file.
func unitFiles() (names []string) {
	for _, dir := range []string{"/lib/systemd/system", "/usr/lib/systemd/system", "/etc/systemd/system"} {
		entries, _ := os.ReadDir(dir) // a host has only some of them
		for _, entry := range entries {
			if name := shortName(entry.Name()); name != "" {
				names = append(names, name)
			}
		}
	}
	return names
}

// initScripts lists the services of SysV init that have no unit.
func initScripts() (names []string) {
	entries, _ := os.ReadDir("/etc/init.d")
	units := sync.OnceValue(unitFiles)
	for _, entry := range entries {
		if info, err := os.Stat("/etc/init.d/" + entry.Name()); err == nil && info.Mode()&0o111 != 0 && !slices.Contains(units(), entry.Name()) {
			names = append(names, entry.Name())
		}
	}
	return names
}

// startsAtBoot is for a script of SysV init. Under systemd the levels 2 to 5 are alike.
func startsAtBoot(script string) bool {
	links, _ := filepath.Glob("/etc/rc[2-5].d/S[0-9][0-9]" + script)
	return links != nil
}

func sorted(names []string) message.Names { return slices.Compact(slices.Sorted(slices.Values(names))) }

func allServices() message.Names { return sorted(append(unitFiles(), initScripts()...)) }

// unitsWith lists those whose row has a word in some column.
func unitsWith(ctx context.Context, column int, word string, args ...string) (names []string, _ error) {
	answer, err := systemctl(ctx, append([]string{"--full", "--no-legend", "--no-pager"}, args...)...)
	for row := range proc.Rows(answer.Stdout) {
		if name := shortName(row[0]); name != "" && len(row) > column && row[column] == word {
			names = append(names, name)
		}
	}
	return names, err
}

func serviceLists() function.Table {
	table := function.Table{
		"service.get_all": fact("Lists the services.", func(context.Context, function.None) (message.Names, error) { return allServices(), nil }),
		"service.get_running": fact("Lists the services that run.", func(ctx context.Context, _ function.None) (message.Names, error) {
			names, err := unitsWith(ctx, 3, "running")
			return sorted(names), err
		}),
	}
	for _, state := range []string{"enabled", "disabled", "static"} {
		table["service.get_"+state] = fact("Lists the services that are "+state+".", func(ctx context.Context, _ function.None) (message.Names, error) {
			names, err := unitsWith(ctx, 1, state, "list-unit-files")
			for _, script := range initScripts() {
				if state != "static" && startsAtBoot(script) == (state == "enabled") {
					names = append(names, script)
				}
			}
			return sorted(names), err
		})
	}
	return table
}
