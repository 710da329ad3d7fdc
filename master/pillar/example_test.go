package pillar_test

import (
	"context"
	"fmt"
	"log"
	"testing/fstest"

	"github.com/saltwire/saltwire/master/pillar"
	"github.com/saltwire/saltwire/payload"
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

func ExampleTree_Define() {
	files := fstest.MapFS{
		"top.sls":  {Data: []byte("base: {'*': [site]}")},
		"site.sls": {Data: []byte("site: {{ salt['inventory.site'](grains.id) }}")},
	}
	tree, err := pillar.NewTree(pillar.Config{Roots: []pillar.Root{{Env: "base", FS: files}}})
	if err != nil {
		log.Fatal(err)
	}
	defer tree.Close()
	sites := map[string]string{"web1": "Berlin"}
	err = tree.Define("inventory.site", func(_ context.Context, _ pillar.Request, args, _ payload.Raw) (any, error) {
		var ids [1]string
		err := args.Decode(&ids)
		return sites[ids[0]], err
	})
	if err != nil {
		log.Fatal(err)
	}
	tree.AddExternal(func(_ context.Context, r pillar.Request, _ payload.Raw) (any, error) {
		return map[string]string{"owner": "team-" + r.Minion}, nil
	})
	fmt.Println(tree.Pillar(context.Background(), pillar.Request{Minion: "web1"}))
	// Output: {"site":"Berlin","owner":"team-web1"} <nil>
}
