package postgres_test

import (
	"fmt"
	"log"

	"github.com/saltwire/saltwire/master"
	"github.com/saltwire/saltwire/master/store/postgres"
)

func Example() {
	database := postgres.Config{URL: "postgres://salt@db.example/salt?sslmode=verify-full", Jobs: true, Events: true, OnlyEvents: []string{"salt/job/*"}}
	m, err := master.New(master.Config{Ephemeral: true, Endpoints: []master.Endpoint{master.Loopback(nil)}, Modules: []master.Module{database.Module()}})
	if err != nil {
		log.Fatal(err)
	}
	// Nothing connects until m.Run has a job or an event, so a master starts while its database is away.
	fmt.Println(m.Close())
	// Output: <nil>
}
