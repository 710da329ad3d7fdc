package auth_test

import (
	"context"
	"fmt"
	"log"

	"github.com/saltwire/saltwire/auth"
	"github.com/saltwire/saltwire/crypt"
)

// Both ends of a sign-in, without a network.
func Example() {
	ctx := context.Background()
	masterKey, _ := crypt.GenerateKey(crypt.Suite{Key: crypt.Ed25519})
	minionKey, _ := crypt.GenerateKey(crypt.Suite{Key: crypt.Ed25519})
	authority, err := auth.NewAuthority(auth.AuthorityConfig{Key: masterKey})
	if err != nil {
		log.Fatal(err)
	}
	identity, err := auth.NewIdentity(auth.IdentityConfig{ID: "web1", Key: minionKey})
	if err != nil {
		log.Fatal(err)
	}
	for range 2 {
		attempt, _ := identity.Begin()
		reply, _ := authority.SignIn(ctx, attempt.Load(), 4505)
		if creds, err := attempt.Finish(reply); err == nil {
			fmt.Println("signed in; jobs come from port", creds.PublishPort)
		} else {
			fmt.Println(err)
			_ = authority.Keys().Accept(ctx, "web1")
		}
	}
	// Output:
	// key of "web1" is waiting for acceptance (on the master: salt-key -a web1)
	// signed in; jobs come from port 4505
}
