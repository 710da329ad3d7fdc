//go:build unix

package saltlab

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
)

// nobody is the user that PostgreSQL runs as under root, which it refuses.
const nobody = 65534

// Postgres is a running PostgreSQL whose user is "salt", with the password "sesame".
type Postgres struct {
	*Node
	Port int
	bin  string
}

// StartPostgres starts a server with its default settings, on a port of its own.
func StartPostgres(t TB) *Postgres {
	t.Helper()
	program, err := InstallServers(context.Background())
	check(t, err)
	p := &Postgres{Node: newNode(t, "", "postgres", "unused", TempDir(t)), Port: FreePort(t), bin: filepath.Dir(program)}
	data, password, as := filepath.Join(p.Dir, "data"), filepath.Join(p.Dir, "password"), []string{"env", "-C", p.Dir}
	WriteFiles(t, p.Dir, map[string]string{"password": "sesame"})
	if os.Getuid() == 0 {
		check(t, os.Chown(p.Dir, nobody, nobody))
		check(t, os.Chown(password, nobody, nobody))
		as = append(as, "setpriv", "--clear-groups", "--reuid", strconv.Itoa(nobody), "--regid", strconv.Itoa(nobody))
	}
	check(t, runSteps(context.Background(), nil,
		append(as, filepath.Join(p.bin, "initdb"), "-N", "-D", data, "-U", "salt", "--pwfile", password, "-A", "scram-sha-256", "-E", "UTF8", "--no-locale")))
	p.Program, p.args = as[0], append(as[1:], program, "-D", data, "-h", "127.0.0.1", "-p", strconv.Itoa(p.Port), "-k", "")
	p.ready = func() bool { return p.logged("ready to accept connections") }
	t.Cleanup(p.Crash)
	p.Start()
	return p
}

// Crash ends the server at once, without a checkpoint. Kill would miss its workers, which leave their process group.
func (p *Postgres) Crash() {
	if g := p.group; g != nil {
		_ = g.cmd.Process.Signal(syscall.SIGQUIT)
		g.exitsWithin(Patience)
		p.Kill()
	}
}

// URL names a database.
func (p *Postgres) URL(database string) string {
	return fmt.Sprintf("postgres://salt:sesame@%s/%s?sslmode=disable", Addr(p.Port), database)
}

// SQL runs statements, and returns their rows as lines.
func (p *Postgres) SQL(t TB, database, statements string) string {
	t.Helper()
	return strings.TrimSpace(Exec(t, statements, filepath.Join(p.bin, "psql"), "-XqAt", "-v", "ON_ERROR_STOP=1", "-d", p.URL(database)).succeeded(t, "psql"))
}

// NewDatabase makes one with the tables in a release's manual of pgjsonb, and returns the options that name it.
func (p *Postgres) NewDatabase(t TB, release, name string) Options {
	t.Helper()
	NeedDrivers(t, release)
	source, err := os.ReadFile(lastOf(filepath.Join(Bin(t, release), "../lib/*/site-packages/salt/returners/pgjsonb.py")))
	check(t, err)
	_, schema, _ := strings.Cut(string(source), "WITH ENCODING 'utf-8';")
	schema, _, _ = strings.Cut(schema, "Required python modules")
	p.SQL(t, "postgres", "CREATE DATABASE "+name)
	p.SQL(t, name, schema)
	return Options{
		"returner.pgjsonb.host": "127.0.0.1", "returner.pgjsonb.port": p.Port, "returner.pgjsonb.user": "salt",
		"returner.pgjsonb.pass": "sesame", "returner.pgjsonb.db": name,
	}
}
