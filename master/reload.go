package master

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/saltwire/saltwire/auth/eauth"
	"github.com/saltwire/saltwire/config"
	"github.com/saltwire/saltwire/internal/guest"
	"github.com/saltwire/saltwire/internal/private"
	"github.com/saltwire/saltwire/internal/saltconfig"
	"github.com/saltwire/saltwire/internal/saltconfig/services"
	"github.com/saltwire/saltwire/job/target"
	"github.com/saltwire/saltwire/master/fileserver"
	"github.com/saltwire/saltwire/master/internal/mine"
	"github.com/saltwire/saltwire/master/internal/peer"
	"github.com/saltwire/saltwire/master/pillar"
	"github.com/saltwire/saltwire/payload"
)

// reloadable are the options that the master itself takes anew. The log's belong to the program.
const reloadable = `external_auth sharedsecret permissive_acl publisher_acl publisher_acl_blacklist sudo_acl peer peer_run mine_get
	nodegroups file_roots pillar_roots log_level log_level_logfile log_file`

// rules is who may do what. A request sees one whole set of them.
type rules struct {
	logins     eauth.Config
	minions    MinionRules
	nodegroups target.Nodegroups

	operators *eauth.Authority
	peers     peer.Rules
	mine      mine.Rules
}

func newRules(logins eauth.Config, minions MinionRules, groups target.Nodegroups, open func(eauth.Config) (*eauth.Authority, error)) (*rules, error) {
	r := &rules{logins: logins, minions: minions, nodegroups: groups}
	var errs [3]error
	r.peers, errs[0] = peer.Compile(minions.Publish, minions.Run)
	r.mine, errs[1] = mine.Compile(minions.Mine)
	r.operators, errs[2] = open(logins)
	return r, errors.Join(errs[:]...)
}

// origin is the files that a configuration was read from, and what was made of them.
type origin struct {
	dir         string
	first, last payload.Raw // the options at the start, and at the latest reload
	roots       fileserver.Config
	pillars     pillar.Config
	files       *fileserver.Tree
	pillar      *pillar.Tree
}

// Reload reads Salt's files again, for a master whose Config came from [LoadConfig]. No connection is dropped. It takes
// the ACLs of operators and minions, nodegroups, the roots of files and pillar, certificates, and what each [Reloader]
// takes. It returns the other options that have changed since the start: those need a restart. After an error nothing has changed.
func (m *Master) Reload() (restart []string, err error) {
	m.reloading.Lock()
	defer m.reloading.Unlock()
	o := m.cfg.origin
	if m.life.Err() != nil {
		return nil, ErrClosed
	} else if o == nil {
		return nil, errors.New("the master's Config was not read from files")
	}
	options, err := config.LoadMaster(o.dir)
	if err != nil {
		return nil, err
	}
	c := private.Open(options)
	if c.All().Len() == 0 && o.last.Len() > 0 {
		return nil, fmt.Errorf("%s is missing or empty", c.File())
	}
	steps, errs := make([]func(), 2), make([]error, 1)
	steps[0], errs[0] = o.reloadRoots(c)
	steps[1], restart = m.sockets.reloadCertificates(c, o.first)
	for _, module := range m.cfg.modules() {
		if reloader, ok := module.(Reloader); ok {
			errs = append(errs, guest.InModule(m.log, module, func() error {
				apply, err := reloader.Reload(options)
				steps = append(steps, apply)
				return err
			}))
		}
	}
	next, logins, err := o.reloadRules(c, m.rules.Load(), m.cfg.Stores)
	if err := errors.Join(append(errs, err, c.Err())...); err != nil {
		return nil, err
	}
	m.rules.Store(next)
	for _, apply := range steps {
		if apply != nil {
			apply()
		}
	}
	o.last, restart = c.All(), append(restart, logins...)
	for _, name := range changed(o.first, o.last) {
		if !slices.Contains(strings.Fields(reloadable), name) && !options.Claimed(name) && !belongsToOthers(name) {
			restart = append(restart, name)
		}
	}
	slices.Sort(restart)
	return slices.Compact(restart), nil
}

// belongsToOthers reports whether an option in the master's file has no effect on the master.
func belongsToOthers(name string) bool {
	return name == "ssl" || name == "include" || name == "netapi_enable_clients" || strings.HasPrefix(name, "rest_") || strings.HasPrefix(name, "syndic_")
}

