package message

import (
	"fmt"

	"github.com/saltwire/saltwire/payload"
)

// PeerCall is a function that a minion asks its master for.
type PeerCall struct {
	Fun string `json:"fun"`
	// Words is a list. The master reads its texts as the words of a command line.
	Words payload.Raw `json:"arg"`
	// Verbatim names the keywords whose values stay text.
	Verbatim Names `json:"no_parse"`
	// Timeout is how many seconds the minion is going to wait.
	Timeout payload.Raw `json:"tmo,omitempty"`
}

// PeerPublish asks the master to publish a job, as its option peer allows. The reply is a [PeerReceipt].
type PeerPublish struct {
	PeerCall
	Target
	Returner string `json:"ret"`
}

// Command is minion_pub.
func (PeerPublish) Command() string   { return "minion_pub" }
func (PeerPublish) reply(PeerReceipt) {}

// PeerReceipt is the answer to a [PeerPublish]. It has no JID if no minion matches.
type PeerReceipt struct {
	JID     string
	Minions []string
	// Refused says that no rule allows the job.
	Refused bool
}

// MarshalPayload writes an empty map for a refusal, and the jid 0 for no match.
func (r PeerReceipt) MarshalPayload() (payload.Raw, error) {
	var load payload.Builder
	switch {
	case r.Refused:
	case r.JID == "":
		load.Int("jid", 0).Raw("minions", payload.List())
	default:
		load.Text("jid", r.JID).Raw("minions", payload.Texts(r.Minions))
	}
	return load.Build(), nil
}

// UnmarshalPayload reverses MarshalPayload.
func (r *PeerReceipt) UnmarshalPayload(value payload.Raw) error {
	if value.Kind() != payload.KindMap {
		return fmt.Errorf("%.80s is not a receipt", value)
	}
	*r = PeerReceipt{Minions: value.Get("minions").Strings(), Refused: value.Len() == 0}
	r.JID, _ = value.Get("jid").Text()
	return nil
}

// PeerReturns asks for the returns so far of a job that this minion has published. The reply maps ids to their [PeerReturn].
type PeerReturns struct {
	JID string `json:"jid"`
}

// Command is pub_ret.
func (PeerReturns) Command() string             { return "pub_ret" }
func (PeerReturns) reply(map[string]PeerReturn) {}

// PeerReturn is one minion's result.
type PeerReturn struct {
	Value   payload.Raw `json:"ret"`
	Retcode payload.Raw `json:"retcode,omitempty"`
}

// PeerRunner asks the master to run a runner, as its option peer_run allows. The reply is the result, or an empty map for a refusal.
type PeerRunner struct{ PeerCall }

// Command is minion_runner.
func (PeerRunner) Command() string   { return "minion_runner" }
func (PeerRunner) reply(payload.Raw) {}
