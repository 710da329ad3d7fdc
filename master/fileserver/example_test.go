package fileserver_test

import (
	"context"
	"fmt"
	"log"
	"testing/fstest"

	"github.com/saltwire/saltwire/internal/filewire"
	"github.com/saltwire/saltwire/master/fileserver"
)

func ExampleNewTree() {
	shared := fstest.MapFS{"top.sls": {}, "motd": {Data: []byte("Welcome"), Mode: 0o644}}
	staging := fstest.MapFS{"motd": {Data: []byte("This is staging"), Mode: 0o600}}
	files, err := fileserver.NewTree(fileserver.Config{Envs: map[string][]fileserver.Root{
		"base":    {{FS: shared}},
		"staging": {{FS: staging}, {FS: shared}},
	}})
	if err != nil {
		log.Fatal(err)
	}
	ctx := context.Background()
	list, _ := files.List(ctx, "staging")
	text, _, _ := files.AppendChunk(ctx, nil, "staging", "motd", 0, 1<<20)
	file, _ := files.Stat(ctx, "staging", "motd")
	fmt.Printf("%s %s %o\n", list.Files, text, filewire.Stat(file.Info)[0])
	// Output: [motd top.sls] This is staging 100600
}
