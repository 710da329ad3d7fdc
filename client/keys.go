package client

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"

	"github.com/saltwire/saltwire/internal/refusal"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/payload"
	"github.com/saltwire/saltwire/retry"
)

// KeyList has the ids of a master's keys, by state.
type KeyList struct {
	Accepted []string `json:"minions,omitempty"`
	Pending  []string `json:"minions_pre,omitempty"`
	Rejected []string `json:"minions_rejected,omitempty"`
	// Denied ids have offered a key other than the one that the master has.
	Denied []string `json:"minions_denied,omitempty"`
}

// KeyPair is a minion's key, as PEM.
type KeyPair struct {
	Public  string `json:"pub"`
	Private string `json:"priv"`
}

// Format prints only the public key.
func (k KeyPair) Format(f fmt.State, _ rune) { _, _ = fmt.Fprint(f, k.Public) }

// LogValue hides the private key from log/slog.
func (k KeyPair) LogValue() slog.Value { return slog.StringValue(k.Public) }

func (c *Client) wheelInto(ctx context.Context, result any, fun string, kwargs map[string]any) error {
	r, err := c.Wheel(ctx, job.Command{Fun: fun, Kwargs: kwargs})
	if err != nil {
		return err
	}
	return retry.Mark(r.Value.Decode(result), retry.Permanent) // the function has run
}

// ListKeys lists the minions' keys.
func (c *Client) ListKeys(ctx context.Context) (KeyList, error) {
	var list KeyList
	err := c.wheelInto(ctx, &list, "key.list_all", nil)
	return list, err
}

// AcceptKey accepts a pending key. Like the methods beside it, it takes an id and
// never a pattern, and gives [ErrNoKey] if that has no key to act on. A key that
// is accepted already is no error. A minion that was installed anew has its key
// denied while the old one is accepted, so call [Client.DeleteKey] first.
func (c *Client) AcceptKey(ctx context.Context, id string) error {
	return c.changeKey(ctx, "key.accept_dict", id, func(has KeyList) (KeyList, bool) {
		return KeyList{Pending: has.Pending}, has.Accepted != nil
	})
}

// AcceptExpectedKey waits until the id has a key, and accepts that if it has the fingerprint, which is what
// "salt-call --local key.finger" prints on the minion, or Fingerprint of a Go minion's PublicKey. Any other key is [ErrWrongKey], and stays as it is.
// A key that is accepted already is no error, and one that is rejected is [ErrNoKey].
func (c *Client) AcceptExpectedKey(ctx context.Context, id, fingerprint string) error {
	if fingerprint = strings.TrimSpace(fingerprint); fingerprint == "" || job.CheckMinionID(id) != nil {
		return fmt.Errorf("%w: a minion's id and a fingerprint are needed", job.ErrInvalid)
	}
	check := func() error {
		got, err := c.Fingerprint(ctx, id)
		if err == nil && !strings.EqualFold(got, fingerprint) {
			err = fmt.Errorf("%w: %q has %s", ErrWrongKey, id, got)
		}
		return err
	}
	for loop, err := c.cfg.Retry.Loop(), check(); err != nil; err = check() {
		if errors.Is(err, ErrNoKey) {
			err = retry.Mark(err, retry.Transient)
		}
		if stop := loop.Next(ctx, err); stop != nil {
			return errors.Join(stop, context.Cause(ctx))
		}
	}
	if err := c.AcceptKey(ctx, id); err != nil {
		return err
	}
	// Salt accepts by id alone, and someone may have exchanged the key meanwhile.
	err := check()
	if errors.Is(err, ErrWrongKey) {
		err = errors.Join(err, c.RejectKey(ctx, id))
	}
	return err
}

// RejectKey rejects a pending or an accepted key.
func (c *Client) RejectKey(ctx context.Context, id string) error {
	return c.changeKey(ctx, "key.reject_dict", id, func(has KeyList) (KeyList, bool) {
		return KeyList{Pending: has.Pending, Accepted: has.Accepted}, has.Rejected != nil
	})
}

// DeleteKey deletes all of an id's keys.
func (c *Client) DeleteKey(ctx context.Context, id string) error {
	return c.changeKey(ctx, "key.delete_dict", id, func(has KeyList) (KeyList, bool) { return has, false })
}

// changeKey lists the keys first, since Salt reports success for one that is not there.
func (c *Client) changeKey(ctx context.Context, fun, id string, choose func(has KeyList) (from KeyList, done bool)) error {
	all, err := c.ListKeys(ctx)
	if err != nil {
		return err
	}
	only := func(ids []string) []string {
		if slices.Contains(ids, id) {
			return []string{id}
		}
		return nil
	}
	from, done := choose(KeyList{only(all.Accepted), only(all.Pending), only(all.Rejected), only(all.Denied)})
	if len(slices.Concat(from.Accepted, from.Pending, from.Rejected, from.Denied)) == 0 {
		if done {
			return nil
		}
		return fmt.Errorf("%s %q: %w", fun, id, ErrNoKey)
	}
	kwargs := map[string]any{"match": from}
	if fun == "key.reject_dict" {
		kwargs["include_accepted"] = true
	}
	return c.wheelInto(ctx, new(payload.Raw), fun, kwargs)
}

// Fingerprint returns that of an id's accepted, pending or rejected key.
func (c *Client) Fingerprint(ctx context.Context, id string) (string, error) {
	var prints map[string]map[string]string
	glob := strings.NewReplacer("[", "[[]", ",", "?").Replace(id)
	if err := c.wheelInto(ctx, &prints, "key.finger", map[string]any{"match": glob}); err != nil {
		return "", err
	}
	for _, state := range []string{"minions", "minions_pre", "minions_rejected"} {
		if fingerprint := prints[state][id]; fingerprint != "" {
			return fingerprint, nil
		}
	}
	return "", fmt.Errorf("key.finger %q: %w", id, ErrNoKey)
}

// GenerateKey has the master make and accept a key for a new minion. An id that
// has one already is [job.ErrConflict]. The id must be a host name, since Salt
// silently drops any other character, and would file the key under what is left.
func (c *Client) GenerateKey(ctx context.Context, id string) (KeyPair, error) {
	const allowed = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789.-"
	if job.CheckMinionID(id) != nil || strings.Trim(id, allowed) != "" || strings.HasSuffix(id, ".") {
		return KeyPair{}, fmt.Errorf("%w: %.80q is not a host name, of letters, digits, dots and hyphens", job.ErrInvalid, id)
	}
	var pair KeyPair
	err := c.wheelInto(ctx, &pair, "key.gen_accept", map[string]any{"id_": id})
	if err == nil && pair.Private == "" {
		err = refusal.Reword(job.ErrConflict, fmt.Sprintf("%q has a key already", id))
	}
	return pair, err
}
