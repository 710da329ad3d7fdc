package master

import (
	"cmp"
	"errors"
	"log/slog"
	"net"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/saltwire/saltwire/auth"
	"github.com/saltwire/saltwire/auth/eauth"
	"github.com/saltwire/saltwire/config"
	"github.com/saltwire/saltwire/crypt"
	"github.com/saltwire/saltwire/event"
	"github.com/saltwire/saltwire/internal/private"
	"github.com/saltwire/saltwire/internal/saltconfig"
	"github.com/saltwire/saltwire/internal/saltconfig/links"
	"github.com/saltwire/saltwire/internal/saltconfig/services"
	"github.com/saltwire/saltwire/internal/textfile"
	"github.com/saltwire/saltwire/master/fileserver"
	"github.com/saltwire/saltwire/master/internal/autosign"
	"github.com/saltwire/saltwire/master/internal/files"
	"github.com/saltwire/saltwire/master/pillar"
	"github.com/saltwire/saltwire/master/store"
	"github.com/saltwire/saltwire/payload"
)

// LoadConfig reads the file "master" in Salt's configuration folder, with the files
// that it includes. It writes nothing. Its error names every option that has a bad
// value, or that would change results or security and that neither the master nor
// one of the modules honours.
//
// The logger, which may be nil, goes to the master, its file server and its pillar.
func LoadConfig(dir string, logger *slog.Logger, modules ...Module) (Config, error) {
	options, err := config.LoadMaster(dir)
	if err != nil {
		return Config{}, err
	}
	c := private.Open(options)
	bus, busErr := event.LoadConfig(dir, nil)
	cfg := Config{
		PKIDir: c.PKIDir(), CacheDir: c.CacheDir(), SockDir: c.SockDir(), Passphrase: passphrase(c, "key_pass"),
		ID: c.ID(), Endpoints: loadEndpoints(c), Suite: links.Suite(c), Nodegroups: c.Nodegroups(),
		Auth: loadPolicy(c, logger), Signing: loadSigning(c), Minions: loadMinionRules(c), Stores: loadStores(c),
		Events: Events{
			Address: bus.Address, Framing: links.Framing(c), MaxEventSize: c.Int("max_event_size", 0), QueueBytes: c.Saltwire().Int("event_queue_bytes", 0),
			NoAuth: !c.Bool("auth_events", true), NoRefresh: !c.Bool("minion_data_cache_events", true),
		},
		Syndics: c.Saltwire().Strings("syndics"), OrderMasters: c.Bool("order_masters", false), MasterID: c.String("master_id", ""),
		Presence:   Presence{Events: c.Bool("presence_events", false), Interval: c.Seconds("loop_interval", time.Minute)},
		UniqueJIDs: c.Bool("unique_jid", false), Logger: logger, needsPeers: c.Saltwire().Has("nats"),
	}
	if !c.Has("id") {
		cfg.ID += "_master"
	}
	cfg.Operators = services.Operators(c, cfg.Stores.Layout)
	for _, option := range files.StateDefaults() {
		if name := option.Key.(string); c.Has(name) {
			cfg.StateOptions.Set(name, c.Raw(name))
		}
	}
	cfg.Limits.MemoryBytes, cfg.Modules = c.Saltwire().Int("memory_bytes", 0), modules
	roots, pillars := services.Files(c), services.Pillar(c)
	roots.Logger, pillars.Logger = logger, logger
	fileTree, filesErr := fileserver.NewTree(roots)
	pillarTree, pillarErr := pillar.NewTree(pillars)
	if err = cmp.Or(filesErr, pillarErr); err == nil {
		cfg.Files, cfg.Pillar = fileTree, pillarTree
		cfg.origin = &origin{dir: dir, first: c.All(), last: c.All(), roots: roots, pillars: pillars, files: fileTree, pillar: pillarTree}
		err = cfg.configure(options)
	}
	c.Refuse(saltconfig.Master)
	services.RefuseLogins(c, &cfg.Operators)
	if err := errors.Join(c.Err(), busErr, err); err != nil {
		return Config{}, err
	}
	return cfg, nil
}

func passphrase(c *saltconfig.Config, option string) crypt.Passphrase {
	text := c.String(option, "")
	if strings.HasPrefix(text, "sdb://") {
		c.Unsupported(option, "sdb back ends are Python modules; set the passphrase in the Config")
		return ""
	}
	return crypt.Passphrase(text)
}

func loadEndpoints(c *saltconfig.Config) []Endpoint {
	more, names := c.Sub("transport_opts"), []string{links.Name(c)}
	names = append(names, slices.DeleteFunc(more.Names(), func(name string) bool { return name == names[0] })...)
	var endpoints []Endpoint
	for _, name := range names {
		own := more.Sub(name).Over(c)
		host := strings.Trim(own.String("interface", "0.0.0.0"), "[]")
		if host == "0.0.0.0" && own.Bool("ipv6", false) {
			host = "::"
		}
		e := Endpoint{
			Protocol:    links.Protocol(own, name),
			RequestAddr: net.JoinHostPort(host, strconv.Itoa(own.Int("ret_port", 4506))),
			PublishAddr: net.JoinHostPort(host, strconv.Itoa(own.Int("publish_port", 4505))),
		}
		if e.Protocol.Traits().TLS {
			e.TLS = own.ServerTLS()
		}
		endpoints = append(endpoints, e)
	}
	return endpoints
}

