package store_test

import (
	"context"
	"fmt"
	"log"

	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/master/store"
	"github.com/saltwire/saltwire/payload"
)

func ExampleJobs() {
	ctx := context.Background()
	var jobs store.Jobs = store.NewMemoryJobs(0)
	r := job.Return{JID: "20270101084914315176", Minion: "web1", Value: payload.Bool(true), Success: true}
	fmt.Println(jobs.SaveReturn(ctx, r))
	fmt.Println(jobs.SaveReturn(ctx, r))

	record, err := jobs.Lookup(ctx, r.JID)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(record.Returns[0].Minion, record.Returns[0].Value)
	// Output:
	// true <nil>
	// false <nil>
	// web1 true
}
