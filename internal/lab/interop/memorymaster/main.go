// Memorymaster is the master starter with its jobs in memory, for tests that measure a process.
package main

import (
	"context"
	"log"
	"os"
	"runtime/debug"

	"github.com/saltwire/saltwire/master"
	"github.com/saltwire/saltwire/master/store"
)

func main() {
	debug.SetGCPercent(25) // as the starter does
	cfg, err := master.LoadConfig(os.Args[len(os.Args)-1], nil)
	if err != nil {
		log.Fatal(err)
	}
	cfg.Stores.Jobs = store.NewMemoryJobs(0)
	m, err := master.New(cfg)
	if err != nil {
		log.Fatal(err)
	}
	log.Fatal(m.Run(context.Background()))
}
