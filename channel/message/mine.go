package message

import "github.com/saltwire/saltwire/payload"

// MineSend stores entries in the minion's mine. The reply says whether it did.
type MineSend struct {
	// Data maps names to values. A value may be a [GuardedValue].
	Data payload.Raw `json:"data"`
	// Clear removes the entries that Data lacks.
	Clear bool `json:"clear"`
}

// Command is _mine.
func (MineSend) Command() string { return "_mine" }
func (MineSend) reply(bool)      {}

// GuardedValue is an entry of the mine that only some minions may read.
type GuardedValue struct {
	Value payload.Raw `json:"__data__"`
	// Version is 1. Any entry that lacks it is a plain value.
	Version payload.Raw `json:"__saltmine_acl__"`
	// Readers is the expression of a target, and ReadersType its type. Without Readers all may read.
	Readers     payload.Raw `json:"allow_tgt,omitempty"`
	ReadersType payload.Raw `json:"allow_tgt_type,omitempty"`
}

// MineGet reads the mines of the minions that a target selects. The reply maps their ids to
// their values. If several names are asked for, or a list, it maps each name to such a map.
type MineGet struct {
	Target
	// Names is a list, or a text with commas between them.
	Names payload.Raw `json:"fun"`
}

// Command is _mine_get.
func (MineGet) Command() string   { return "_mine_get" }
func (MineGet) reply(payload.Raw) {}

// MineDelete removes one entry from the minion's mine. The reply is true.
type MineDelete struct {
	Name string `json:"fun"`
}

// Command is _mine_delete.
func (MineDelete) Command() string { return "_mine_delete" }
func (MineDelete) reply(bool)      {}

// MineFlush removes the minion's mine. The reply says whether it had one.
type MineFlush struct{}

// Command is _mine_flush.
func (MineFlush) Command() string { return "_mine_flush" }
func (MineFlush) reply(bool)      {}
