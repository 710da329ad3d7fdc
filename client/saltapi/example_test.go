package saltapi_test

import (
	"context"
	"fmt"
	"log"
	"net/http/httptest"

	"github.com/saltwire/saltwire/auth/eauth"
	"github.com/saltwire/saltwire/client"
	"github.com/saltwire/saltwire/client/saltapi"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/job/target"
	"github.com/saltwire/saltwire/master"
)

// A gateway in front of a master, and a client on the other end of HTTP.
func Example() {
	acl, err := eauth.NewACL(eauth.Rule{Fun: `test\.`}, eauth.Rule{On: "@events"})
	if err != nil {
		log.Fatal(err)
	}
	users := eauth.Backend{Authenticator: eauth.SharedSecret("secret"), Users: map[string]eauth.ACL{"ops": acl}}
	m, err := master.New(master.Config{
		Ephemeral: true, Endpoints: []master.Endpoint{master.Loopback(nil)},
		Operators: eauth.Config{Backends: map[string]eauth.Backend{"sharedsecret": users}},
	})
	if err != nil {
		log.Fatal(err)
	}
	defer m.Close()
	handler, err := saltapi.NewHandler(m, saltapi.Config{Clients: []string{"local_async"}})
	if err != nil {
		log.Fatal(err)
	}
	server := httptest.NewServer(handler)
	defer server.Close()

	remote, err := saltapi.NewRemote(saltapi.RemoteConfig{
		URL: server.URL, Auth: job.Credentials{Eauth: "sharedsecret", User: "ops", Password: "secret"},
	})
	if err != nil {
		log.Fatal(err)
	}
	defer remote.Close()
	c, err := client.New(remote, client.Config{})
	if err != nil {
		log.Fatal(err)
	}
	_, err = c.Start(context.Background(), job.Request{Target: target.Glob("web*"), Fun: "test.ping"})
	fmt.Println(err)
	// Output: no minion matches the target: web*
}
