//go:build salt

package interop

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/saltwire/saltwire/client"
	"github.com/saltwire/saltwire/client/saltapi"
	"github.com/saltwire/saltwire/internal/lab/saltlab"
	"github.com/saltwire/saltwire/internal/match"
	"github.com/saltwire/saltwire/internal/saltconfig"
	"github.com/saltwire/saltwire/master"
	"github.com/saltwire/saltwire/master/syndic"
	"github.com/saltwire/saltwire/minion"
	"github.com/saltwire/saltwire/payload"
)

// saltsOptions are the lists of one release.
type saltsOptions struct {
	// Master and Minion have the defaults.
	Master, Minion payload.Raw
	// Others have a type and no default, or neither: the daemons' source just looks for them.
	Others []string
	// Pillar are the words in the source of Salt's pillar compiler.
	Pillar []string
}

func optionsOf(t *testing.T, release string) (options saltsOptions) {
	const script = `
import glob, json, os, re, salt.config as c
def found(pattern, files):
    paths = [path for name in files.split() for path in glob.glob(os.path.dirname(c.__path__[0]) + "/" + name + ".py")]
    return {"".join(name) for path in paths for name in re.findall(pattern, open(path, encoding="utf-8").read())}
read = found(r'(?:\bopts|__opts__)(?:\.get\(\s*|\[)"([a-z][\w.]*\w)"|"([a-z][\w.]*\w)" (?:not )?in (?:self\.)?(?:opts|__opts__)', """
    master minion crypt channel/* transport/* daemons/masterapi fileserver/__init__ fileserver/roots fileclient pillar/__init__ auth/__init__
    tokens/* acl/* loader/* config/__init__ cache/__init__ engines/__init__ returners/local_cache cli/daemons utils/minions utils/master
    utils/event utils/job utils/jid utils/channel utils/resources utils/reactor""")
def answer(_): return {"master": dict(c.DEFAULT_MASTER_OPTS), "minion": dict(c.DEFAULT_MINION_OPTS), "others": sorted(read | set(c.VALID_OPTS)),
    "pillar": sorted(found(r'"(\w+)"', "pillar/__init__ renderers/gpg loader/__init__ utils/cache"))}
`
	if err := askSalt(t, release, script, []int{0})[0].Decode(&options); err != nil {
		t.Fatal(err)
	}
	return options
}

// notOptions are what Salt's daemons keep among their options while they run.
const notOptions = `accept alert_master auth_trb beacons_leader caller denied detect_mode error full git hash_id ipc_write_token local_masters logger
	master_ip master_list master_uri master_uri_list minion_id multimaster outdir pend pool_index pool_name pool_worker_count proxymodule
	refresh_grains_cache reject resource_type secrets subproxy token uid workers_ipc_name`

func TestEveryOptionOfSaltHasAClass(t *testing.T) {
	t.Parallel()
	tables := map[saltconfig.Role][]saltconfig.Option{saltconfig.Master: saltconfig.Options(saltconfig.Master), saltconfig.Minion: saltconfig.Options(saltconfig.Minion)}
	both := slices.Concat(tables[saltconfig.Master], tables[saltconfig.Minion])
	for _, release := range saltlab.Supported() {
		known := optionsOf(t, release)
		if known.Master.Len() < 300 || known.Minion.Len() < 250 || !slices.Contains(known.Others, "ext_processes") {
			t.Fatalf("%s: the lists are not whole", release)
		}
		for role, defaults := range map[saltconfig.Role]payload.Raw{saltconfig.Master: known.Master, saltconfig.Minion: known.Minion} {
			for key, value := range defaults.Fields() {
				name, _ := key.Text()
				if option, ok := saltconfig.Find(tables[role], name); !ok {
					t.Errorf("%s: the %s's option %s is in no class", release, role, name)
				} else if option.InUse(value) {
					t.Errorf("%s: the default of the %s's option %s is refused", release, role, name)
				}
			}
		}
		for _, name := range known.Others {
			if _, ok := saltconfig.Find(both, name); !ok && !slices.Contains(strings.Fields(notOptions), name) {
				t.Errorf("%s: the option %s is in no class", release, name)
			}
		}
		for _, option := range both {
			if release == saltlab.Latest && option.Class == saltconfig.Passed && !slices.Contains(append(known.Pillar, "environment"), option.Name) {
				t.Errorf("Salt's pillar compiler does not read %s", option.Name)
			}
		}
	}
}

// isRead reports whether some LoadConfig looks at an option, which shows in its complaint about another letter case.
func isRead(t *testing.T, role saltconfig.Role, name string) bool {
	// Some options are read only when others are set.
	for _, setting := range []string{
		"", "transport: tcp\nipc_mode: tcp\nfile_recv: true\nmaster_sign_pubkey: true\nexternal_auth: {sharedsecret: {}}\nminion_data_cache: false\n" +
			"master_failback: true\nverify_master_pubkey_sign: true", "master_sign_pubkey: true\nmaster_use_pubkey_signature: true",
	} {
		dir := t.TempDir()
		files := map[string]string{}
		for _, file := range []string{"master", "minion"} {
			lines := strings.Split("root_dir: "+dir+"\nmaster: 127.0.0.1\nrest_cherrypy: {port: 1, disable_ssl: true}\n"+setting, "\n")
			if !strings.HasPrefix(name, "minion_id_") {
				lines = append(lines, "id: a") // which saves a look-up of the host's name
			}
			if file == string(role) {
				lines = append(slices.DeleteFunc(lines, func(line string) bool { return strings.HasPrefix(line, name+":") }), strings.ToUpper(name)+": 1")
			}
			files[file] = strings.Join(lines, "\n")
		}
		saltlab.WriteFiles(t, dir, files)
		errs := errors.Join(errOf(master.LoadConfig(dir, nil)), errOf(client.LoadConfig(dir, nil)), errOf(saltapi.LoadConfig(dir, nil)))
		if role == saltconfig.Minion {
			errs = errOf(minion.LoadConfig(dir, nil))
		}
		if strings.HasPrefix(name, "syndic_") {
			errs = errors.Join(errs, errOf(syndic.LoadConfig(dir, nil)))
		}
		if strings.Contains(fmt.Sprint(errs), "the option is spelled "+name+";") {
			return true
		}
	}
	return false
}

func errOf[T any](_ T, err error) error { return err }

func TestOptionsAreReadUnlessTheyAreHarmless(t *testing.T) {
	t.Parallel()
	for _, role := range []saltconfig.Role{saltconfig.Master, saltconfig.Minion} {
		seen := map[string]bool{}
		for _, option := range saltconfig.Options(role) {
			if seen[option.Name] {
				t.Errorf("the %s's option %s is in the table twice", role, option.Name)
			}
			seen[option.Name] = true
			// The two that name further files are read before there is a Config.
			if !match.IsLiteral(option.Name) || option.Class == saltconfig.Passed || strings.HasSuffix(option.Name, "include") {
				continue
			}
			if read := isRead(t, role, option.Name); read == (option.Class == saltconfig.Harmless) {
				t.Errorf("the %s's option %s is in the wrong class: that it is read is %v", role, option.Name, read)
			}
		}
	}
}
