package gitfs

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/saltwire/saltwire/config"
	"github.com/saltwire/saltwire/crypt"
	"github.com/saltwire/saltwire/payload"
)

// The options that one remote may have. Of these, depth and pubkey make no difference here.
const (
	commonOptions = "name base fallback all_saltenvs root mountpoint ref_types disable_saltenv_mapping refspecs depth " +
		"user password insecure_auth proxy ssl_verify privkey pubkey passphrase "
	filesOptions  = commonOptions + "saltenv saltenv_whitelist saltenv_blacklist update_interval"
	pillarOptions = commonOptions + "env"
)

// joined makes a map of a list of maps with one entry each, which is how Salt writes a remote's options.
func joined(list payload.Raw) (*config.Section, error) {
	var all payload.Map
	if list.Kind() != payload.KindList && !list.IsNil() {
		return nil, errors.New("want a list, with a dash before each name")
	}
	for item := range list.Items() {
		if item.Kind() != payload.KindMap || item.Len() != 1 {
			return nil, errors.New("each item must be one name with its value; check the indentation")
		}
		for key, value := range item.Fields() {
			name, isText := key.Text()
			if !isText {
				name = key.String()
			}
			all.Set(name, value)
		}
	}
	return config.FromMap(all)
}

// loadRemotes reads a list of remotes. The role is "gitfs" or "git_pillar".
func loadRemotes(options *config.Section, option, role string, list payload.Raw) (remotes []Remote) {
	if list.Kind() == payload.KindText && role != "gitfs" {
		list = payload.List(list)
	} else if list.Kind() != payload.KindList && list.Truthy() {
		options.Errorf(option, "want a list of git remotes, found %s", list.Kind())
	}
	for item := range list.Items() {
		id, plain := item.Text()
		var own payload.Raw
		for key, value := range item.Fields() {
			id, plain = key.Text()
			own, plain = value, plain && item.Len() == 1
		}
		if !plain {
			options.Errorf(option, "each git remote must be a URL, with a list of options at most; check the indentation")
		} else if r, err := loadRemote(options, role, id, own); err != nil {
			options.Errorf(option, "the git remote %q: %w", redact(r.URL), err)
		} else {
			remotes = append(remotes, r)
		}
	}
	return remotes
}

func loadRemote(options *config.Section, role, id string, list payload.Raw) (Remote, error) {
	own, err := joined(list)
	if err != nil {
		return Remote{URL: id}, err
	}
	find := func(name string) (*config.Section, string) {
		if own.Raw(name) != nil {
			return own, name
		}
		return options, role + "_" + name
	}
	text := func(name string) string { s, key := find(name); return s.String(key, "") }
	flag := func(name string, usual bool) bool { s, key := find(name); return s.Bool(key, usual) }
	words := func(name string) []string {
		s, key := find(name)
		all := s.Strings(key)
		if s.Raw(key).Kind() == payload.KindText && len(all) == 1 {
			all = strings.Split(all[0], ",")
			for i := range all {
				all[i] = strings.TrimSpace(all[i])
			}
		}
		return all
	}
	timed, interval := find("update_interval")
	r := Remote{
		URL: id, id: id, Name: own.String("name", ""), AllEnvs: own.String("all_saltenvs", ""), MountPoint: own.String("mountpoint", ""),
		Base: text("base"), Fallback: text("fallback"), Root: text("root"), RefSpecs: words("refspecs"), Interval: timed.Seconds(interval, time.Minute),
		RefTypes: strings.Fields(strings.ToLower(strings.Join(words("ref_types"), " "))),
		User:     text("user"), Password: text("password"), InsecureAuth: flag("insecure_auth", false), Proxy: text("proxy"),
		InsecureSkipVerify: !flag("ssl_verify", true), KeyFile: text("privkey"), Passphrase: crypt.Passphrase(text("passphrase")),
	}
	if r.Proxy != "" && !strings.Contains(r.Proxy, "://") {
		r.Proxy = "http://" + r.Proxy
	}
	allowed := filesOptions
	if role == "gitfs" {
		r.MountPoint, r.OnlyMapped, r.Interval = text("mountpoint"), flag("disable_saltenv_mapping", false), cmp.Or(r.Interval, -1)
		r.OnlyEnvs, r.SkipEnvs = words("saltenv_whitelist"), words("saltenv_blacklist")
		err = r.loadEnvs(options.Raw("gitfs_saltenv"), own.Raw("saltenv"))
	} else {
		allowed, r.Env, r.Branch = pillarOptions, text("env"), text("branch")
		if parts := strings.Fields(id); len(parts) > 1 {
			r.Branch, r.URL = parts[0], strings.TrimSpace(strings.TrimPrefix(strings.TrimSpace(id), parts[0]))
		}
	}
	for _, name := range own.Names() {
		if !slices.Contains(strings.Fields(allowed), name) {
			err = errors.Join(err, fmt.Errorf("it has no option %q", name))
		}
	}
	return r, errors.Join(err, own.Err())
}

// loadEnvs reads the settings of single environments: first those for all remotes, and then this one's own.
func (r *Remote) loadEnvs(global, own payload.Raw) error {
	r.Envs = map[string]Env{}
	for i, list := range []payload.Raw{global, own} {
		all, err := joined(list)
		if err != nil {
			return fmt.Errorf("saltenv: %w", err)
		}
		for _, name := range all.Names() {
			settings, err := joined(all.Raw(name))
			if err != nil {
				return fmt.Errorf("saltenv %q: %w", name, err)
			}
			env := r.Envs[name]
			for key, field := range map[string]*string{"ref": &env.Ref, "root": &env.Root, "mountpoint": &env.MountPoint} {
				if *field = settings.String(key, *field); *field == "" && key != "ref" && settings.Has(key) {
					*field = "."
				}
			}
			if name == "base" && i == 0 {
				r.listedBase, env.Ref = env.Ref, ""
			} else if name == "base" && env.Ref != "" {
				r.listedBase = ""
			}
			if r.Envs[name] = env; settings.Err() != nil {
				return settings.Err()
			}
		}
	}
	return nil
}

// backends returns the names in a list such as fileserver_backend, with "git" as "gitfs".
func backends(names []string) []string {
	names = slices.Clone(names)
	for i, name := range names {
		if names[i] = strings.TrimSpace(name); strings.TrimPrefix(names[i], "-") == "git" {
			names[i] += "fs"
		}
	}
	return names
}
