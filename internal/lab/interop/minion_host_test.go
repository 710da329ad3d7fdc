//go:build salt

package interop

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/user"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/saltwire/saltwire/internal/lab/saltlab"
)

var fleetFiles = map[string]string{
	"tree/a.txt": "alpha\n", "tree/deep/b c": "beta", "treetop": "", "script.sh": "#!/bin/sh\necho \"[$1] [$2] $A\"; cat; exit 2\n",
	"bare.sh": "echo {{ grains.kernel }}; exit {{ 1 + 2 }}\n", "macros.j2": "{% macro twice(x) %}{{ x }}{{ x }}{% endmacro %}",
	"page.j2": "{% from 'macros.j2' import twice %}{{ twice(word) }} {{ pillar.app.name }} {{ saltenv }}\r\n" +
		"{{ salt['network.calc_net']('10.1.2.3/8') }} {{ salt.cmd.run('echo a | b') }} {{ salt['pillar.get']('app:ports') | json }} {{ opts.transport }}\n",
	"nop.sls": "{{ grains.kernel }}: test.nop", "broken.j2": "{{ nothing }}", "quiet.sh": "exit {{ grains.kernel | length - 5 }}\n",
}

// factCalls only look, at what does not change meanwhile.
const factCalls = `network.interfaces
network.hw_addr|lo
network.hwaddr|nope
network.interface|lo
network.interface_ip|lo
network.ipaddrs
network.ipaddrs6|include_loopback=True
network.ip_addrs|l*, e*|True
network.ip_addrs|include_loopback=True|type=private
network.ip_addrs|include_loopback=True|cidr=127.0.0.0/8
network.subnets6
network.ip_networks6|[lo]|True
network.get_hostname
network.get_fqdn
network.routes
network.default_route|inet
network.in_subnet|0.0.0.0/0
status.nproc
status.version
status.time|%Y %B %b %% %j %A
ps.num_cpus
ps.total_physical_memory
ps.boot_time
ps.boot_time|%F %T %I%p
ps.disk_partitions
ps.disk_partitions|True
ps.network_io_counters|nope
disk.percent|/nope
cmd.which|sh
cmd.which|no-such-program
cmd.which_bin|[nope, sh]
cmd.has_exec|/bin/sh
service.get_all
service.get_running
service.get_enabled
service.get_disabled
service.get_static
service.show|web
service.masked|web
service.available|web
service.missing|missing
service.enabled|nick`

// variedCalls are also made with odd arguments.
const variedCalls = `network.ip_addrs
network.ip_addrs6
network.ip_networks
network.subnets
network.in_subnet|cidr=10.0.0.0/8
network.ip_in_subnet|ip_addr=10.0.0.1|cidr=10.0.0.0/8
network.convert_cidr|cidr=10.1.2.3/12
network.calc_net|ip_addr=10.1.2.3|netmask=255.255.0.0
network.is_private|ip_addr=10.0.0.1
network.is_loopback|ip_addr=::1
network.reverse_ip|ip_addr=10.0.0.1
network.routes
network.interface|iface=lo
file.file_exists|path=/etc/passwd
file.directory_exists|path=/etc
file.is_link|path=/etc
file.read|path=/etc/passwd
file.search|path=/etc/passwd|pattern=^root:
file.get_hash|path=/etc/passwd
file.get_sum|path=/etc/passwd
file.get_mode|path=/etc/passwd
file.get_user|path=/etc/passwd
file.uid_to_user|uid=0
file.gid_to_group|gid=0
file.user_to_uid|user=root
file.group_to_gid|group=root
file.normpath|path=/a/../b//c/
file.dirname|path=/a/b/
file.basename|path=/a/b.c
file.join|a|/b|c
cmd.run_stdout|cmd=echo "$x " a; echo b >&2; exit 2
cmd.run_stderr|cmd=echo a; echo b >&2; exit 2
cmd.retcode|cmd=exit 2
cmd.shell|cmd=echo a; echo b >&2
cmd.script|source=salt://script.sh
service.status|name=idle
service.enabled|name=idle
service.reload|name=idle
service.stop|name=idle`

