package postgres

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/saltwire/saltwire/retry"
)

// Store is a master's job store, and a job.Indexer. It is safe for concurrent use.
type Store struct {
	// Archive has Expire move old rows to the tables jids_archive, salt_returns_archive and
	// salt_events_archive (Salt's archive_jobs). Set it before the store is used.
	Archive bool

	pool    *pgxpool.Pool
	returns chan *pending
	life    context.Context
	end     context.CancelFunc
	writer  sync.WaitGroup
}

// Open returns a store that connects when it is first used. The URL may also be a list of
// keywords, as for psql. Call [Store.Close] when done.
func Open(url string) (*Store, error) {
	settings, err := parse(url)
	if err != nil {
		return nil, err
	}
	s := new(Store)
	return s, s.open(settings)
}

func parse(url string) (*pgxpool.Config, error) {
	if url == "" {
		return nil, errors.New("the database needs a URL")
	}
	settings, err := pgxpool.ParseConfig(url)
	if err != nil { // its own text has the URL, in which it may not have found the password
		_, cause, _ := strings.Cut(err.Error()[strings.LastIndexByte(err.Error(), '`')+1:], ": ")
		return nil, fmt.Errorf("the settings of PostgreSQL: %s", cause)
	}
	conn := settings.ConnConfig
	// A prepared statement would keep the plan that suited an empty table, and does not pass every pooler.
	conn.DefaultQueryExecMode = pgx.QueryExecModeCacheDescribe
	conn.ConnectTimeout, conn.RuntimeParams["client_encoding"] = cmp.Or(conn.ConnectTimeout, 30*time.Second), "UTF8"
	if !strings.Contains(url, "pool_max_conns") {
		settings.MaxConns = 8
	}
	return settings, nil
}

func (s *Store) open(settings *pgxpool.Config) (err error) {
	s.life, s.end = context.WithCancel(context.Background())
	if s.pool, err = pgxpool.NewWithConfig(s.life, settings); err != nil {
		s.end()
		return err
	}
	s.returns = make(chan *pending, batchRows)
	s.writer.Go(s.writeReturns)
	return nil
}

// Close fails the returns that wait, and ends the connections.
func (s *Store) Close() error {
	if s.pool != nil {
		s.end()
		s.writer.Wait()
		s.pool.Close()
	}
	return nil
}

// CreateTables makes those of Salt's tables and indexes that are missing.
func (s *Store) CreateTables(ctx context.Context) error {
	_, err := s.pool.Exec(ctx, `
		CREATE TABLE IF NOT EXISTS jids (jid varchar(255) PRIMARY KEY, load jsonb NOT NULL);
		CREATE TABLE IF NOT EXISTS salt_returns (fun varchar(50) NOT NULL, jid varchar(255) NOT NULL, return jsonb NOT NULL,
			id varchar(255) NOT NULL, success varchar(10) NOT NULL, full_ret jsonb NOT NULL, alter_time timestamptz DEFAULT now());
		CREATE TABLE IF NOT EXISTS salt_events (id bigserial UNIQUE, tag varchar(255) NOT NULL, data jsonb NOT NULL,
			alter_time timestamptz DEFAULT now(), master_id varchar(255) NOT NULL);
		CREATE INDEX IF NOT EXISTS idx_salt_returns_id ON salt_returns (id);
		CREATE INDEX IF NOT EXISTS idx_salt_returns_jid ON salt_returns (jid);
		CREATE INDEX IF NOT EXISTS idx_salt_returns_fun ON salt_returns (fun);
		CREATE INDEX IF NOT EXISTS idx_salt_events_tag ON salt_events (tag)`)
	return failure("create the tables", err)
}

// hasClass reports whether the server has answered with an error whose code starts with one of these.
func hasClass(err error, classes ...string) bool {
	e, answered := errors.AsType[*pgconn.PgError](err)
	for _, class := range classes {
		if answered && strings.HasPrefix(e.Code, class) {
			return true
		}
	}
	return false
}

// refusesData reports whether the server cannot hold a value, and so never will.
func refusesData(err error) bool { return hasClass(err, "22", "54") }

// failure takes all other errors for passing ones: an operator can mend even a wrong password or a missing table.
func failure(what string, err error) error {
	switch {
	case err == nil:
		return nil
	case hasClass(err, "42P01"):
		return fmt.Errorf("%s in PostgreSQL: %w (create the tables of Salt's returner pgjsonb)", what, err)
	case refusesData(err):
		err = retry.Mark(err, retry.Permanent)
	}
	return fmt.Errorf("%s in PostgreSQL: %w", what, err)
}

// label fits a text into a column of some characters. Salt loses the row of a longer one.
func label(text string, characters int) string {
	text = strings.ToValidUTF8(strings.ReplaceAll(text, "\x00", "\ufffd"), "\ufffd")
	for i := range text {
		if characters--; characters < 0 {
			return text[:i]
		}
	}
	return text
}
