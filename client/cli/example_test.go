package cli_test

import (
	"fmt"

	"github.com/saltwire/saltwire/client/cli"
)

// A command of your own reads a job from its command line as the salt command does.
func ExampleCommand_RequestFlags() {
	cmd := cli.New("[options] TARGET FUNCTION [ARGUMENT]...")
	request := cmd.RequestFlags()
	// In a program, cmd.Main does this with os.Args.
	if err := cmd.Parse([]string{"-G", "os:Debian", "pkg.install", "nginx"}); err != nil {
		fmt.Println(err)
	}
	r, err := request()
	fmt.Println(r.Target.Type, r.Fun, r.Args, err)
	// Output: grain pkg.install [nginx] <nil>
}
