package payload_test

import (
	"fmt"
	"log"

	"github.com/saltwire/saltwire/payload"
)

func Example() {
	raw, err := payload.Marshal(payload.Map{
		{Key: "os", Value: "Debian"},
		{Key: "disks", Value: []map[string]int{{"size": 512}}},
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(raw)
	fmt.Println(raw.Get("os").Text())

	var grains struct{ Disks []struct{ Size int8 } }
	fmt.Println(raw.Decode(&grains) != nil) // 512 does not fit
	// Output:
	// {"os":"Debian","disks":[{"size":512}]}
	// Debian true
	// true
}

func ExampleBuilder() {
	load := new(payload.Builder).Text("fun", "test.ping").Text("key", "secret").Build()
	fmt.Println(new(payload.Builder).Copy(load, "key").Int("to", 5).Build())
	// Output: {"fun":"test.ping","to":5}
}