// orNever turns Salt's zero, which switches a timer off, into ours.
func orNever(d time.Duration) time.Duration {
	if d == 0 {
		return -1
	}
	return d
}

func loadPolicy(c *saltconfig.Config, logger *slog.Logger) auth.Policy {
	policy := auth.Policy{
		Decide:           autosign.Load(c, logger),
		InsecureOpenMode: c.Bool("open_mode", false),
		MinVersion:       c.Int("minimum_auth_version", auth.Version),
		KeyLifetime:      orNever(c.Seconds("publish_session", 24*time.Hour)),
		InsecureKeepKeys: !c.Bool("rotate_aes_key", true),
	}
	if policy.MinVersion < 2 {
		c.Unsupported("minimum_auth_version", "protocols 0 and 1 are not spoken; 2 serves every release since 3004.1")
		policy.MinVersion = 2
	}
	if c.Int("auth_mode", 1) != 1 {
		c.Unsupported("auth_mode", "mode 2 does not work in Salt either")
	}
	if c.Bool("master_sign_pubkey", false) && c.Bool("master_use_pubkey_signature", false) {
		signature, err := textfile.Read(filepath.Join(c.PKIDir(), c.String("master_pubkey_signature", "master_pubkey_signature")))
		if err != nil {
			c.Errorf("master_use_pubkey_signature", "%w", err)
		}
		policy.KeySignature = strings.TrimSpace(string(signature))
	}
	return policy
}

func loadSigning(c *saltconfig.Config) Signing {
	s := Signing{
		Publish:                   crypt.Signing(c.String("publish_signing_algorithm", "")),
		InsecureUnsignedPublishes: !c.Bool("sign_pub_messages", true),
		RequireSignedReturns:      c.Bool("require_minion_sign_messages", false),
		DropBadSignatures:         c.Bool("drop_messages_signature_fail", false),
		MaxRequestAge:             c.Seconds("request_server_ttl", 0),
	}
	if c.Bool("master_sign_pubkey", false) && !c.Bool("master_use_pubkey_signature", false) {
		s.KeyFile = filepath.Join(c.PKIDir(), c.String("master_sign_key_name", "master_sign")+".pem")
		s.KeyPassphrase = passphrase(c, "signing_key_pass")
	}
	return s
}

func loadMinionRules(c *saltconfig.Config) MinionRules {
	rules := MinionRules{
		Publish: services.ACLs(c, "peer"), Run: map[string]eauth.ACL{},
		NoRevoke: !c.Bool("allow_minion_key_revoke", true), Max: c.Int("max_minions", 0),
	}
	if c.Bool("file_recv", false) {
		rules.MaxUpload = int64(c.Float("file_recv_max_size", 100) * (1 << 20))
	}
	if c.Raw("mine_get") != nil { // as in Salt, even without a value it lets only those read whom it names in a list
		mine := c.Sub("mine_get")
		rules.Mine = map[string][]string{}
		for _, pattern := range mine.Names() {
			rules.Mine[pattern] = nil // so that a bad pattern is refused: in Salt it fails every request
			if mine.Raw(pattern).Kind() == payload.KindList {
				rules.Mine[pattern] = mine.Strings(pattern)
			}
		}
	}
	run := c.Sub("peer_run")
	for _, pattern := range run.Names() {
		var err error
		if rules.Run[pattern], err = eauth.ParseACL(asRunnerRules(run.Raw(pattern))); err != nil {
			run.Errorf(pattern, "%w", err)
		}
	}
	return rules
}

// asRunnerRules puts peer_run's plain entries under @runner, where an ACL has them.
func asRunnerRules(list payload.Raw) payload.Raw {
	var rules []payload.Raw
	for entry := range list.Items() {
		name, _ := entry.Text()
		for key := range entry.Fields() {
			name, _ = key.Text()
		}
		if !strings.HasPrefix(name, "@") {
			entry = new(payload.Builder).Raw("@runner", payload.List(entry)).Build()
		}
		rules = append(rules, entry)
	}
	if list.Kind() != payload.KindList {
		return list
	}
	return payload.List(rules...)
}

func loadStores(c *saltconfig.Config) Stores {
	s := Stores{
		HashType:           c.HashType(),
		KeepJobs:           orNever(c.Seconds("keep_jobs_seconds", c.Duration("keep_jobs", time.Hour, 24*time.Hour))),
		NoReturns:          !c.Bool("job_cache", true),
		NoMinionData:       !c.Bool("minion_data_cache", true),
		PreserveMinionData: c.Bool("preserve_minion_cache", false),
		EndTimes:           c.Bool("job_cache_store_endtime", false), NoPeerRuns: !c.Bool("runner_returns", true),
	}
	s.NoMine = s.NoMinionData && !c.Bool("enforce_mine_cache", false)
	switch own := c.Saltwire(); own.Int("layout", 0) {
	case 0:
		s.Layout, _ = store.DetectLayout(c.PKIDir(), c.CacheDir())
	case 3006, 3007:
		s.Layout = store.Layout3006
	case 3008:
		s.Layout = store.Layout3008
	default:
		own.Errorf("layout", "want 3006 or 3008")
	}
	return s
}
