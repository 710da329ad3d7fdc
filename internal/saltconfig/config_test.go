package saltconfig_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/saltwire/saltwire/internal/saltconfig"
	"github.com/saltwire/saltwire/internal/saltconfig/links"
)

type files map[string]string

// write saves the files in a new folder, with $DIR replaced by its path.
func (f files) write(t testing.TB) string {
	t.Helper()
	dir, tree := t.TempDir(), fstest.MapFS{}
	for name, text := range f {
		tree[name] = &fstest.MapFile{Data: []byte(strings.ReplaceAll(text, "$DIR", dir))}
	}
	if err := os.CopyFS(dir, tree); err != nil {
		t.Fatal(err)
	}
	return dir
}

func (f files) load(t *testing.T, role saltconfig.Role) *saltconfig.Config {
	t.Helper()
	c, err := saltconfig.Load(f.write(t), role)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("the error should mention %q: %v", part, err)
		}
	}
}

func TestIncludedFilesMergeAndThenReplace(t *testing.T) {
	c := files{
		"master":                "\ufeffa: {main: 1}\r\nb: main\r\nkept: 1\r\ninclude: [extra/*]\r\n",
		"master.d/1.conf":       "a: {list: [x], one: 1}\nb: dropin\n",
		"master.d/2.conf":       "a: {list: [x, z]}\n",
		"master.d/3.conf.bak":   "kept: 2\n",
		"master.d/.hidden.conf": "kept: 3\n",
		"master.d/empty.conf":   "# nothing\n",
		"extra/first":           "b: extra\ninclude: ../nested\n",
		"nested":                "b: nested\n",
	}.load(t, saltconfig.Master)
	if got := fmt.Sprint(c.Raw("a"), c.Raw("b"), c.Raw("kept")); got != `{"list":["x","z"],"one":1} "nested" 1` {
		t.Errorf("got %s", got)
	}
}

func TestBadFoldersAreRefused(t *testing.T) {
	for want, f := range map[string]files{
		"no configuration of a master":     {"minion": "id: a"},
		"bad.conf: yaml: line 2":           {"master": "", "master.d/bad.conf": "a: 1\na: 2"},
		"want a map, found":                {"master": "just words"},
		"leads in a circle":                {"master": "include: other", "other": "include: master"},
		"saltwire.syndic: unknown option":  {"master": "saltwire: {syndic: [a]}"},
		"master: saltwire: want a map, fo": {"master": "saltwire: [ignore]"},
	} {
		_, err := saltconfig.Load(f.write(t), saltconfig.Master)
		wantError(t, err, want)
	}
}

func TestGetters(t *testing.T) {
	c := files{"master": "flag: yes\nport: '4507'\nwait: 0.5\nname: 12\none: a\nmany: [a, 1]\nunset:\nopts: {tcp: {port: 1}}"}.load(t, saltconfig.Master)
	tcp := c.Sub("opts").Sub("tcp").Over(c)
	got := fmt.Sprintln(c.Bool("flag", false), c.Int("port", 0), c.Seconds("wait", 0), c.Duration("wait", time.Minute, 0), c.String("name", ""),
		c.Strings("one"), c.Strings("many"), c.Int("unset", 7), c.Strings("absent", "d"), tcp.Int("port", 0), tcp.String("one", ""), c.Err())
	if got != "true 4507 500ms 30s 12 [a] [a 1] 7 [d] 1 a <nil>\n" {
		t.Errorf("got %s", got)
	}
}

func TestBadValuesAreCollectedWithTheirFiles(t *testing.T) {
	c := files{"master": "flag: 'False'\nsecret: sdb://vault/hidden", "master.d/net.conf": "sub: {port: 1.5}\nwait: soon"}.load(t, saltconfig.Master)
	if c.Bool("flag", false) || c.Sub("sub").Int("port", 3) != 3 || c.Seconds("wait", time.Second) != time.Second || c.String("secret", "") != "" {
		t.Error("a bad value should give the default")
	}
	wantError(t, c.Err(), "master: flag: want True", "net.conf: sub.port: want a whole", "net.conf: wait: want a number", "secret: sdb://")
}

func TestPaths(t *testing.T) {
	for text, want := range map[string]string{
		"a: 1": "/etc/salt/pki/minion /var/cache/salt/minion /var/run/salt/minion",
		"root_dir: /r\npki_dir: /r/keys\ncachedir: /rest/cache/x": "/r/keys /r/rest/cache/x /r/var/run/salt/minion",
		"cachedir: /c\npki_dir: keys":                             "/keys /c /c/.salt-unix",
		"id: web\nappend_minionid_config_dirs: [pki_dir]":         "/etc/salt/pki/minion/web /var/cache/salt/minion /var/run/salt/minion",
	} {
		c := files{"minion": text}.load(t, saltconfig.Minion)
		if got := c.PKIDir() + " " + c.CacheDir() + " " + c.SockDir(); got != want {
			t.Errorf("%q: got %s", text, got)
		}
	}
}

