package plugins_test

import (
	"context"
	"log"

	"github.com/saltwire/saltwire/master"
	"github.com/saltwire/saltwire/master/plugins"
	"github.com/saltwire/saltwire/payload"
)

// A master without Salt's files has an installed Salt run orchestrations, and the site's own runners.
func ExampleConfig() {
	python := plugins.Config{Options: payload.Map{{Key: "runner_dirs", Value: []string{"/srv/runners"}}}}
	m, err := master.New(master.Config{Dir: "/var/lib/fleet", Modules: []master.Module{python.Module()}})
	if err != nil {
		log.Fatal(err)
	}
	log.Fatal(m.Run(context.Background()))
}
