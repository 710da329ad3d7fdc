// Package postgres keeps a master's jobs, returns and events in PostgreSQL, in the tables of Salt's
// returner pgjsonb. So Salt's commands, and dashboards that were made for those tables, read them.
//
// [Module] honours master_job_cache and event_return where they name pgjsonb. A program without
// Salt's files uses [Config.Module], or [Open] for the job store alone.
//
// Returns that come together share one commit, and each is acknowledged after that. While the
// database is away minions get no reply, and so send their returns again. A repeat adds no row.
// The tables need no constraint or index beyond Salt's.
//
// The type jsonb sorts the keys of maps, and cannot hold all that a minion may return. Such a value is
// stored as the nearest JSON, and the key __saltwire__ beside it has what this package needs to give it back exactly.
package postgres
