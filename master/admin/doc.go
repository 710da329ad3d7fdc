// Package admin is a master's module with the small functions that dashboards and scripts call, in Go:
//
//   - The runners manage.versions, cache.grains, cache.pillar, cache.mine, match.compound_matches, doc.runner and doc.wheel.
//   - The runners fileserver.envs, file_list, dir_list, empty_dir_list and symlink_list.
//   - The wheel functions minions.connected and config.values.
//
// It also honours Salt's options ping_on_rotate and master_stats.
package admin
