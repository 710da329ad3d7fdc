//go:build unix

// Install puts the named Salt releases, or else the supported ones, into the
// user's cache folder, and prints the folder with each one's programs.
// The name "nats" stands for nats-server, and "servers" for PostgreSQL, slapd and
// the other packages of Debian, with the libraries by which the latest Salt reaches them.
package main

import (
	"context"
	"fmt"
	"os"

	"github.com/saltwire/saltwire/internal/lab/saltlab"
)

func main() {
	releases := os.Args[1:]
	if len(releases) == 0 {
		releases = saltlab.Supported()
	}
	for _, release := range releases {
		install := func(ctx context.Context) (string, error) { return saltlab.Install(ctx, release) }
		switch release {
		case "nats":
			install = saltlab.InstallNATS
		case "servers":
			install = func(ctx context.Context) (string, error) { return saltlab.InstallDrivers(ctx, saltlab.Latest) }
		}
		bin, err := install(context.Background())
		if err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
		fmt.Println(bin)
	}
}
