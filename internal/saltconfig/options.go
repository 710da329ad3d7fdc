package saltconfig

import (
	"slices"
	"strings"

	"github.com/saltwire/saltwire/internal/match"
	"github.com/saltwire/saltwire/payload"
)

// Class says what becomes of one of Salt's options.
type Class int

const (
	// Honoured options are read by the LoadConfig of the role, or of a program that shares its file.
	Honoured Class = iota + 1
	// Passed options are honoured by the pillar, which gets the whole file, as Salt's compiler does.
	Passed
	// Refused options would change results or security, and are lacking. Some have values that are fine.
	Refused
	// Harmless options are ignored, as no result and no rule depends on them.
	Harmless
)

// An Option is a row of the table of all that Salt 3006, 3007 and 3008 know.
type Option struct {
	// Name is a glob for a family of harmless options, such as gitfs_*.
	Name  string
	Class Class
	// Why is the reason for a refused or harmless one.
	Why string
	// inUse reports whether a value asks for what is lacking.
	inUse func(payload.Raw) bool
}

// Options returns the table of a role. That of a syndic has only what it refuses.
func Options(role Role) []Option {
	switch role {
	case Master:
		return slices.Concat(wireOptions(), daemonOptions(), masterOptions())
	case Minion:
		return slices.Concat(wireOptions(), daemonOptions(), uplinkOptions(), minionOptions())
	}
	return slices.DeleteFunc(slices.Concat(wireOptions(), uplinkOptions()), func(o Option) bool { return o.Class != Refused })
}

// Find returns an option's row. Its own comes before that of its family.
func Find(table []Option, name string) (Option, bool) {
	i := slices.IndexFunc(table, func(o Option) bool { return o.Name == name })
	if i < 0 {
		i = slices.IndexFunc(table, func(o Option) bool { return match.Glob(o.Name, name) })
	}
	if i < 0 {
		return Option{}, false
	}
	return table[i], true
}

// InUse reports whether a value of the option asks for something that is lacking.
func (o Option) InUse(value payload.Raw) bool {
	return o.Class == Refused && !value.IsNil() && o.inUse(value)
}

// rows makes one for each of the names, which spaces separate.
func rows(row Option, names string) (table []Option) {
	for row.Name = range strings.FieldsSeq(names) {
		table = append(table, row)
	}
	return table
}

func honoured(names string) []Option { return rows(Option{Class: Honoured}, names) }

func passed(names string) []Option { return rows(Option{Class: Passed}, names) }

func harmless(why, names string) []Option { return rows(Option{Class: Harmless, Why: why}, names) }

// refused covers options that are in use when they are true or not empty.
func refused(why, names string) []Option { return refusedIf(payload.Raw.Truthy, why, names) }

func refusedIf(inUse func(payload.Raw) bool, why, names string) []Option {
	return rows(Option{Class: Refused, Why: why, inUse: inUse}, names)
}

// wireOptions are those of every role that say how peers talk.
func wireOptions() []Option {
	return slices.Concat(
		honoured(`ssl zmq_filtering publish_port sign_pub_messages open_mode master_sign_key_name minimum_auth_version
			key_type keysize signing_algorithm encryption_algorithm symmetric_algorithm`),
		refusedIf(otherThan("zeromq", "tcp", "ws"), "the transports are zeromq, tcp and ws", "transport"),
		refusedIf(otherThan("localfs_key"), "keys are kept as files in pki_dir", "keys.cache_driver"),
		refusedIf(enabled, "it needs the module tracing", "tracing"),
		refusedIf(enabled, "no metrics are exported to OpenTelemetry", "metrics"),
		refused("FIPS mode is chosen when a Go program is built", "fips_mode"),
		refused("masters are not discovered by broadcast", "discovery"),
		refused("messages are always encrypted, also under TLS", "disable_aes_with_tls"),
		harmless("links are watched by pings, and their queues are bounded in bytes", "tcp_keepalive* zmq_heartbeat_* zmq_monitor zmq_backlog cache_sreqs"),
		harmless("TLS always trusts the system's authorities, unless ssl names others", "use_os_truststore"),
	)
}

// daemonOptions are those that master and minion treat alike.
func daemonOptions() []Option {
	return slices.Concat(
		honoured("id append_domain minion_id_caching minion_id_lowercase minion_id_remove_domain user root_dir pki_dir cachedir include default_include"),
		refused("engines are Python modules, which only a master with the module plugins runs", "engines"),
		refused("only a master with the module reactor has one", "reactor"),
		refusedIf(hasOwnEntries, "a minion needs the module schedule, and a master the module plugins", "schedule"),
		refused("returners are Python modules, which only a master with the module plugins runs", "ext_job_cache"),
		harmless("the program chooses its logger; package daemon reads log_level, log_level_logfile and log_file", "log_* pillar_mask_output"),
		harmless("it is for the program to honour, as package daemon does", "pidfile"),
		harmless("it tunes Salt's own processes", "verify_env *_niceness ipc_write_buffer"),
		harmless("it tunes how Python modules are loaded", "cython_enable enable_zip_modules optimization_order lazy_loader_strict_matching virtual_timer"),
		harmless("it tunes an engine, or the threads of Salt's own reactor", "thorium* reactor_*"),
		harmless("only the module gitfs reads it; without that, fileserver_backend or ext_pillar is refused", "gitfs_* git_pillar_*"),
		harmless("it belongs to a file server that is refused", "hgfs_* svnfs_* minionfs_* s3fs_* azurefs_*"),
		harmless("only Salt's own commands and modules read it", `winrepo_* http_* outputter_dirs extmod_whitelist extmod_blacklist clean_dynamic_modules
			features test salt_cp_chunk_size event_match_type state_max_parallel state_output* state_verbose state_compress_ids`),
		harmless("it belongs to salt-ssh, salt-proxy, salt-cloud or salt-api, which read the file themselves", `ssh_* roster proxy proxy_* no_proxy metaproxy
			add_proxymodule_to_opts bootstrap_delay profiles rest rest_timeout api_logfile api_pidfile`),
		harmless("a range target is an error", "range_server"),
		harmless("Salt does not use it", "sock_pool_size cluster_mode"),
		harmless("Salt sets it itself", "conf_file"),
		harmless("files go in chunks of any size, and a change shows without waiting for a timer", "file_buffer_size roots_update_interval"),
		harmless("a pillar is always made afresh, as it is in Salt once the cache has expired", "pillar_cache pillar_cache_*"),
	)
}
