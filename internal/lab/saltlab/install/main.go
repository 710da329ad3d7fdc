//go:build unix

// Install puts the named Salt releases, or else the supported ones, into the
// user's cache folder, and prints the folder with each one's programs.
// The name "nats" stands for nats-server.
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
		if release == "nats" {
			install = saltlab.InstallNATS
		}
		bin, err := install(context.Background())
		if err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
		fmt.Println(bin)
	}
}
