package master

import (
	"errors"
	"fmt"

	"github.com/saltwire/saltwire/auth/eauth"
	"github.com/saltwire/saltwire/internal/match"
	"github.com/saltwire/saltwire/payload"
)

// rules is MinionRules, compiled.
type rules struct {
	publish, run []rule[eauth.ACL]
	mine         []rule[[]*match.Regexp]
}

type rule[T any] struct {
	minions *match.Regexp
	grants  T
}

func (m *Master) compileRules() error {
	same := func(acl eauth.ACL) (eauth.ACL, error) { return acl, nil }
	var errs [4]error
	m.rules.publish, errs[0] = compile("peer", m.cfg.Minions.Publish, same)
	m.rules.run, errs[1] = compile("peer_run", m.cfg.Minions.Run, same)
	m.rules.mine, errs[2] = compile("mine_get", m.cfg.Minions.Mine, func(names []string) (compiled []*match.Regexp, err error) {
		for _, name := range names {
			expression, err := match.CompileRegexp(name)
			if err != nil {
				return nil, err
			}
			compiled = append(compiled, expression)
		}
		return compiled, nil
	})
	if _, err := payload.Marshal(m.cfg.StateOptions); err != nil {
		errs[3] = fmt.Errorf("state options: %w", err)
	}
	return errors.Join(errs[:]...)
}

func compile[In, Out any](option string, entries map[string]In, convert func(In) (Out, error)) (compiled []rule[Out], err error) {
	for pattern, entry := range entries {
		var r rule[Out]
		if r.minions, err = match.CompileRegexp(pattern); err == nil {
			r.grants, err = convert(entry)
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %q: %w", option, pattern, err)
		}
		compiled = append(compiled, r)
	}
	return compiled, nil
}

// granted joins the ACLs of the rules that match a minion.
func granted(rules []rule[eauth.ACL], matches func(*match.Regexp, string) bool, id string) (acl eauth.ACL) {
	for _, r := range rules {
		if matches(r.minions, id) {
			acl = acl.Join(r.grants)
		}
	}
	return acl
}

func (m *Master) mayReadMine(id, name string) bool {
	for _, r := range m.rules.mine {
		for _, names := range r.grants {
			if r.minions.MatchWhole(id) && names.MatchStart(name) {
				return true
			}
		}
	}
	return m.cfg.Minions.Mine == nil
}
