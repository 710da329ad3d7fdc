package pillar_test

import (
	"context"
	"fmt"
	"log"

	"github.com/saltwire/saltwire/master/pillar"
)

func ExampleFunc() {
	type Database struct {
		User string `json:"user"`
	}
	source := pillar.Func(func(_ context.Context, r pillar.Request) (map[string]Database, error) {
		return map[string]Database{"db": {User: r.Minion}}, nil
	})
	fmt.Println(source.Pillar(context.Background(), pillar.Request{Minion: "web1"}))
	// Output: {"db":{"user":"web1"}} <nil>
}

func ExampleNewTree() {
	tree, err := pillar.NewTree(pillar.Config{Roots: []pillar.Root{{Env: "base", Dirs: []string{"testdata/pillar"}}}})
	if err != nil {
		log.Fatal(err)
	}
	defer tree.Close()
	fmt.Println(tree.Pillar(context.Background(), pillar.Request{Minion: "web1"}))
	// Output: {"app":{"port":443,"debug":false}} <nil>
}
