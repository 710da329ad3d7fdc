package masterless_test

import (
	"context"
	"fmt"
	"log"
	"testing/fstest"

	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/master/fileserver"
	"github.com/saltwire/saltwire/minion"
	"github.com/saltwire/saltwire/minion/masterless"
	"github.com/saltwire/saltwire/minion/state"
	"github.com/saltwire/saltwire/payload"
)

// A program applies states that it carries with it, as from an embed.FS.
func ExampleFrom() {
	files := fileserver.FS(fstest.MapFS{
		"top.sls":   {Data: []byte("base: {'*': [hello]}")},
		"hello.sls": {Data: []byte("hello: {test.show_notification: [text: 'I am {{ grains.id }}']}")},
	})
	m, err := minion.New(minion.Config{ID: "box", Modules: []minion.Module{state.Module(), masterless.From(files, nil)}})
	if err != nil {
		log.Fatal(err)
	}
	result, err := m.Invoke(context.Background(), job.Call{Fun: "state.apply"})
	if err != nil {
		log.Fatal(err)
	}
	for _, r := range result.Value.(payload.Raw).Fields() {
		fmt.Println(r.Get("comment"), result.Retcode)
	}
	// Output: "I am box" 0
}
