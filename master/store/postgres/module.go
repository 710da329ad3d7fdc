package postgres

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/saltwire/saltwire/config"
	"github.com/saltwire/saltwire/event"
	"github.com/saltwire/saltwire/master"
	"github.com/saltwire/saltwire/master/internal/eventlog"
	"github.com/saltwire/saltwire/retry"
)

const returner = "pgjsonb"

// Config has the module's settings. Salt's options, where they name pgjsonb, add to them.
type Config struct {
	// URL names the database, as for [Open]. It takes the place of the options returner.pgjsonb.*.
	URL string
	// Jobs makes the database the master's job store (Salt's master_job_cache). A cluster cannot use that.
	Jobs bool
	// Events writes the master's events to the table salt_events (Salt's event_return).
	Events bool
	// OnlyEvents, unless it is empty, has globs for the tags to write, and SkipEvents for those to leave out.
	OnlyEvents, SkipEvents []string
	// Archive moves expired rows to other tables, as [Store].Archive does. By default they are deleted.
	Archive bool
	// Retry paces the writes of events while the database is away.
	Retry retry.Policy
}

// Format prints the configuration without its URL, which may have a password.
func (c Config) Format(f fmt.State, _ rune) {
	_, _ = fmt.Fprintf(f, "postgres {Jobs:%t Events:%t}", c.Jobs, c.Events)
}

// LogValue hides the secrets from log/slog.
func (c Config) LogValue() slog.Value { return slog.StringValue(fmt.Sprint(c)) }

// Module returns the module for [master.LoadConfig].
func Module() master.Module { return Config{}.Module() }

// Module returns a module with these settings.
func (c Config) Module() master.Module { return &module{Config: c} }

type module struct {
	Config
	settings *pgxpool.Config
	store    Store
	events   *eventlog.Log
}

func (p *module) Configure(options *config.Section, cfg *master.Config) (err error) {
	named := false
	if options.String("master_job_cache", "") == returner && !options.Ignored("master_job_cache") {
		options.Claim("master_job_cache")
		p.Jobs, named = true, true
	}
	if slices.Contains(eventlog.Unclaimed(options), returner) && !options.Ignored("event_return") {
		filter := eventlog.Claim(options, returner)
		p.Events, p.OnlyEvents, p.SkipEvents, named = true, slices.Concat(p.OnlyEvents, filter.Allow), slices.Concat(p.SkipEvents, filter.Deny), true
	}
	if !p.Jobs && !p.Events {
		return nil
	} else if named && p.URL == "" {
		p.URL = loadURL(options)
	}
	if p.Jobs {
		p.store.Archive, cfg.Stores.Jobs = options.Bool("archive_jobs", p.Archive), &p.store
	}
	p.settings, err = parse(p.URL)
	return err
}

// loadURL reads the options, which may be written one by one or as a map under returner.pgjsonb.
func loadURL(options *config.Section) string {
	const prefix = "returner." + returner
	var words []string
	for _, o := range []struct{ name, keyword, usual string }{
		{"host", "", "localhost"}, {"port", "", "5432"}, {"user", "", "salt"}, {"pass", "password", "salt"}, {"db", "dbname", "salt"},
		{name: "connect_timeout"}, {name: "sslmode"}, {name: "sslcert"}, {name: "sslkey"}, {name: "sslrootcert"}, {name: "sslcrl"},
	} {
		section, name := options, prefix+"."+o.name
		if all := options.Sub(prefix); all.Has(o.name) {
			section, name = all, o.name
		}
		switch value := cmp.Or(section.String(name, ""), o.usual); {
		case value == "", value == "None" && o.usual == "": // which Salt's manual advises
		case o.name == "sslcrl":
			section.Refuse(name, "lists of revoked certificates are not read")
		default:
			words = append(words, fmt.Sprintf("%s='%s'", cmp.Or(o.keyword, o.name), strings.NewReplacer(`\`, `\\`, `'`, `\'`).Replace(value)))
		}
	}
	return strings.Join(words, " ")
}

func (p *module) Attach(m *master.Master) (err error) {
	if p.settings == nil {
		return nil
	} else if p.Jobs && m.Config().Peers != nil {
		return errors.New("a cluster keeps its jobs in NATS, so it cannot honour master_job_cache")
	}
	if err = p.store.open(p.settings); err == nil && p.Events {
		p.events, err = eventlog.Open(m, eventlog.Filter{Allow: p.OnlyEvents, Deny: p.SkipEvents})
	}
	return err
}

func (p *module) Run(ctx context.Context, m *master.Master) error {
	if id := m.Config().ID; p.events != nil {
		p.events.Run(ctx, p.Retry, func(ctx context.Context, batch []event.Event) error { return p.store.saveEvents(ctx, id, batch) })
	}
	return nil
}

func (p *module) Close() error { return p.store.Close() }

func (s *Store) saveEvents(ctx context.Context, masterID string, batch []event.Event) (err error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	tags, data := make([]string, len(batch)), make([][]byte, len(batch))
	for i, e := range batch {
		tags[i] = label(e.Tag, 255)
		if data[i], err = nearestJSON(e.Data); err != nil {
			return retry.Mark(err, retry.Permanent)
		}
	}
	_, err = s.pool.Exec(ctx, `INSERT INTO salt_events (tag, data, master_id, alter_time)
		SELECT tag, data, $3, $4 FROM unnest($1::text[], $2::jsonb[]) WITH ORDINALITY e (tag, data, place) ORDER BY place`, tags, data, masterID, time.Now())
	if hasClass(err, "23", "P0") { // a site's own constraint or trigger, which would hold up all later events
		err = retry.Mark(err, retry.Permanent)
	}
	return failure("store events", err)
}
