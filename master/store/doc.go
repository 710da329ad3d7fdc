// Package store keeps what a master remembers: jobs with their returns, and
// each minion's grains, pillar and mine.
//
// [Jobs] and [Minions] each come in memory and on disk. The disk stores use
// Salt's own layout, so salt-run reads them and either master can take the
// other's place. Opening one writes nothing, so a client may use it to read.
//
// Files are written whole or not at all, and only their owner can read them.
// Like Salt's, they are not synced: they outlive a killed master, but a power
// cut can lose the last few seconds.
//
// Values that a store returns may share its memory; do not change them. A store must copy the
// values that it keeps. Package storetest checks a store of your own.
package store
