package job_test

import (
	"fmt"
	"log"

	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/payload"
)

func ExampleCall_Split() {
	call, err := job.NewCall("pkg.install", []any{"nginx", "refresh=yes"}, map[string]string{"version": "1.22"})
	if err != nil {
		log.Fatal(err)
	}
	positional, keywords := call.Split()
	fmt.Println(positional, keywords)
	// Output: ["nginx"] [{refresh true} {version "1.22"}]
}

func ExampleStateRun() {
	value, _ := payload.FromJSON([]byte(`{
		"pkg_|-web_|-nginx_|-installed": {"result": true, "__run_num__": 0},
		"service_|-web_|-nginx_|-running": {"result": false, "comment": "port 80 is taken", "__run_num__": 1}}`))
	var run job.StateRun // or the T of client.Results
	if err := value.Decode(&run); err != nil {
		log.Fatal(err)
	}
	for _, s := range run.Summary().Failures {
		fmt.Println(s.Fun, s.Name, s.Comment)
	}
	// Output: service.running nginx port 80 is taken
}
