// Package cli has what the commands client, key and run share, for a command of your own: Salt's flags and their defaults, the way
// to a master on this host or behind a gateway, printing, exit codes, and the completion of words in bash and zsh.
//
//	cmd := cli.New("[options] TARGET FUNCTION [ARGUMENT]...")
//	request := cmd.RequestFlags()
//	cmd.Main(func(ctx context.Context) error {
//		r, err := request()
//		...
//		run, err := cmd.Client.Start(ctx, r)
//		...
//		return cmd.Show(ctx, run)
//	})
package cli
