// Package gitfs serves a master's files and pillar from git repositories, as Salt's gitfs and git_pillar do.
//
// [Module] honours gitfs_remotes and the entries "git" of ext_pillar. A program without Salt's files uses
// [Config.Module]. Either way the master gets the runners fileserver.update and git_pillar.update.
//
// A remote is a folder, or is reached by HTTP(S), SSH or git's own protocol. No program git is needed. An SSH
// server must be in a known_hosts file. Each remote is fetched when the master starts to run, and then once a minute.
//
// What has been fetched is kept under the master's CacheDir, so a remote that is down leaves its last
// good tree, also after a restart. One that has never been fetched is an error for the requests
// that it could answer: a minion is not told that a file is missing, nor given a part of its pillar.
package gitfs
