//go:build salt

package interop

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/saltwire/saltwire/internal/lab/relay"
	"github.com/saltwire/saltwire/internal/lab/saltlab"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/job/target"
)

// A victim is a minion whose requests go through a relay. Its jobs leave marks in its folder.
type victim struct {
	*saltlab.Node
	id     string
	link   *relay.Relay
	killAt time.Time
	// killed has the time of the kill that followed each job, by the job's name.
	killed map[string]time.Time
}

// checkKills kills minions at random moments while their master is gone or mute, and then looks at what has arrived.
func (w twins) checkKills(t *testing.T, seen *eventDiary, program string) {
	count, rounds := 4, 2
	if soak() {
		count, rounds = 8, 20
	}
	d, victims := newDice(1), make([]*victim, count)
	upTo := func(most time.Duration) time.Duration { return time.Duration(d.Int64N(int64(most))) }
	for i := range victims {
		link, err := relay.Listen(fmt.Sprint("127.0.0.1:", w.lab.RetPort))
		defer must(t, link, err).Close()
		v := &victim{id: fmt.Sprint("victim", i), link: link, killed: map[string]time.Time{}}
		v.Node = w.lab.NewMinionFor(t, saltlab.Latest, v.id, saltlab.Options{"master_port": link.Port(), "mine_enabled": false})
		v.Program, victims[i] = program, v
	}
	revive := func() {
		for _, v := range victims {
			v.link.Cut()
			v.link.Heal()
			v.Launch()
		}
		for _, v := range victims {
			v.AwaitLog("msg=connected")
			w.value(t, v.id, "test.ping")
		}
	}
	for round := range rounds {
		revive()
		var names []string
		for _, v := range victims {
			if d.IntN(2) == 0 {
				v.link.Discard(relay.Both)
			} else { // jobs still come, as the other connection stays
				v.link.Stall(relay.Up)
			}
		}
		for i := range 10 {
			name := fmt.Sprint("job-", round, "-", i, ".")
			command := fmt.Sprintf("echo x >>%[1]sbegun; sleep %.2[2]f; touch %[1]sdone; echo result of %[1]s", name, upTo(upTo(4*time.Second)+1).Seconds())
			for _, v := range victims {
				_, err := w.Client.Publish(t.Context(), job.Request{Target: target.List(v.id), Fun: "cmd.run", Args: []any{command, v.Dir}})
				must(t, 0, err)
			}
			names = append(names, name)
		}
		for _, v := range victims {
			if v.killAt = time.Now().Add(upTo(4 * time.Second)); d.IntN(2) == 0 {
				v.link.Refuse()
				v.link.Cut()
			}
		}
		for left := count; left > 0; time.Sleep(time.Millisecond) {
			for _, v := range victims {
				if now := time.Now(); !v.killAt.IsZero() && now.After(v.killAt) {
					for _, name := range names {
						v.killed[name] = now
					}
					v.Kill()
					v.killAt, left = time.Time{}, left-1
				}
			}
		}
		for _, v := range victims { // a start that is cut short loses nothing either
			v.link.Refuse()
			v.link.Cut()
			v.Launch()
			time.Sleep(upTo(200 * time.Millisecond))
			v.Kill()
		}
	}
	revive()
	w.checkArrivals(t, seen, victims)
}

func (w twins) checkArrivals(t *testing.T, seen *eventDiary, victims []*victim) {
	jobs, returned, reported := 0, 0, 0
	for _, v := range victims {
		outbox := filepath.Join(v.CacheDir, "saltwire", "outbox", v.id)
		saltlab.Await(t, "an empty outbox", func() bool { files, _ := os.ReadDir(outbox); return len(files) == 0 })
		w.value(t, v.id, "test.echo", "the end")
		saltlab.Await(t, "the last return", func() bool { return len(seen.data(v.id, "the end")) > 0 })
		for name, killed := range v.killed {
			early := func(mark string) bool {
				info, err := os.Stat(filepath.Join(v.Dir, name+mark))
				return err == nil && killed.Sub(info.ModTime()) > 2*time.Second
			}
			returns := seen.data(v.id, name+"begun")
			runs, _ := os.ReadFile(filepath.Join(v.Dir, name+"begun"))
			all := strings.Join(returns, "\n")
			whole, cutShort := strings.Contains(all, `"return":"result of `+name), strings.Contains(all, "does not run it again")
			if len(runs) > len("x\n") || whole && cutShort || early("done") && !whole || early("begun") && !whole && !cutShort {
				t.Errorf("%s of %s ran %d times, and its returns are %s", name, v.id, len(runs)/2, returns)
			}
			if jobs++; early("done") {
				returned++
			} else if cutShort {
				reported++
			}
		}
	}
	if t.Logf("of %d jobs, %d ended over two seconds before a kill, and %d were reported as cut short", jobs, returned, reported); returned == 0 || reported == 0 {
		t.Error("the kills have missed one of these cases")
	}
}
