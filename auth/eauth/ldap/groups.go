package ldap

import (
	"fmt"
	"slices"

	"github.com/go-ldap/ldap/v3"
)

// groupsOf fails if the directory does, so that no token lacks a part of its rights.
func (d *directory) groupsOf(conn *ldap.Conn, user string) (groups []string, err error) {
	g := d.Groups
	find := func(filter string, attributes ...string) (found []*ldap.Entry) {
		if err == nil {
			found, err = search(conn, g.BaseDN, ldap.ScopeWholeSubtree, filter, attributes...)
		}
		return found
	}
	having := func(attribute, value, class string) string {
		return fmt.Sprintf("(&(%s=%s)(objectClass=%s))", attribute, ldap.EscapeFilter(value), class)
	}
	switch g.Kind {
	case ActiveDirectory:
		if users := find(having(g.AccountAttribute, user, g.PersonClass), "1.1"); len(users) == 1 {
			for _, group := range find(having("member", users[0].DN, g.Class), "cn") {
				groups = append(groups, group.GetEqualFoldAttributeValue("cn"))
			}
		}
	case FreeIPA:
		var filter string
		filter, err = d.groupFilter(user)
		for _, group := range find(filter, g.AccountAttribute, g.MemberOf) {
			members := slices.Concat(group.GetEqualFoldAttributeValues(g.AccountAttribute), group.GetEqualFoldAttributeValues(g.MemberOf))
			if slices.ContainsFunc(members, func(dn string) bool { return nameIn(dn) == user }) {
				groups = append(groups, nameIn(group.DN))
			}
		}
	default:
		groups = g.posix(find(having(g.AccountAttribute, user, g.Class), g.AccountAttribute, "cn", g.MemberOf), user)
	}
	// The directory need not have a place for groups.
	if err != nil && !ldap.IsErrorAnyOf(err, ldap.LDAPResultNoSuchObject, ldap.LDAPResultInvalidDNSyntax, ldap.LDAPResultReferral) {
		return nil, fmt.Errorf("look for groups under %q: %w", g.BaseDN, err)
	}
	return groups, nil
}

// posix takes groups that list the user. Where the search finds the user's own entry, it takes the groups that this lists.
func (g Groups) posix(found []*ldap.Entry, user string) (groups []string) {
	for _, entry := range found {
		if nameIn(entry.DN) == user {
			for _, dn := range entry.GetEqualFoldAttributeValues(g.MemberOf) {
				groups = append(groups, nameIn(dn))
			}
		}
		// Salt takes a user's own cn for a group too, though many directories let users choose it.
		isPerson := nameIn(entry.DN) == user && entry.GetEqualFoldAttributeValue("cn") != user
		if !isPerson && slices.Contains(entry.GetEqualFoldAttributeValues(g.AccountAttribute), user) {
			groups = append(groups, entry.GetEqualFoldAttributeValue("cn"))
		}
	}
	return groups
}

// nameIn returns the first value in a DN, or a plain name as it is.
func nameIn(text string) string {
	if dn, err := ldap.ParseDN(text); err == nil && len(dn.RDNs) > 0 && len(dn.RDNs[0].Attributes) > 0 {
		return dn.RDNs[0].Attributes[0].Value
	}
	return text
}
