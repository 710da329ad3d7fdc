package ldap_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/saltwire/saltwire/auth/eauth/ldap"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/master"
)

func Example() {
	directory, err := ldap.New(ldap.Config{URLs: []string{"ldaps://ldap.example"}, BaseDN: "dc=example", BindDN: "uid={{ username }},ou=People,dc=example"})
	if err != nil {
		log.Fatal(err)
	}
	var cfg master.Config
	cfg.Operators.SetAuthenticator("ldap", directory)

	_, err = directory.Authenticate(context.Background(), "ann", "") // refused without asking the directory
	fmt.Println(errors.Is(err, job.ErrUnauthenticated))
	// Output: true
}
