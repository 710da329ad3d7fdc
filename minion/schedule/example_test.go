package schedule_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/minion"
	"github.com/saltwire/saltwire/minion/schedule"
)

func ExampleModule() {
	timers := schedule.Module(schedule.Job{Name: "sweep", Function: "app.sweep", Every: time.Hour, Splay: time.Minute})
	m, err := minion.New(minion.Config{
		ID: "web1", Masters: []string{"127.0.0.1"}, Ephemeral: true, GrainSources: minion.GrainSources{NoCore: true}, Modules: []minion.Module{timers},
	})
	if err != nil {
		log.Fatal(err)
	}
	// Go code manages the schedule through the functions that an operator uses.
	call, err := job.NewCall("schedule.add", []any{"report"}, map[string]any{"function": "app.report", "cron": "0 3 * * *"})
	if err != nil {
		log.Fatal(err)
	}
	added, err := m.Invoke(context.Background(), call)
	fmt.Println(added.Value, err)
	// Output: {"comment":"Added job: report to schedule.","result":true,"changes":{"report":"added"}} <nil>
}
