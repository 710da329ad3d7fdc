package target_test

import (
	"fmt"
	"log"

	"github.com/saltwire/saltwire/job/target"
	"github.com/saltwire/saltwire/payload"
)

func ExampleCompile() {
	matcher, err := target.Compile(target.Compound("web* and G@os:debian"), nil)
	if err != nil {
		log.Fatal(err)
	}
	grains := new(payload.Builder).Text("os", "Debian").Build()
	fmt.Println(matcher.Match(target.Minion{ID: "web1", Grains: grains}))
	fmt.Println(matcher.Match(target.Minion{ID: "db1", Grains: grains}))
	// Output:
	// true
	// false
}

func ExampleTarget_Expand() {
	fmt.Println(target.Nodegroup("front").Expand(target.Nodegroups{"front": {"web1", "web2"}}))
	// Output: L@web1,web2 <nil>
}
