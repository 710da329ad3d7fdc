package files

import (
	"context"
	"io"

	"github.com/saltwire/saltwire/channel/message"
	"github.com/saltwire/saltwire/minion/internal/masters"
)

// Split returns the name and the environment that a salt:// URL means, by default in env.
func (c *Client) Split(url, env string) (name, saltenv string, _ error) {
	file, err := c.parseURL(url, env)
	return file.path, file.env, err
}

// Hash returns that of a file, or the zero value if there is none.
func (c *Client) Hash(ctx context.Context, name, env string) (message.Hash, error) {
	return masters.Ask(ctx, c.Masters, message.FileHash{File: literal(name, env).name()})
}

// FetchKnown is [Client.Fetch] for a file whose hash has been asked for already.
func (c *Client) FetchKnown(ctx context.Context, name, env string, sum message.Hash, w io.Writer) error {
	return c.fetch(ctx, literal(name, env), sum, w)
}
