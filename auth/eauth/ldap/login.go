package ldap

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/go-ldap/ldap/v3"

	"github.com/saltwire/saltwire/job"
)

// serverTimeout is how long one of several servers may take before the next is tried.
const serverTimeout = 10 * time.Second

// Authenticate implements eauth.Authenticator.
func (d *directory) Authenticate(ctx context.Context, user, password string) (groups []string, err error) {
	// Many directories take a bind without a password for an anonymous one, and let it succeed.
	if user == "" || password == "" || !utf8.ValidString(user) || strings.ContainsFunc(user, unicode.IsControl) || strings.ContainsRune(password, 0) {
		return nil, job.ErrUnauthenticated
	}
	var errs []error
	for i, server := range d.servers {
		attempt, cancel := ctx, func() {}
		if i < len(d.servers)-1 {
			attempt, cancel = context.WithTimeout(ctx, serverTimeout)
		}
		groups, err = d.ask(attempt, server, user, password)
		if cancel(); err == nil || errors.Is(err, job.ErrUnauthenticated) {
			return groups, err
		}
		errs = append(errs, fmt.Errorf("the directory %s: %w", server.Host, err))
	}
	return nil, errors.Join(append(errs, ctx.Err())...)
}

func (d *directory) ask(ctx context.Context, server *url.URL, user, password string) ([]string, error) {
	secure, port := server.Scheme == "ldaps", "389"
	if secure {
		port = "636"
	}
	socket, err := new(net.Dialer).DialContext(ctx, "tcp", net.JoinHostPort(server.Hostname(), cmp.Or(server.Port(), port)))
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, func() { _ = socket.Close() })()
	settings, stream := cmp.Or(d.TLS, new(tls.Config)).Clone(), socket
	if settings.ServerName = cmp.Or(settings.ServerName, server.Hostname()); secure {
		// Left to the library, a failed handshake would be reported by its reader or its writer, and only one names the cause.
		secured := tls.Client(socket, settings)
		if err := secured.HandshakeContext(ctx); err != nil {
			_ = socket.Close()
			return nil, err
		}
		stream = secured
	}
	conn := ldap.NewConn(stream, secure)
	conn.Start()
	defer conn.Close()
	if d.StartTLS {
		if err := conn.StartTLS(settings); err != nil {
			return nil, err
		}
	}
	if err := d.check(conn, user, password); err != nil {
		return nil, err
	}
	return d.groupsOf(conn, user)
}

// check leaves the connection with the rights by which groups are read: those of the searching account, if there is one.
func (d *directory) check(conn *ldap.Conn, user, password string) error {
	if d.BindPassword == "" {
		dn, err := d.userDN(user)
		if err != nil || dn == "" {
			return job.ErrUnauthenticated
		}
		return bindUser(conn, dn, password)
	}
	filter, err := d.filter(user)
	if err != nil {
		return job.ErrUnauthenticated
	} else if err := d.bindSearcher(conn); err != nil {
		return err
	}
	scope := [...]int{Subtree: ldap.ScopeWholeSubtree, OneLevel: ldap.ScopeSingleLevel, BaseOnly: ldap.ScopeBaseObject}[d.Scope]
	found, err := search(conn, d.BaseDN, scope, filter, "1.1") // which asks for no attributes
	if err != nil {
		return fmt.Errorf("look for a user under %q: %w", d.BaseDN, err)
	} else if len(found) != 1 || found[0].DN == "" {
		return job.ErrUnauthenticated
	} else if err := bindUser(conn, found[0].DN, password); err != nil {
		return err
	}
	return d.bindSearcher(conn)
}

func (d *directory) bindSearcher(conn *ldap.Conn) error {
	if err := conn.Bind(d.BindDN, d.BindPassword); err != nil {
		return fmt.Errorf("bind as %q: %w", d.BindDN, err)
	}
	return nil
}

// bindUser tells a refusal of this user, who may also be locked out, from a failure of the directory.
func bindUser(conn *ldap.Conn, dn, password string) error {
	err := conn.Bind(dn, password)
	if ldap.IsErrorAnyOf(err, ldap.LDAPResultInvalidCredentials, ldap.LDAPResultInvalidDNSyntax, ldap.LDAPResultNoSuchObject,
		ldap.LDAPResultInappropriateAuthentication, ldap.LDAPResultConstraintViolation, ldap.LDAPResultUnwillingToPerform) {
		return job.ErrUnauthenticated
	}
	return err
}

func search(conn *ldap.Conn, base string, scope int, filter string, attributes ...string) ([]*ldap.Entry, error) {
	result, err := conn.Search(&ldap.SearchRequest{BaseDN: base, Scope: scope, Filter: strict(filter), Attributes: attributes})
	if err != nil {
		return nil, err
	}
	return result.Entries, nil
}

// strict rewrites what OpenLDAP's clients allow in a filter: no brackets around it, and spaces between its parts.
func strict(filter string) string {
	if filter = strings.TrimSpace(filter); !strings.HasPrefix(filter, "(") {
		filter = "(" + filter + ")"
	}
	parts := strings.Split(filter, "(") // a bracket within a value is escaped
	for i, part := range parts {
		if value, rest, closed := strings.Cut(part, ")"); closed {
			parts[i] = strings.TrimLeft(value, " ") + ")" + strings.Join(strings.Fields(rest), "")
		} else {
			parts[i] = strings.TrimSpace(part)
		}
	}
	return strings.Join(parts, "(")
}
