//go:build linux

package main

import (
	"encoding/hex"
	"fmt"
	"strconv"
	"strings"

	"github.com/saltwire/saltwire/event"
	"github.com/saltwire/saltwire/internal/lab/saltlab"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/payload"
)

// unpackScript times Salt's reader on the event that it is given, and checks the size of the result.
const unpackScript = `import sys, time, salt.utils.event
raw, done, start = bytes.fromhex(sys.stdin.read()), 0, time.process_time()
while time.process_time() - start < 1:
    for _ in range(100):
        tag, data = salt.utils.event.SaltEvent.unpack(raw)
    done += 100
assert len(data["return"]) == int(sys.argv[1])
print((time.process_time() - start) / done)`

// measureDecoding reads a return's event: Salt into dictionaries, and we into the caller's types.
func measureDecoding(l *lab) {
	type host struct {
		ID, OS, Role string
		Rack         int
	}
	decode(l, "grains into a struct of four", 0, grains(7), func(h host, _ int) bool { return h.Rack == 7 })
	decode(l, "grains into a map", 2, grains(7), func(m map[string]any, n int) bool { return len(m) == n })
	decode(l, "a 100 KiB highstate", 4, blob(100<<10), func(r job.StateRun, n int) bool { return len(r.States) == n })
}

func decode[T any](l *lab, what string, goal float64, value payload.Raw, right func(decoded T, entries int) bool) {
	const tag = "salt/job/20270101000000000000/ret/web1"
	data := new(payload.Builder).Text("cmd", "_return").Text("id", "web1").Text("jid", "20270101000000000000").Text("fun", "f").
		Raw("fun_args", payload.List()).Raw("return", value).Int("retcode", 0).Bool("success", true).Build()
	w := work{"Decode an event: " + what, micro, goal}
	if l.subject != ours {
		out := saltlab.Python(l.t, l.subject, unpackScript, hex.EncodeToString(fmt.Appendf(nil, "%s\n\n%s", tag, []byte(data))), strconv.Itoa(value.Len()))
		seconds, err := strconv.ParseFloat(strings.TrimSpace(out), 64)
		l.check(err)
		l.report(w, seconds*1e6)
		return
	}
	l.report(w, 1000*ms(l.ownCost(func() error {
		checked, err := payload.Parse(data)
		if err != nil {
			return err
		}
		typed, err := event.Parse(event.Event{Tag: tag, Data: checked})
		if err != nil {
			return err
		}
		var decoded T
		if err := typed.(event.JobReturn).Return.Value.Decode(&decoded); err != nil || !right(decoded, value.Len()) {
			return fmt.Errorf("%s is wrong: %w", what, err)
		}
		return nil
	})))
}
