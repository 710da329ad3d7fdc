package eauth_test

import (
	"context"
	"fmt"
	"log"

	"github.com/saltwire/saltwire/auth/eauth"
	"github.com/saltwire/saltwire/job"
)

func ExampleNewACL() {
	acl, err := eauth.NewACL(
		eauth.Rule{Fun: `test\.`},
		eauth.Rule{On: "web*", Fun: "service.restart$", Args: []string{"nginx$"}},
		eauth.Rule{On: "@jobs"},
	)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(acl.Raw())
	// Output: ["test\\.",{"web*":[{"service.restart$":{"args":["nginx$"],"kwargs":{}}}]},"@jobs"]
}

func ExampleAuthority_Login() {
	ctx := context.Background()
	readJobs, _ := eauth.NewACL(eauth.Rule{On: "@jobs"})
	authority, err := eauth.NewAuthority(eauth.Config{Backends: map[string]eauth.Backend{
		"sharedsecret": {Authenticator: eauth.SharedSecret("open sesame"), Users: map[string]eauth.ACL{"ci": readJobs}},
	}})
	if err != nil {
		log.Fatal(err)
	}
	token, err := authority.Login(ctx, job.Credentials{Eauth: "sharedsecret", User: "ci", Password: "open sesame"}, 0)
	if err != nil {
		log.Fatal(err)
	}
	operator, err := authority.Authenticate(ctx, job.Credentials{Token: token.Value})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(operator.Name, operator.ACL.AllowsRunner(job.Call{Fun: "jobs.list_jobs"}), operator.ACL.AllowsEvents())
	// Output: ci true false
}
