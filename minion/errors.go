package minion

import (
	"github.com/saltwire/saltwire/internal/uplink"
	"github.com/saltwire/saltwire/minion/internal/files"
	"github.com/saltwire/saltwire/minion/internal/function"
	"github.com/saltwire/saltwire/minion/internal/masters"
	"github.com/saltwire/saltwire/minion/internal/outbox"
	"github.com/saltwire/saltwire/minion/internal/pillar"
)

var (
	// ErrClosed reports a minion whose [Minion.Run] has ended. It is also the cause
	// with which that cancels the running functions.
	ErrClosed = masters.ErrClosed
	// ErrKilled is the cause with which saltutil.kill_job and term_job cancel a function's context.
	ErrKilled = function.ErrKilled
	// ErrUnknownFunction is what a [Handler] returns for a function that it lacks.
	ErrUnknownFunction = function.ErrUnknown
	// ErrPillar reports a pillar that a master sent with errors. The minion keeps the last whole one.
	ErrPillar = pillar.ErrIncomplete
	// ErrHashMismatch reports a file whose content is not what the master's hash promised,
	// as when it changes during the download.
	ErrHashMismatch = files.ErrHashMismatch
)

// Why no master has a return, as [Hooks.OnReturn] is told. The master gets a failed
// return with the same words instead, if there is room to hold that.
var (
	// ErrRefused means that the return is too large for the master or the transport, or that the master cannot read it.
	ErrRefused = uplink.ErrRefused
	// ErrOverflow means that [Jobs.HeldBytes] of returns were waiting for the master already.
	// [Minion.Post] gives it for a full queue of events.
	ErrOverflow = outbox.ErrOverflow
)
