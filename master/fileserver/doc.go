// Package fileserver has what a master serves to minions under salt://.
//
// [FS] serves an [fs.FS], such as embedded states, as the environment base.
// [NewTree] takes several environments, each with several roots, as Salt's
// file_roots does. Implement [Source] to serve files from elsewhere, and join two with [Layer].
//
// Any signed-in minion may read any file of any environment, and nothing else:
// only regular files are served, and unlike in Salt a link is followed only if
// it leads into a root or into [Config].LinkTargets.
//
// Hashes and lists are kept until the files change. In a tree of more than 256
// folders, a list may lag by a second.
package fileserver