func TestID(t *testing.T) {
	for text, want := range map[string]string{"": "saved", "id: 7": "7", "append_domain: example.com": "saved.example.com"} {
		c := files{"minion": "root_dir: $DIR\n" + text, "etc/salt/minion_id": "\ufeffsaved\r\nmore\r\n"}.load(t, saltconfig.Minion)
		if got, err := c.ID(), c.SaveID(); got != want || err != nil {
			t.Errorf("%q: got %q, %v", text, got, err)
		}
	}
}

func TestNodegroups(t *testing.T) {
	for _, text := range []string{"nodegroups: {a: x or y, b: [p, 2]}", "nodegroups: [{a: x or y}, {b: [p, 2]}]"} {
		if got := fmt.Sprintf("%q", files{"master": text}.load(t, saltconfig.Master).Nodegroups()); got != `map["a":["x" "or" "y"] "b":["p" "2"]]` {
			t.Errorf("%q: got %s", text, got)
		}
	}
}

func TestUnsupportedOptionsAreRefusedTogether(t *testing.T) {
	c := files{"master": "reactor: [{a: [b]}]\nfileserver_backend: [roots, git]\next_pillar: [{git: []}]\nengines: [x]\nsaltwire: {ignore: [engines]}"}.load(t, saltconfig.Master)
	c.Refuse(saltconfig.Master)
	wantError(t, c.Err(), "reactor: not supported", "fileserver_backend: not", "ext_pillar: not")
	if !errors.Is(c.Err(), saltconfig.ErrUnsupported) || strings.Contains(c.Err().Error(), "engines") {
		t.Errorf("got %v", c.Err())
	}
}

func TestOnlyWhatNobodyClaimsIsRefused(t *testing.T) {
	c := files{"master": "reactor: [{a: [b]}]\nengines: [x]"}.load(t, saltconfig.Master)
	c.Claim("reactor")
	c.Refuse(saltconfig.Master)
	if wantError(t, c.Err(), "engines: not supported"); strings.Contains(c.Err().Error(), "reactor") {
		t.Errorf("got %v", c.Err())
	}
}

func TestOptionsThatChangeWhatPeersSeeAreRefused(t *testing.T) {
	for role, lines := range map[saltconfig.Role][]string{
		saltconfig.Master: {"fileserver_events: true", "auth_events_autosign_grains: [pend]", "ext_processes: [a.B]", "on_demand_ext_pillar: [git]"},
		saltconfig.Minion: {"resource_types: [dummy]", "skip_grains: true", "source_ip: 127.0.0.2"},
	} {
		for _, line := range lines {
			c := files{string(role): line}.load(t, role)
			c.Refuse(role)
			name, _, _ := strings.Cut(line, ":")
			wantError(t, c.Err(), name+": not supported")
		}
	}
}

func TestHarmlessOptionsAreAccepted(t *testing.T) {
	const text = "worker_threads: 9\nunknown: 1\nreactor: []\ncache: localfs\nevent_return: ''\nfileserver_backend: [roots]\next_pillar: [{cmd_json: x}]\n" +
		"tracing: {enabled: False}\nschedule: {__mine_interval: {minutes: 60}, enabled: true}"
	for _, role := range []saltconfig.Role{saltconfig.Master, saltconfig.Minion} {
		c := files{string(role): text}.load(t, role)
		c.Refuse(role)
		if c.Refuse(saltconfig.Syndic); c.Err() != nil {
			t.Error(c.Err())
		}
	}
}

func FuzzLoad(f *testing.F) {
	f.Add("nodegroups: [{a: b}]\nssl: {cert_reqs: 1}\nkeysize: 1e400\nsaltwire: {ignore: x}\nschedule: {1: 2}")
	dir := f.TempDir()
	f.Fuzz(func(t *testing.T, text string) {
		if strings.Contains(text, "include") {
			t.Skip("the input could name any file")
		}
		if err := os.WriteFile(filepath.Join(dir, "master"), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		c, err := saltconfig.Load(dir, saltconfig.Master)
		if err == nil {
			c.Refuse(saltconfig.Master)
			_, _, _ = c.Nodegroups(), links.Suite(c), c.SockDir()
			err = c.Err()
		}
		if err != nil && !strings.Contains(err.Error(), dir) {
			t.Errorf("the error does not name the file: %v", err)
		}
	})
}

func TestEachOwnOptionInTheManualIsTaken(t *testing.T) {
	manual, err := os.ReadFile("../../docs/configuration.md")
	if err != nil {
		t.Fatal(err)
	}
	_, table, _ := strings.Cut(string(manual), "| Option | Meaning |\n")
	table, _, _ = strings.Cut(table, "\n\n")
	var named []string
	for row := range strings.Lines(table) {
		named = append(named, regexp.MustCompile(`\w+`).FindAllString(strings.Split(row, "|")[1], -1)...)
	}
	if len(named) < 10 {
		t.Fatalf("the table has only %q", named)
	}
	for _, name := range named {
		dir, role, file := t.TempDir(), saltconfig.Master, "master"
		if name == "salt_call" {
			role, file = saltconfig.Minion, "minion"
		}
		if err := os.WriteFile(filepath.Join(dir, file), []byte("saltwire: {"+name+": null}"), 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := saltconfig.Load(dir, role); err != nil {
			t.Error(err)
		}
	}
}
