package gitfs_test

import (
	"context"
	"fmt"
	"os"

	"github.com/saltwire/saltwire/master"
	"github.com/saltwire/saltwire/master/gitfs"
	"github.com/saltwire/saltwire/master/pillar"
)

func Example() {
	repository := must(os.MkdirTemp("", "example")) // or "https://git.example/site.git"
	defer os.RemoveAll(repository)
	commit(repository, "main", map[string]string{"states/web.sls": "nginx: pkg.installed", "pillar/top.sls": "base: {'*': [web]}", "pillar/web.sls": "port: 80"})
	commit(repository, "next", map[string]string{"states/web.sls": "caddy: pkg.installed"})

	git := gitfs.Config{
		Files:  []gitfs.Remote{{URL: repository, Base: "main", Root: "states"}},
		Pillar: []gitfs.Remote{{URL: repository, Base: "main", Branch: "main", Root: "pillar"}},
	}
	m := must(master.New(master.Config{Ephemeral: true, Endpoints: []master.Endpoint{master.Loopback(nil)}, Modules: []master.Module{git.Module()}}))
	defer m.Close()
	ctx := context.Background()
	go func() { _ = m.Run(ctx) }()

	fmt.Println(must(m.Config().Files.Envs(ctx)), must(m.Config().Files.List(ctx, "next")).Files)
	fmt.Println(must(m.Config().Pillar.Pillar(ctx, pillar.Request{Minion: "web1"})))
	// Output:
	// [base next] [web.sls]
	// {"port":80}
}
