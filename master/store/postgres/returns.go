package postgres

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/payload"
)

// One commit has the returns that queued up while the last was under way, up to these bounds.
const (
	batchRows  = 1024
	batchBytes = 8 << 20
)

// takeTurn orders all of our writers, as Salt's table has no key that could tell a repeat. So a return also
// waits for its earlier copy whose commit is in doubt. The keepalives end the turn of a writer that has vanished.
const takeTurn = `SELECT pg_advisory_xact_lock(x'73616c7477697265'::bigint),
	set_config('tcp_keepalives_idle', '15', true), set_config('tcp_keepalives_interval', '5', true), set_config('tcp_keepalives_count', '3', true)`

const insertReturns = `INSERT INTO salt_returns (fun, jid, return, id, success, full_ret, alter_time)
	SELECT fun, jid, load->'return', id, success, load, $6 FROM unnest($1::text[], $2::text[], $3::text[], $4::text[], $5::jsonb[]) n (jid, id, fun, success, load)
	WHERE (jid, id) NOT IN (SELECT jid, id FROM salt_returns WHERE jid = ANY ($7::text[]) AND id = ANY ($2::text[]))
	RETURNING jid, id`

type returnKey struct{ jid, minion string }

// pending is a return on its way into the table.
type pending struct {
	returnKey
	fun, success string
	load         []byte
	caller       context.Context
	fresh        bool
	done         chan error
}

// SaveReturn implements store.Jobs. It returns after the commit.
func (s *Store) SaveReturn(ctx context.Context, r job.Return) (fresh bool, err error) {
	if err := errors.Join(job.CheckID(r.JID), job.CheckMinionID(r.Minion)); err != nil {
		return false, err
	}
	if len(r.Value) == 0 {
		r.Value = payload.Nil()
	}
	load := r.Load()
	if load.Get("fun") == nil && r.Value.Get("fun") != nil { // a runner's result
		load = new(payload.Builder).Copy(load, "user").Raw("fun", r.Value.Get("fun")).Optional("user", r.Value.Get("user")).Build()
	}
	p := pending{
		returnKey: returnKey{r.JID, r.Minion}, caller: ctx, fun: label(strings.Join(load.Get("fun").Strings(), ","), 50),
		success: strconv.FormatBool(succeeded(r, load.Get("success"))),
	}
	if p.load, err = encode(load); err != nil {
		return false, err
	}
	if fresh, err = s.submit(p); refusesData(err) {
		p.load, p.fun = encodeOpaque(load), strings.Trim(label(strconv.QuoteToASCII(p.fun), 51), `"`)
		fresh, err = s.submit(p)
	}
	return fresh, failure("store a return of "+r.Minion, err)
}

// succeeded is the load's own word, as in Salt: it says that the function ran, whatever its return code.
func succeeded(r job.Return, success payload.Raw) bool {
	if kind := success.Kind(); kind == payload.KindMap || kind == payload.KindList {
		return r.Success
	}
	return success.Truthy()
}

var errClosed = errors.New("the store is closed")

func (s *Store) submit(p pending) (fresh bool, err error) {
	p.done = make(chan error, 1)
	for queue := s.returns; ; queue = nil {
		select {
		case queue <- &p:
		case err := <-p.done:
			return p.fresh, err
		case <-p.caller.Done():
			return false, p.caller.Err()
		case <-s.life.Done():
			return false, errClosed
		}
	}
}

func (s *Store) writeReturns() {
	for {
		select {
		case <-s.life.Done():
			return
		case first := <-s.returns:
			batch := []*pending{first}
			for size := len(first.load); len(s.returns) > 0 && len(batch) < batchRows && size < batchBytes; {
				p := <-s.returns
				batch, size = append(batch, p), size+len(p.load)
			}
			s.write(batch)
		}
	}
}

// write answers each return. One that the table or a site's own trigger refuses costs no other.
func (s *Store) write(batch []*pending) {
	if batch = slices.DeleteFunc(batch, func(p *pending) bool { return p.caller.Err() != nil }); len(batch) == 0 {
		return
	}
	ctx, cancel := context.WithCancel(s.life)
	watched := make(chan struct{})
	go func() { // a connection that hangs is given up with the last caller
		defer close(watched)
		defer cancel()
		for _, p := range batch {
			select {
			case <-p.caller.Done():
			case <-ctx.Done():
			}
		}
	}()
	err := s.insert(ctx, batch)
	cancel()
	if <-watched; len(batch) > 1 && (refusesData(err) || hasClass(err, "23", "P0")) {
		s.write(batch[:len(batch)/2])
		s.write(batch[len(batch)/2:])
		return
	}
	for _, p := range batch {
		p.fresh = p.fresh && err == nil
		p.done <- err
	}
}

func (s *Store) insert(ctx context.Context, batch []*pending) error {
	var jids, ids, funs, successes []string
	var loads [][]byte
	first, distinct := map[returnKey]*pending{}, map[string]bool{}
	for _, p := range batch {
		if p.fresh = false; first[p.returnKey] == nil {
			first[p.returnKey], distinct[p.jid] = p, true
			jids, ids, funs, successes, loads = append(jids, p.jid), append(ids, p.minion), append(funs, p.fun), append(successes, p.success), append(loads, p.load)
		}
	}
	var statements pgx.Batch
	statements.Queue("BEGIN ISOLATION LEVEL READ COMMITTED") // so that the insert sees what was committed during the wait
	statements.Queue(takeTurn)
	statements.Queue(insertReturns, jids, ids, funs, successes, loads, time.Now(), slices.Collect(maps.Keys(distinct))).Query(func(rows pgx.Rows) error {
		var key returnKey
		_, err := pgx.ForEachRow(rows, []any{&key.jid, &key.minion}, func() error {
			if p := first[key]; p != nil {
				p.fresh = true
			}
			return nil
		})
		return err
	})
	statements.Queue("COMMIT")
	return s.pool.SendBatch(ctx, &statements).Close()
}
