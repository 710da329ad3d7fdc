package cluster_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/saltwire/saltwire/master"
	"github.com/saltwire/saltwire/master/cluster"
)

func ExampleJoin() {
	ctx := context.Background()
	cfg := master.Config{Dir: "/var/lib/fleet"} // pki/master.pem is the same on every member
	member, err := cluster.Join(ctx, cluster.Config{URL: "nats://nats1,nats://nats2,nats://nats3"}, &cfg)
	if err != nil {
		log.Fatal(err)
	}
	defer member.Close()
	m, err := master.New(cfg)
	if err == nil {
		err = m.Run(ctx)
	}
	log.Print(err)
}

func ExampleLoadConfig() {
	dir, err := os.MkdirTemp("", "salt")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)
	_ = os.WriteFile(filepath.Join(dir, "master"), []byte("saltwire: {nats: {url: [nats://a, nats://b], replicas: 2}}"), 0o600)

	cfg, err := cluster.LoadConfig(dir)
	fmt.Println(cfg.URL, cfg.Replicas, err)
	// Output: nats://a,nats://b 2 <nil>
}
