//go:build unix

package saltlab

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/saltwire/saltwire/crypt"
)

// NATSVersion is the nats-server that clusters are tested with.
const NATSVersion = "v2.15.3"

// InstallNATS builds nats-server into the user's cache folder unless it is there, and returns the program.
func InstallNATS(ctx context.Context) (string, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	dir := filepath.Join(cache, "saltwire", "nats-server-"+NATSVersion)
	lock, err := lockFile(dir+".lock", 0)
	if err != nil {
		return "", err
	}
	defer lock.Close()
	program := filepath.Join(dir, "nats-server")
	if exists(program) {
		return program, nil
	}
	return program, runSteps(ctx, []string{"GOBIN=" + dir}, []string{"go", "install", "github.com/nats-io/nats-server/v2@" + NATSVersion})
}

// NewService prepares a program that is not Salt's, and takes a configuration file after
// a flag. In that, $DIR stands for its folder. It is ready once it listens on a port.
func NewService(t TB, program, flag, config string, port int) *Node {
	t.Helper()
	n := newNode(t, "", filepath.Base(program), "unused", TempDir(t))
	WriteFiles(t, n.Dir, map[string]string{"conf": strings.ReplaceAll(config, "$DIR", n.Dir)})
	path, err := exec.LookPath(program)
	check(t, err)
	n.Program, n.args, n.ports = path, []string{flag, "conf"}, []int{port}
	return n
}

// StartNATS starts n servers with JetStream, as a cluster if there are several, and returns them with their URLs.
// Each has its store in its Dir, and extra in its configuration.
func StartNATS(t TB, n int, extra string) (servers []*Node, urls string) {
	t.Helper()
	program, err := InstallNATS(context.Background())
	check(t, err)
	var routes, clients []string
	for range n {
		routes = append(routes, Addr(FreePort(t)))
	}
	for i, route := range routes {
		port := FreePort(t)
		config := fmt.Sprintf("server_name: n%d\nlisten: %q\njetstream {store_dir: \"$DIR\"}\n%s\n", i, Addr(port), extra)
		if n > 1 {
			config += fmt.Sprintf("cluster {name: lab, listen: %q, routes: [\"nats://%s\"]}\n", route, strings.Join(routes, `", "nats://`))
		}
		servers, clients = append(servers, NewService(t, program, "-c", config, port)), append(clients, "nats://"+Addr(port))
		servers[i].Launch()
	}
	for _, server := range servers {
		server.AwaitReady()
	}
	return servers, strings.Join(clients, ",")
}

// NewMembers configures n masters of ours that share a key and a NATS. Set their Program, or load their Dir.
func NewMembers(t TB, n int, options Options) []*Master {
	t.Helper()
	key, err := crypt.GenerateKey(crypt.Suite{})
	check(t, err)
	pem, err := key.PEM("")
	check(t, err)
	members := make([]*Master, n)
	for i := range members {
		members[i] = NewMaster(t, Latest, options)
		WriteFiles(t, members[i].PKIDir, map[string]string{"master.pem": string(pem)})
	}
	return members
}
