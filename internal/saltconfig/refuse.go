package saltconfig

import (
	"errors"
	"slices"
	"strings"

	"github.com/saltwire/saltwire/payload"
)

// ErrUnsupported is wrapped by the error of each refused option.
var ErrUnsupported = errors.New("not supported")

// Unsupported records that an option cannot be honoured, unless the operator has
// listed its dotted name, such as external_auth.pam, under ignore.
func (c *Config) Unsupported(name, why string) {
	if dotted := strings.Join(append(slices.Clip(c.path), name), "."); !c.Ignored(dotted) {
		c.Errorf(name, "%w: %s (to run without it, add %s to saltwire: {ignore: [...]})", ErrUnsupported, why, dotted)
	}
}

// Refuse records each option that is in use, would change results or security,
// and that the role lacks. [Config.Err] returns them together. For a syndic,
// call it on both files.
func (c *Config) Refuse(role Role) {
	for _, rule := range refusals(role) {
		for name := range strings.FieldsSeq(rule.names) {
			if c.Has(name) && rule.inUse(c.Raw(name)) {
				c.Unsupported(name, rule.why)
			}
		}
	}
}

// refusal covers options, separated by spaces, that are lacking for one reason.
type refusal struct {
	names string
	inUse func(payload.Raw) bool
	why   string
}

func refusals(role Role) []refusal {
	on := payload.Raw.Truthy
	all := []refusal{
		{"engines", on, "engines are Python modules; run the work in your own program"},
		{"reactor", on, "there is no reactor; subscribe to the event bus in your own program"},
		{"fips_mode", on, "FIPS mode is chosen when a Go program is built"},
		{"discovery", on, "masters are not discovered by broadcast"},
		{"disable_aes_with_tls", on, "messages are always encrypted, also under TLS"},
		{"tracing metrics", enabled, "nothing is exported to OpenTelemetry"},
		{"transport", otherThan("zeromq", "tcp", "ws"), "the transports are zeromq, tcp and ws"},
		{"keys.cache_driver", otherThan("localfs_key"), "keys are kept as files in pki_dir"},
	}
	link := []refusal{
		{"master_type", otherThan("str", "failover"), "the types are str and failover"},
		{"master_uri_format", otherThan("default", "ip_only"), "the formats are default and ip_only"},
		{"source_interface_name source_address source_ret_port source_publish_port", on, "supply a dialer to choose the local address"},
		{"id_function", on, "it names a Python function; set id instead"},
	}
	switch role {
	case Master:
		return append(all, masterRefusals()...)
	case Minion:
		return slices.Concat(all, link, minionRefusals())
	}
	// Engines and the reactor in a syndic's files belong to the daemons beside it.
	return slices.Concat(all[2:], link)
}

func masterRefusals() []refusal {
	on := payload.Raw.Truthy
	return []refusal{
		{"schedule", hasOwnEntries, "there is no scheduler"},
		{"fileserver_backend", otherThan("roots"), "files are served from file_roots only"},
		{"ext_pillar", hasGitPillar, "git_pillar needs a process that fetches its repositories"},
		{"master_tops", on, "states are assigned by top files only"},
		{"master_job_cache", otherThan("local_cache"), "jobs are kept in the local cache"},
		{"ext_job_cache event_return", on, "returners are Python modules"},
		{"job_cache_store_endtime", on, "the job cache keeps no end times"},
		{"cache pillar.cache_driver eauth_tokens eauth_tokens.cache_driver", otherThan("localfs"), "minion data and tokens are kept as files in cachedir"},
		{"cluster_id eauth_tokens.cluster_id", on, "Salt's own cluster protocol is not spoken; see saltwire: {nats: URL}"},
		{"eauth_acl_module", on, "ACLs come from external_auth"},
		{"auth.enable_expanded_auth_matching", on, "one ACL entry must cover all the minions of a job"},
		{"enable_ssh_minions", on, "jobs are not sent over SSH"},
		{"ping_on_rotate", on, "minions are not pinged after a key rotation"},
		{"master_stats", on, "no statistics events are fired"},
	}
}

func minionRefusals() []refusal {
	on := payload.Raw.Truthy
	return []refusal{
		{"schedule", hasOwnEntries, "there is no scheduler"},
		{"beacons", hasOwnEntries, "beacons are Python modules; fire events from your own program"},
		{"startup_states", on, "states are not run"},
		{"file_client", otherThan("remote"), "a minion always works for a master"},
		{"return ext_job_cache", on, "returners are Python modules"},
		{"cache_jobs", on, "returns are not kept on the minion"},
		{"sudo_user", on, "functions run as the program's own user"},
		{"disable_modules whitelist_modules providers", on, "the functions are those that the program registers"},
		{"module_dirs grains_dirs module_executors", on, "Python modules are not loaded"},
		{"grains_blacklist", on, "grains are not filtered"},
		{"mine_return_job", on, "updates of the mine are not reported as jobs"},
		{"pillar_raise_on_missing", on, "pillar.get gives an empty text for a missing key"},
		{"grains_refresh_every grains_refresh_pre_exec", on, "grains are read at the start and by saltutil.refresh_grains"},
		{"grains_deep_merge", on, "a grain replaces another of its name whole"},
		{"cmd_blacklist_glob cmd_whitelist_glob", on, "commands are not filtered; leave cmd.run out, or use middleware"},
		{"resources", on, "resources are Python modules"},
		{"pass_to_ext_pillars", on, "no options are sent along with a request for pillar"},
	}
}

// otherThan makes a test for a value, or an item of a list, that is none of these.
func otherThan(supported ...string) func(payload.Raw) bool {
	return func(value payload.Raw) bool {
		return slices.ContainsFunc(value.Strings(), func(s string) bool { return s != "" && !slices.Contains(supported, strings.ToLower(s)) })
	}
}

func enabled(value payload.Raw) bool { return value.Get("enabled").Truthy() }

// hasOwnEntries overlooks what Salt writes itself, such as __mine_interval and enabled.
func hasOwnEntries(value payload.Raw) bool {
	for key := range value.Fields() {
		if name := keyName(key); name != "enabled" && !strings.HasPrefix(name, "__") {
			return true
		}
	}
	return false
}

func hasGitPillar(value payload.Raw) bool {
	for item := range value.Items() {
		if item.Get("git") != nil {
			return true
		}
	}
	return false
}
