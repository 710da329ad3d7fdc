// Package schedule runs a minion's functions at set times, as Salt's scheduler does.
//
//	cfg, err := minion.LoadConfig("/etc/salt", logger, schedule.Module())
//
// The jobs come from the option schedule, from the entry of that name in the pillar, from the
// functions schedule.add and its kin, and from the program's own [Job] values. Other modules
// manage them through those functions, with minion.Minion.Invoke.
//
// Intervals go by the time that has passed, whatever the clock shows. A job with cron, when or once runs
// once for each time that it names: a time that the clock jumps over is made up for, and one that it shows twice counts once.
package schedule
