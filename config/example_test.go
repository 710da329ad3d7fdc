package config_test

import (
	"fmt"
	"log"
	"time"

	"github.com/saltwire/saltwire/config"
	"github.com/saltwire/saltwire/payload"
)

// A module gets such a section in its Configure.
func ExampleSection() {
	options, err := config.FromMap(payload.Map{
		{Key: "audit", Value: map[string]any{"flush_every": 2.5, "skip": "test.ping", "compress": "False"}},
	})
	if err != nil {
		log.Fatal(err)
	}
	audit := options.Sub("audit")
	fmt.Println(audit.Seconds("flush_every", time.Minute), audit.Strings("skip"), audit.Int("keep", 7), options.Err())
	fmt.Println(audit.Bool("compress", true))
	fmt.Println(options.Err())
	// Output:
	// 2.5s [test.ping] 7 <nil>
	// true
	// the configuration: audit.compress: want True or False without quotes, found text
}
