package postgres

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/payload"
	"github.com/saltwire/saltwire/retry"
)

// The table jids has no other column than the load, so two more keys go into that. Salt's runners know the first.
const (
	minionsKey = "Minions"
	savedKey   = "__saved__" // seconds since 1970
)

// saveLoad keeps the first load that names a function, and returns the row unless it is new.
const saveLoad = `INSERT INTO jids (jid, load) VALUES ($1, $2::jsonb || jsonb_build_object('Minions', $3::text[], '__saved__', $4::bigint))
	ON CONFLICT (jid) DO UPDATE SET load = CASE WHEN jids.load ? 'fun' THEN jids.load ELSE excluded.load END || jsonb_build_object(
		'Minions', (SELECT coalesce(jsonb_agg(DISTINCT id), '[]') FROM jsonb_array_elements(coalesce(jids.load->'Minions', '[]') || (excluded.load->'Minions')) id),
		'__saved__', $4::bigint)
	RETURNING CASE WHEN xmax <> 0 THEN load - 'Minions' END`

func (s *Store) saveLoad(ctx context.Context, jid string, load []byte, minions []string) (stored []byte, err error) {
	minions = append([]string{}, minions...)
	for i, id := range minions { // a target may list any text
		minions[i] = label(id, 255)
	}
	slices.Sort(minions)
	err = s.pool.QueryRow(ctx, saveLoad, jid, load, slices.Compact(minions), time.Now().Unix()).Scan(&stored)
	return stored, failure("store job "+jid, err)
}

// Save implements store.Jobs.
func (s *Store) Save(ctx context.Context, j job.Job, minions []string) (job.Job, error) {
	if err := job.CheckID(j.JID); err != nil {
		return job.Job{}, err
	}
	first, err := job.ParseJob(new(payload.Builder).Copy(j.Raw, "jid", minionsKey, savedKey).Text("jid", j.JID).Build())
	var load []byte
	if err == nil {
		load, err = encode(first.Raw)
	}
	if err != nil {
		return job.Job{}, fmt.Errorf("load of job %s: %w", j.JID, err)
	}
	stored, err := s.saveLoad(ctx, j.JID, load, minions)
	if err != nil || stored == nil {
		return first, err
	}
	first, _, err = parseLoad(j.JID, stored)
	return first, err
}

// AddMinions implements store.Jobs.
func (s *Store) AddMinions(ctx context.Context, jid, _ string, minions []string) error {
	if err := job.CheckID(jid); err != nil {
		return err
	}
	_, err := s.saveLoad(ctx, jid, []byte("{}"), minions)
	return err
}

func notFound(jid string) error { return fmt.Errorf("job %s: %w", jid, job.ErrNotFound) }

// parseLoad returns the jid and the minions even of a row that has no job.
func parseLoad(jid string, text []byte) (j job.Job, minions []string, err error) {
	load, err := decode(text)
	if err == nil && load.Get("fun") == nil {
		return job.Job{JID: jid}, load.Get(minionsKey).Strings(), notFound(jid)
	} else if err == nil {
		j, err = job.ParseJob(new(payload.Builder).Copy(load, minionsKey, savedKey).Build())
	}
	if j.JID = jid; err != nil {
		err = retry.Mark(fmt.Errorf("job %s in PostgreSQL: %w", jid, err), retry.Permanent)
	}
	return j, load.Get(minionsKey).Strings(), err
}

// Job implements store.Jobs.
func (s *Store) Job(ctx context.Context, jid string) (job.Job, error) {
	if err := job.CheckID(jid); err != nil {
		return job.Job{}, err
	}
	var load []byte
	if err := s.pool.QueryRow(ctx, `SELECT load - 'Minions' FROM jids WHERE jid = $1`, jid).Scan(&load); errors.Is(err, pgx.ErrNoRows) {
		return job.Job{}, notFound(jid)
	} else if err != nil {
		return job.Job{}, failure("read job "+jid, err)
	}
	j, _, err := parseLoad(jid, load)
	return j, err
}

// List implements store.Jobs. It reads a page at a time, so that a slow caller holds no connection.
func (s *Store) List(ctx context.Context) iter.Seq2[job.Job, error] {
	const page = 1000
	type row struct {
		JID  string
		Load []byte
	}
	return func(yield func(job.Job, error) bool) {
		for after := ""; ; {
			found, _ := s.pool.Query(ctx, `SELECT jid, load - 'Minions' FROM jids WHERE jid > $1 ORDER BY jid LIMIT $2`, after, page)
			rows, err := pgx.CollectRows(found, pgx.RowToStructByPos[row])
			if err != nil {
				yield(job.Job{}, failure("list the jobs", err))
				return
			}
			for _, r := range rows {
				if j, _, err := parseLoad(r.JID, r.Load); !errors.Is(err, job.ErrNotFound) && !yield(j, err) {
					return
				}
				after = r.JID
			}
			if len(rows) < page {
				return
			}
		}
	}
}

// Expire implements store.Jobs. As Salt does, it removes old events too.
func (s *Store) Expire(ctx context.Context, before time.Time) error {
	const idle = `NOT EXISTS (SELECT FROM salt_returns later WHERE later.jid = t.jid AND later.alter_time >= $1)`
	// A load that Salt has written has only its jid to tell its age by.
	const saved = `CASE WHEN load ? '__saved__' THEN to_timestamp((load->>'__saved__')::bigint + 1) < $1
		WHEN jid ~ '^\d{20}' THEN left(jid, 14) < to_char($1 AT TIME ZONE 'UTC', 'YYYYMMDDHH24MISS')
		ELSE EXISTS (SELECT FROM salt_returns r WHERE r.jid = t.jid) END`
	for _, step := range [][2]string{
		{"jids", saved + " AND " + idle},
		{"salt_returns", `alter_time < $1 AND NOT EXISTS (SELECT FROM jids j WHERE j.jid = t.jid) AND ` + idle},
		{"salt_events", `alter_time < $1`},
	} {
		table := step[0]
		remove := "DELETE FROM " + table + " t WHERE " + step[1]
		if s.Archive {
			if _, err := s.pool.Exec(ctx, fmt.Sprintf("CREATE TABLE IF NOT EXISTS %s_archive (LIKE %[1]s)", table)); err != nil {
				return failure("archive "+table, err)
			}
			remove = "WITH gone AS (" + remove + " RETURNING *) INSERT INTO " + table + "_archive SELECT * FROM gone"
		}
		// A site without event_return need not have the last table.
		if _, err := s.pool.Exec(ctx, remove, before); err != nil && (table != "salt_events" || !hasClass(err, "42P01")) {
			return failure("expire "+table, err)
		}
	}
	return nil
}