// changed returns the keys whose values differ between two maps.
func changed(before, after payload.Raw) (names []string) {
	for key := range payload.Overlay(before, after).Fields() {
		if name, _ := key.Text(); !bytes.Equal(before.Get(name), after.Get(name)) {
			names = append(names, name)
		}
	}
	return names
}

// reloadRules replaces only what has changed in the files, so that what the program has set stays.
func (o *origin) reloadRules(c *saltconfig.Config, old *rules, stores Stores) (_ *rules, restart []string, _ error) {
	logins, minions, groups := old.logins, old.minions, old.nodegroups
	read, readMinions := services.Operators(c, stores.Layout), loadMinionRules(c)
	for _, name := range changed(o.last, c.All()) {
		switch name {
		case "permissive_acl":
			logins.PermissiveACL = read.PermissiveACL
		case "publisher_acl":
			logins.PublisherACL = read.PublisherACL
		case "publisher_acl_blacklist":
			logins.BlockedUsers, logins.BlockedFunctions = read.BlockedUsers, read.BlockedFunctions
		case "sudo_acl":
			logins.SudoACL = read.SudoACL
		case "peer":
			minions.Publish = readMinions.Publish
		case "peer_run":
			minions.Run = readMinions.Run
		case "mine_get":
			minions.Mine = readMinions.Mine
		case "nodegroups":
			groups = c.Nodegroups()
		}
	}
	logins.Backends = map[string]eauth.Backend{}
	maps.Copy(logins.Backends, old.logins.Backends)
	before, now := o.last.Get("external_auth"), c.Raw("external_auth")
	names := changed(before, now)
	if _, listed := read.Backends["sharedsecret"]; listed && !bytes.Equal(o.last.Get("sharedsecret"), c.Raw("sharedsecret")) {
		names = append(names, "sharedsecret")
	}
	for _, name := range names {
		backend, listed := read.Backends[name]
		if backend.Rights = old.logins.Backends[name].Rights; backend.Authenticator == nil {
			backend.Authenticator = old.logins.Backends[name].Authenticator // a module's
		}
		if logins.Backends[name] = backend; !listed || backend.Authenticator == nil {
			delete(logins.Backends, name)
		}
	}
	for name, backend := range read.Backends {
		_, served := logins.Backends[name]
		settings := slices.ContainsFunc(changed(o.first.Get("external_auth").Get(name), now.Get(name)), func(key string) bool { return strings.HasPrefix(key, "^") })
		if backend.Authenticator == nil && (settings || !served) && !c.Ignored("external_auth."+name) {
			restart = append(restart, "external_auth."+name)
		}
	}
	if c.Err() != nil {
		return nil, nil, nil
	}
	next, err := newRules(logins, minions, groups, old.operators.With)
	return next, restart, err
}

func (o *origin) reloadRoots(c *saltconfig.Config) (apply func(), _ error) {
	roots, pillars, read := o.roots, o.pillars, services.Pillar(c)
	roots.Envs, pillars.Roots, pillars.Nodegroups = services.Files(c).Envs, read.Roots, read.Nodegroups
	fileTree, filesErr := fileserver.NewTree(roots)
	pillarTree, pillarErr := pillar.NewTree(pillars)
	return func() {
		if !reflect.DeepEqual(roots.Envs, o.roots.Envs) {
			o.files.Replace(fileTree)
		}
		if !reflect.DeepEqual(pillars.Roots, o.pillars.Roots) || !reflect.DeepEqual(pillars.Nodegroups, o.pillars.Nodegroups) {
			o.pillar.Replace(pillarTree)
		}
		o.roots, o.pillars = roots, pillars
	}, errors.Join(filesErr, pillarErr)
}

// reloadCertificates reads them again even if the option is the same, since they are renewed in place.
func (s *sockets) reloadCertificates(c *saltconfig.Config, first payload.Raw) (apply func(), restart []string) {
	var steps []func()
	for _, e := range loadEndpoints(c) {
		for _, p := range s.ports {
			switch {
			case p.Protocol.Name() != e.Protocol.Name():
			case p.TLS != nil && e.TLS != nil:
				next := p.TLS.Clone()
				next.Certificates, next.ClientCAs, next.ClientAuth = e.TLS.Certificates, e.TLS.ClientCAs, e.TLS.ClientAuth
				steps = append(steps, func() { p.certificates.Store(next) })
			case !bytes.Equal(first.Get("ssl"), c.Raw("ssl")):
				restart = append(restart, "ssl")
			}
		}
	}
	return func() {
		for _, step := range steps {
			step()
		}
	}, restart
}
