package saltwire_test

import (
	"fmt"
	"log/slog"
	"strings"
	"testing"

	"github.com/saltwire/saltwire/auth/eauth"
	"github.com/saltwire/saltwire/auth/eauth/ldap"
	"github.com/saltwire/saltwire/client"
	"github.com/saltwire/saltwire/client/saltapi"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/master"
	"github.com/saltwire/saltwire/master/cluster"
	"github.com/saltwire/saltwire/master/gitfs"
	"github.com/saltwire/saltwire/master/store/postgres"
	"github.com/saltwire/saltwire/master/syndic"
	"github.com/saltwire/saltwire/minion"
)

func TestPrintingAndLoggingShowNoSecret(t *testing.T) {
	const secret = "sesame"
	credentials := job.Credentials{User: "alice", Password: secret, Token: secret, Key: secret}
	remote := gitfs.Remote{URL: "https://a:" + secret + "@b/c.git", Password: secret, Passphrase: secret, Proxy: "http://a:" + secret + "@b"}
	for _, value := range []any{
		credentials, job.Request{Auth: &credentials}, job.Command{Auth: &credentials}, eauth.Token{Value: secret},
		client.KeyPair{Private: secret}, client.Config{Auth: &credentials}, saltapi.RemoteConfig{Auth: credentials},
		master.Config{Passphrase: secret, Signing: master.Signing{KeyPassphrase: secret}}, master.Signing{KeyPassphrase: secret},
		minion.Config{Passphrase: secret}, syndic.Config{Passphrase: secret}, cluster.Config{URL: "nats://a:" + secret + "@b"},
		ldap.Config{BindPassword: secret}, postgres.Config{URL: "postgres://a:" + secret + "@b"}, remote, gitfs.Config{Files: []gitfs.Remote{remote}},
	} {
		var out strings.Builder
		fmt.Fprintf(&out, "%v %+v %#v", value, value, value)
		slog.New(slog.NewTextHandler(&out, nil)).Info("", "value", value)
		slog.New(slog.NewJSONHandler(&out, nil)).Info("", "value", value)
		if strings.Contains(out.String(), secret) {
			t.Errorf("%T shows its secret:\n%s", value, &out)
		}
	}
}
