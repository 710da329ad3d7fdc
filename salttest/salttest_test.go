package salttest_test

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/saltwire/saltwire/client"
	"github.com/saltwire/saltwire/internal/lab/bubble"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/job/target"
	"github.com/saltwire/saltwire/minion"
	"github.com/saltwire/saltwire/salttest"
	"github.com/saltwire/saltwire/transport"
	"github.com/saltwire/saltwire/transport/tcp"
	"github.com/saltwire/saltwire/transport/ws"
	"github.com/saltwire/saltwire/transport/zeromq"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// expect runs a function everywhere, and compares what became of each minion.
func expect(t *testing.T, f *salttest.Fleet, fun, want string) {
	t.Helper()
	run, err := f.Client.Start(t.Context(), job.Request{Target: target.Glob("*"), Fun: fun})
	if err != nil {
		t.Fatal(err)
	}
	got := map[string]any{}
	for r, err := range client.Results[any](t.Context(), run) {
		switch got[r.Minion] = r.Value; {
		case err != nil:
			t.Fatal(err)
		case errors.Is(r.Err, client.ErrSilent):
			got[r.Minion] = "silent"
		case r.Err != nil:
			got[r.Minion] = fmt.Sprint(r.Return.Retcode, r.Return.Value)
		}
	}
	if fmt.Sprint(got) != want {
		t.Errorf("%s: %v, want %s", fun, got, want)
	}
}

func TestFleetAnswersOnEveryTransportAndThroughRotation(t *testing.T) {
	for _, protocol := range []transport.Protocol{zeromq.Protocol(), tcp.Protocol(), ws.Protocol()} {
		for _, loopback := range []bool{false, true} {
			f := salttest.Config{Protocol: protocol, Loopback: loopback}.New(t, "a", "b")
			expect(t, f, "test.ping", "map[a:true b:true]")
			f.Rotate()
			expect(t, f, "test.ping", "map[a:true b:true]")
			if got := f.Minion("a").Stats().SignIns; got != 2 {
				t.Errorf("%s: %d sign-ins, want 2", protocol.Name(), got)
			}
		}
	}
}

func TestRepliesComeInTurn(t *testing.T) {
	f := salttest.New(t, "a")
	a := f.Minion("a")
	a.Reply("test.ping", 1, errors.New("no"), minion.Result{Value: 2, Retcode: 3}, 4)
	for _, want := range []string{"1", `1 "ERROR: no"`, "3 2", "4", "4"} {
		expect(t, f, "test.ping", "map[a:"+want+"]")
	}
	a.Reply("test.ping")
	expect(t, f, "test.ping", "map[a:true]")
	if got := len(a.Calls("test.ping")); got != 6 {
		t.Errorf("%d calls, want 6", got)
	}
}

func TestSlowFrozenStoppedAndAbsentMinions(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		f := salttest.New(t, "slow", "frozen", "stopped")
		f.MinionConfig("absent")
		f.Minion("slow").Delay(time.Minute)
		f.Minion("frozen").Freeze()
		f.Minion("stopped").Stop()
		start := time.Now()
		expect(t, f, "test.ping", "map[absent:silent frozen:silent slow:true stopped:silent]")
		if took := time.Since(start); took < time.Minute {
			t.Errorf("the delay was %v", took)
		}
		f.Minion("frozen").Thaw()
		expect(t, f, "test.ping", "map[absent:silent frozen:true slow:true stopped:silent]")
	})
}

func BenchmarkNew(b *testing.B) {
	b.ReportAllocs()
	for b.Loop() {
		var t exampleT
		salttest.New(&t, "a", "b", "c")
		t.end()
	}
}
