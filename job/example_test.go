package job_test

import (
	"fmt"
	"log"

	"github.com/saltwire/saltwire/job"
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
