// Package config gives a module the options in Salt's configuration files.
//
// A role's LoadConfig passes a [Section] to each module. The module reads its options, and
// claims those of Salt's that it honours. LoadConfig refuses an option that would change
// results or security only if neither the role nor a module has claimed it.
//
// A getter returns its default for an option that is absent or null. For a bad value it also
// records an error that names the option and its file, and LoadConfig returns them all together.
package config
