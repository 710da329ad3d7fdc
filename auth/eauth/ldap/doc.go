// Package ldap checks operators' passwords against a directory, such as OpenLDAP, Active Directory
// or FreeIPA, and finds their groups there.
//
// [Module] serves the login "ldap" of external_auth by Salt's options auth.ldap.*. A program
// without Salt's files puts the result of [New] among its master's back ends.
//
// A user's name is escaped wherever it goes into a filter or a distinguished name (DN), and an empty password never
// reaches the directory. A directory that does not answer is an outage, not a wrong password. Referrals are not followed.
package ldap