// changeCalls work in each twin's own folder, and on its own mock of systemd.
const changeCalls = `cmd.run|mkdir -p f/d && printf 'a\r\nb\n' >f/text && printf '\377' >f/bytes && printf é >f/wide && ln f/text f/hard && ln -s text f/link && ln -s no/where f/dangling && chmod 2750 f/d && mkfifo f/pipe|$DIR
file.is_link|$DIR/f/link
file.file_exists|$DIR/f/dangling
file.readlink|$DIR/f/link
file.readlink|$DIR/f/dangling|True
file.readlink|$DIR/f/text
file.readdir|$DIR/f/d
file.read|$DIR/f/text
file.read|$DIR/f/bytes
file.read|$DIR/f/bytes|True
file.search|$DIR/f/text|^b$
file.search|$DIR/f/text|^a$
file.search|$DIR/f/wide|^.$
file.search|$DIR/f/wide|\w
file.search|$DIR/f/wide|é
file.search|$DIR/f/nope|a|ignore_if_missing=True
file.stats|$DIR/f/d
file.stats|$DIR/f/link|md5
file.stats|$DIR/f/link|None|False
file.stats|$DIR/f/dangling
file.stats|$DIR/f/pipe
file.stats|$DIR/f/nope
file.get_group|$DIR/f
file.get_uid|~root
file.get_gid|~
file.uid_to_user|54321
file.diskusage|$DIR/f
cmd.run|umask; touch masked|$DIR|umask=027
cmd.run|env|clean_env=True|env={A: 1}|python_shell=False|prepend_path=None
cmd.run|echo $PATH|env={PATH: /bin}|prepend_path=/opt
cmd.run_all|exit 3|success_retcodes=2, 3
cmd.run_all|echo a; echo b >&2|redirect_stderr=True
cmd.run_all|exit 0|bg=True
cmd.run|echo a|hide_output=True
cmd.run|id; pwd; echo $USER $HOME $LOGIN $A|runas=$USER|env={A: 1}
cmd.run|id|runas=no-such-user
cmd.retcode|exit 3|ignore_retcode=True
cmd.script|salt://script.sh|"a 'b c'"|stdin=in|env={A: x}
cmd.script|salt://script.sh|runas=$USER
cmd.script|salt://bare.sh|template=jinja
cmd.script_retcode|salt://bare.sh
cmd.script_retcode|salt://nope
cp.get_dir|salt://tree/|$DIR/got
cp.get_dir|salt://tree/deep|$DIR/got
cp.get_dir|salt://nope|$DIR/got
cp.get_template|salt://page.j2|$DIR/made/page|makedirs=True|word=ab
cp.get_template|salt://nope|$DIR/made/nope
cp.recv|{/a/one: "1\n", two: é}|$DIR/made
cp.recv_chunked|$DIR/parts/file|YWJj|False|False|416
cp.recv_chunked|$DIR/parts/file|ZGVm|True|False|511
cp.recv_chunked|$DIR/parts/folder|None
service.start|web
service.status|web
service.start|missing
service.stop|missing
service.restart|salt-minion
service.force_reload|web
service.stop|web.service|True
service.status|web
service.status|no-such-*
service.enable|web
service.enabled|nick
service.disabled|web
service.disable|web
service.mask|web|True
service.unmask|web
service.status|edited
service.systemctl_reload
event.fire|{a: 1}|some/tag`

func (w twins) compareFacts(t *testing.T) {
	w.agree(t, factCalls+"\n"+strings.Join(generate(150, func(d dice) string {
		address := d.of("10.1.2.3", "0.0.0.0", "100.64.0.1", "172.31.255.255", "172.32.0.0", "169.254.1.1", "198.19.0.1", "203.0.113.9", "224.0.0.1", "255.255.255.255",
			"127.0.0.2", "8.8.8.8", "::", "::1", "fe80::1", "FD00:0:0:1::", "2001:db8::5", "2a00:1:0:0:2::", "ff02::1", "100::1")
		network := address + d.of("", "/0", "/7", "/24", "/32")
		return "network." + d.of("is_private|'"+address+"'", "is_loopback|'"+address+"'", "reverse_ip|'"+address+"'", "convert_cidr|'"+network+"'", "calc_net|'"+network+"'",
			"ip_in_subnet|'"+address+"'|'"+d.of(network, "10.0.0.0/255.0.0.0", "::/0")+"'")
	}), "\n"))
}

// tree describes all that is below a folder.
func tree(t *testing.T, dir string) (lines []string) {
	must(t, 0, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		info, infoErr := os.Lstat(path)
		if err != nil || infoErr != nil {
			return errors.Join(err, infoErr)
		}
		var content []byte
		if entry.Type().IsRegular() {
			content, err = os.ReadFile(path)
		}
		lines = append(lines, fmt.Sprintf("%s %v %.200q %x", strings.TrimPrefix(path, dir), info.Mode(), content, sha256.Sum256(content)))
		return err
	}))
	return lines
}

func (w twins) compareTrees(t *testing.T) {
	t.Helper()
	if diff := cmp.Diff(tree(t, w.work["real"]), tree(t, w.work["ours"])); diff != "" {
		t.Errorf("the folders differ (-Salt +ours):\n%s", diff)
	}
}

func (w twins) compareChanges(t *testing.T) {
	name := "nobody"
	if me, err := user.Current(); must(t, me, err).Uid != "0" { // only root can be someone else
		name = me.Username
	}
	for _, node := range []*saltlab.Node{w.real, w.ours} {
		saltlab.WriteFiles(t, node.Dir, map[string]string{"bin/calls": ""})
	}
	w.agree(t, strings.ReplaceAll(changeCalls, "runas=$USER", "runas="+name))
	w.compareTrees(t)
	calls := func(node *saltlab.Node) string {
		text, _ := os.ReadFile(filepath.Join(node.Dir, "bin", "calls"))
		return string(text)
	}
	if got, want := calls(w.ours), calls(w.real); got != want || !strings.Contains(got, "--no-block restart salt-minion.service") {
		t.Errorf("systemctl was asked\n%s\nand by Salt\n%s", got, want)
	}
	w.wantDeclined(t, "nothing", "cp.get_template", "salt://broken.j2", w.work["ours"]+"/broken")
}

func (w twins) compareHostArguments(t *testing.T) { w.vary(t, trials(t, variedCalls), nil) }

func (w twins) compareSaltCP(t *testing.T) {
	source := saltlab.TempDir(t)
	saltlab.WriteFiles(t, source, map[string]string{"text": "é\n", "set/big": strings.Repeat("\xff0123456", 12_000), "set/deep/small": "s"})
	must(t, 0, os.Chmod(source+"/set/big", 0o640))
	for id, dir := range w.work {
		w.lab.For(t).Run("salt-cp", "-t", "60", id, source+"/text", dir)
		w.lab.For(t).Run("salt-cp", "-t", "60", "--chunked", id, source+"/set", dir+"/copied/")
	}
	if w.compareTrees(t); len(tree(t, w.work["ours"]+"/copied")) != 5 {
		t.Errorf("salt-cp has made %v", tree(t, w.work["ours"]+"/copied"))
	}
}
