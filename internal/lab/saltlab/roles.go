//go:build unix

package saltlab

import (
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// Master is the folder and the ports of a master, real or ours.
type Master struct {
	*Node
	RetPort, PublishPort int
	// StatesDir and PillarDir are the roots of the base environment.
	StatesDir, PillarDir string
}

// NewMaster writes the configuration of a master that accepts every key. Call
// Start for Salt's daemon, or load Dir into another master.
func NewMaster(t TB, release string, options Options) *Master {
	t.Helper()
	dir := TempDir(t)
	m := &Master{
		RetPort: FreePort(t), PublishPort: FreePort(t),
		StatesDir: filepath.Join(dir, "states"), PillarDir: filepath.Join(dir, "pillar"),
	}
	m.Node = newNode(t, release, "master", "master", dir)
	m.ports = []int{m.RetPort, m.PublishPort}
	m.ready = func() bool {
		return m.options["ipc_mode"] == "tcp" ||
			exists(filepath.Join(m.SockDir, "master_event_pub.ipc")) && exists(filepath.Join(m.SockDir, "master_event_pull.ipc"))
	}
	check(t, os.Mkdir(m.StatesDir, 0o750))
	check(t, os.Mkdir(m.PillarDir, 0o750))
	m.Configure(Options{
		"interface": "127.0.0.1", "master": "127.0.0.1", "ret_port": m.RetPort, "publish_port": m.PublishPort,
		"transport": "zeromq", "auto_accept": true, "worker_threads": 1,
		"file_roots": Options{"base": []string{m.StatesDir}}, "pillar_roots": Options{"base": []string{m.PillarDir}},
	})
	m.Configure(options)
	return m
}

// NewMinion writes the configuration of a minion of this master, on its transport.
func (m *Master) NewMinion(release, id string, options Options) *Node {
	m.t.Helper()
	return m.NewMinionFor(m.t, release, id, options)
}

// NewMinionFor is NewMinion for a subtest that shares the master.
func (m *Master) NewMinionFor(t TB, release, id string, options Options) *Node {
	t.Helper()
	n := newNode(t, release, "minion", "minion", TempDir(t))
	n.ready = func() bool { return n.Program != "" || n.logged("Minion is ready to receive requests") }
	n.Configure(m.linkOptions(id))
	n.Configure(options)
	return n
}

func (m *Master) linkOptions(id string) Options {
	return Options{
		"id": id, "master": "127.0.0.1", "master_port": m.RetPort, "publish_port": m.PublishPort,
		"transport": m.options["transport"], "log_level": "info",
		"acceptance_wait_time": 1, "random_reauth_delay": 1, "recon_default": 100, "recon_max": 1000,
	}
}

// NewSyndic makes this master answer to upper, which needs order_masters. It
// changes this master's file, so call it before Start.
func (m *Master) NewSyndic(id string, upper *Master, options Options) *Node {
	m.t.Helper()
	n := newNode(m.t, m.Release, "syndic", "minion", m.Dir)
	n.ready = func() bool { return exists(filepath.Join(upper.PKIDir, "minions", id)) }
	m.Configure(Options{"syndic_master": "127.0.0.1", "syndic_master_port": upper.RetPort})
	n.PKIDir = filepath.Join(m.Dir, "syndic-pki")
	n.Configure(upper.linkOptions(id))
	n.Configure(Options{"pki_dir": n.PKIDir})
	n.Configure(options)
	return n
}

// NewAPI adds rest_cherrypy without TLS to this master's file, and returns
// salt-api with its URL. The options go under rest_cherrypy.
func (m *Master) NewAPI(options Options) (api *Node, url string) {
	m.t.Helper()
	port := FreePort(m.t)
	rest := Options{"host": "127.0.0.1", "port": port, "disable_ssl": true}
	maps.Copy(rest, options)
	m.Configure(Options{"rest_cherrypy": rest})
	api = newNode(m.t, m.Release, "api", "master", m.Dir)
	api.options, api.ports = m.options, []int{port}
	return api, "http://" + Addr(port)
}

// AwaitMinions waits until each of these minions has answered the real salt command's test.ping.
func (m *Master) AwaitMinions(ids ...string) {
	m.t.Helper()
	silent := slices.Clone(ids)
	Await(m.t, "an answer from "+strings.Join(ids, ", "), func() bool {
		var answers map[string]any
		result := m.Try("salt", "-L", strings.Join(silent, ","), "test.ping", "-t", "2", "--static", "--out=json")
		_ = json.Unmarshal([]byte(result.Stdout), &answers) // Anything else is no answer.
		silent = slices.DeleteFunc(silent, func(id string) bool { return answers[id] == true })
		return len(silent) == 0
	})
}
