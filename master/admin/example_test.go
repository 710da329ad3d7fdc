package admin_test

import (
	"context"
	"fmt"
	"log"
	"testing/fstest"

	"github.com/saltwire/saltwire/client"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/master"
	"github.com/saltwire/saltwire/master/admin"
	"github.com/saltwire/saltwire/master/fileserver"
)

func ExampleModule() {
	m, err := master.New(master.Config{
		Ephemeral: true, Endpoints: []master.Endpoint{master.Loopback(nil)},
		Files:   fileserver.FS(fstest.MapFS{"top.sls": {}, "web/init.sls": {}}),
		Modules: []master.Module{admin.Module()},
	})
	if err != nil {
		log.Fatal(err)
	}
	defer m.Close()
	c, _ := client.New(m, client.Config{})
	files, err := c.Runner(context.Background(), job.Command{Fun: "fileserver.file_list"})
	fmt.Println(files.Value, err)
	// Output: ["top.sls","web/init.sls"] <nil>
}
