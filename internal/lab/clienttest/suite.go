package clienttest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/saltwire/saltwire/client"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/job/target"
	"github.com/saltwire/saltwire/payload"
)

// Subject is a back end whose master has the minions of [Live] and the users of [ExternalAuth].
type Subject struct {
	*client.Client
	Backend client.Backend
	Fleet   *Fleet
	// Patience is the client's Timeout and GatherTimeout together.
	Patience time.Duration
	// Jobs is how many jobs to run at once.
	Jobs int
	// Untrimmed, if set, replaces a size just under the limit of the bus.
	Untrimmed int
	// TrimmedForGood says that the back end cannot get a value that the bus has trimmed.
	TrimmedForGood bool
}

// Case is one test.
type Case struct {
	Name string
	Run  func(*testing.T, Subject)
}

// Cases returns the tests that may run side by side. [Keys] is one more.
func Cases() []Case {
	return []Case{
		{"typed results", typedResults}, {"each minion has its own outcome", outcomes}, {"a long job is waited for", longJob},
		{"a deadline ends the wait", deadline}, {"refusals", refusals}, {"several functions", severalFunctions},
		{"a large result", largeResult}, {"attach", attach}, {"batch", batch}, {"subset", subset},
		{"tokens", tokens}, {"runners", runners}, {"many jobs at once", manyJobs}, {"a long job is killed", kill},
	}
}

// Outcomes reads a run into a word or a value for each minion, and the run's error.
func Outcomes(ctx context.Context, run *client.Run) (string, error) {
	var all []string
	var last error
	for r, err := range client.Results[payload.Raw](ctx, run) {
		if last = err; err != nil {
			break
		}
		word := r.Value.String()
		for _, kind := range []struct {
			word string
			err  error
		}{{"failed", client.ErrFailed}, {"silent", client.ErrSilent}, {"keyless", client.ErrNoKey}, {"trimmed", client.ErrTrimmed}, {"skipped", client.ErrSkipped}, {"killed", client.ErrKilled}} {
			if errors.Is(r.Err, kind.err) {
				word = kind.word
			}
		}
		all = append(all, r.Minion+"="+word)
	}
	slices.Sort(all)
	return strings.Join(all, " "), last
}

// Expect returns a check of what a call that starts a run has returned.
func Expect(t *testing.T, want string) func(*client.Run, error) {
	return func(run *client.Run, err error) {
		t.Helper()
		Check(t, err)
		if got, err := Outcomes(t.Context(), run); got != want || err != nil {
			t.Errorf("got %.300s, %v; want %s", got, err, want)
		}
	}
}

// Request asks for a function on a list of ids, separated by commas, or on a glob.
func Request(tgt, fun string, args ...any) job.Request {
	if strings.Contains(tgt, ",") {
		return job.Request{Target: target.List(strings.Split(tgt, ",")...), Fun: fun, Args: args}
	}
	return job.Request{Target: target.Glob(tgt), Fun: fun, Args: args}
}

// Is fails the test unless err wraps want.
func Is(t *testing.T, what string, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Errorf("%s: got %v, want %v", what, err, want)
	}
}

func typedResults(t *testing.T, s Subject) {
	type echo struct {
		Args   []int
		Kwargs struct{ Ratio float64 }
	}
	r := Request("web*", "test.arg_clean", 1, 2)
	r.Kwargs = map[string]any{"ratio": 0.5}
	values, err := client.Collect[echo](t.Context(), Must(s.Start(t.Context(), r)))
	if got := fmt.Sprint(values["web3"]); err != nil || got != "{[1 2] {0.5}}" || !slices.Equal(slices.Sorted(maps.Keys(values)), Live()) {
		t.Errorf("got %v, %v", values, err)
	}
	_, err = client.Collect[int](t.Context(), Must(s.Start(t.Context(), Request("web1", "test.echo", "text"))))
	if _, ok := errors.AsType[*payload.TypeError](err); !ok {
		t.Errorf("a text read as a number: %v", err)
	}
}

func outcomes(t *testing.T, s Subject) {
	Expect(t, "web1=false")(s.Start(t.Context(), Request("web1", "test.false")))
	Expect(t, "web1=failed")(s.Start(t.Context(), Request("web1", "no.such")))
	Expect(t, "web1=failed")(s.Start(t.Context(), Request("web1", "test.retcode", 3)))
	Expect(t, "absent=silent nobody=keyless web1=true web2=failed")(s.Start(t.Context(), Request("web1,web2,absent,nobody", "check.fail_on", "web2")))
}

func longJob(t *testing.T, s Subject) {
	Expect(t, `web1="web1"`)(s.Start(t.Context(), Request("web1", "check.work", t.Name(), (s.Patience+time.Second).Seconds())))
	if calls := s.Fleet.Work(t.Name()).Calls; calls != 1 {
		t.Errorf("it ran %d times", calls)
	}
}

func deadline(t *testing.T, s Subject) {
	run := Must(s.Start(t.Context(), Request("web1", "test.sleep", 600)))
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	got, err := Outcomes(ctx, run)
	if Is(t, "the run", err, context.DeadlineExceeded); got != "web1=silent" {
		t.Errorf("got %s", got)
	}
}

func refusals(t *testing.T, s Subject) {
	bob, stranger := User("bob"), User("alice")
	stranger.Password = "wrong"
	for name, c := range map[string]struct {
		job.Request
		want error
	}{
		"no match":       {Request("nobody*", "test.ping"), job.ErrNoMatch},
		"misspelt type":  {job.Request{Target: target.Target{Type: "grian", Expr: "os:*"}, Fun: "test.ping"}, job.ErrInvalid},
		"no function":    {Request("*", ""), job.ErrInvalid},
		"ACL":            {job.Request{Target: target.Glob("web1"), Fun: "check.work", Args: []any{t.Name()}, Auth: &bob}, job.ErrDenied},
		"wrong password": {job.Request{Target: target.Glob("web1"), Fun: "test.ping", Auth: &stranger}, job.ErrUnauthenticated},
	} {
		_, err := s.Start(t.Context(), c.Request)
		Is(t, name, err, c.want)
	}
	_, err := s.StartBatch(t.Context(), Request("nobody*", "test.ping"), client.Batch{Size: 1})
	Is(t, "a batch without a match", err, job.ErrNoMatch)
	Expect(t, "web1=true")(s.Start(t.Context(), job.Request{Target: target.Glob("web1"), Fun: "test.ping", Auth: &bob}))
	if s.Fleet.Work(t.Name()).Calls > 0 {
		t.Error("a refused job ran")
	}
}

func severalFunctions(t *testing.T, s Subject) {
	calls := []job.Call{{Fun: "test.ping"}, Must(job.NewCall("test.echo", []any{"hi"}, nil))}
	Expect(t, `web1={"test.ping":true,"test.echo":"hi"}`)(s.Start(t.Context(), job.Request{Target: target.Glob("web1"), Calls: calls}))
}

func largeResult(t *testing.T, s Subject) {
	for _, size := range []int{cmp.Or(s.Untrimmed, 1<<20-1000), 1<<20 + 1000} {
		values, err := client.Collect[string](t.Context(), Must(s.Start(t.Context(), Request("web2", "check.big", size))))
		if s.TrimmedForGood && size > 1<<20 {
			Is(t, "over the limit", err, client.ErrTrimmed)
		} else if err != nil || len(values["web2"]) != size {
			t.Errorf("of %d bytes came %d, %v", size, len(values["web2"]), err)
		}
	}
}

func attach(t *testing.T, s Subject) {
	receipt := Must(s.Publish(t.Context(), Request("web[12]", "check.work", t.Name(), 1)))
	for range 2 { // while it runs, and afterwards
		Expect(t, `web1="web1" web2="web2"`)(s.Attach(t.Context(), receipt.JID))
	}
	_, err := s.Attach(t.Context(), "19990101000000000000")
	Is(t, "an unknown jid", err, job.ErrNotFound)
}

func batch(t *testing.T, s Subject) {
	Expect(t, `web1="web1" web2="web2" web3="web3" web4="web4"`)(s.StartBatch(t.Context(), Request("web*", "check.work", t.Name(), 0.5), client.Batch{Percent: 50}))
	if w := s.Fleet.Work(t.Name()); w.Calls != 4 || w.Most > 2 {
		t.Errorf("got %+v", w)
	}
	Expect(t, "absent=skipped web1=true web2=failed web3=skipped")(
		s.StartBatch(t.Context(), Request("web1,web2,web3,absent", "check.fail_on", "web2"), client.Batch{Size: 1, FailFast: true}))
}

func subset(t *testing.T, s Subject) {
	values, err := client.Collect[string](t.Context(), Must(s.StartSubset(t.Context(), Request("web*", "check.work", t.Name()), 2)))
	if calls := s.Fleet.Work(t.Name()).Calls; err != nil || len(values) != 2 || calls != 2 {
		t.Errorf("got %v, %v after %d calls", values, err, calls)
	}
	_, err = s.StartSubset(t.Context(), Request("web*", "no.such"), 2)
	Is(t, "a function that none has", err, job.ErrNoMatch)
}

func tokens(t *testing.T, s Subject) {
	token := Must(s.Backend.Login(t.Context(), User("bob")))
	if token.User != "bob" || token.Permissions.String() != `["test.ping"]` || !token.Expire.After(token.Start) {
		t.Errorf("got %v with %s", token, token.Permissions)
	}
	r := Request("web1", "test.ping")
	r.Auth = &job.Credentials{Token: token.Value}
	Expect(t, "web1=true")(s.Start(t.Context(), r))
	_, err := s.Runner(t.Context(), job.Command{Fun: "jobs.list_jobs", Auth: r.Auth})
	Is(t, "a runner beyond the ACL", err, job.ErrDenied)
	_, err = s.Wheel(t.Context(), job.Command{Fun: "key.list_all", Auth: r.Auth})
	Is(t, "a wheel function beyond the ACL", err, job.ErrDenied)
	Check(t, s.Backend.Logout(t.Context(), token.Value))
	_, err = s.Start(t.Context(), r)
	Is(t, "after the logout", err, job.ErrUnauthenticated)
}

func runners(t *testing.T, s Subject) {
	run := Must(s.Start(t.Context(), Request("web1", "test.echo", "kept")))
	Expect(t, `web1="kept"`)(run, nil)
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	if r, err := s.Runner(ctx, job.Command{Fun: "jobs.lookup_jid", Args: []any{run.JID}}); err != nil || r.Value.String() != `{"web1":"kept"}` {
		t.Errorf("got %s, %v", r.Value, err)
	}
	_, runnerErr := s.Runner(ctx, job.Command{Fun: "jobs.lookup_jid"})
	_, wheelErr := s.Wheel(ctx, job.Command{Fun: "key.finger"})
	for _, err := range []error{runnerErr, wheelErr} {
		if _, ok := errors.AsType[*job.CommandError](err); !ok {
			t.Errorf("a call without its argument: %v", err)
		}
	}
}

func manyJobs(t *testing.T, s Subject) {
	var group sync.WaitGroup
	for i := range s.Jobs {
		group.Go(func() {
			id := Live()[i%len(Live())]
			run, err := s.Start(t.Context(), Request(id, "test.echo", i))
			var values map[string]int
			if err == nil {
				values, err = client.Collect[int](t.Context(), run)
			}
			if err != nil || !maps.Equal(values, map[string]int{id: i}) {
				t.Errorf("job %d: got %v, %v", i, values, err)
			}
		})
	}
	group.Wait()
}

func kill(t *testing.T, s Subject) {
	for want, start := range map[string]func(job.Request) (*client.Run, error){
		"web1=killed web2=killed":  func(r job.Request) (*client.Run, error) { return s.Start(t.Context(), r) },
		"web1=killed web2=skipped": func(r job.Request) (*client.Run, error) { return s.StartBatch(t.Context(), r, client.Batch{Size: 1}) },
	} {
		name := fmt.Sprintf("%s %s", t.Name(), want[12:])
		run := Must(start(Request("web1,web2", "check.work", name, 600)))
		stop := Background(t, func(ctx context.Context) error {
			for s.Fleet.Work(name).Now < strings.Count(want, "killed") && ctx.Err() == nil {
				time.Sleep(10 * time.Millisecond)
			}
			return run.Kill(context.WithoutCancel(ctx))
		})
		Expect(t, want)(run, nil)
		stop()
	}
}

// Keys tests the management of keys. It makes the master rotate its own, so run it after the other cases.
func Keys(t *testing.T, s Subject) {
	const id = "new-1"
	ctx := t.Context()
	_, err := s.GenerateKey(ctx, "new_1")
	Is(t, "an id that Salt would change", err, job.ErrInvalid)
	if pair := Must(s.GenerateKey(ctx, id)); !strings.Contains(pair.Private, "PRIVATE KEY") || !strings.Contains(pair.Public, "PUBLIC KEY") {
		t.Errorf("got the public key %q", pair.Public)
	}
	_, err = s.GenerateKey(ctx, id)
	Is(t, "a second key", err, job.ErrConflict)
	if fingerprint, err := s.Fingerprint(ctx, id); err != nil || strings.Count(fingerprint, ":") != 31 {
		t.Errorf("got %q, %v", fingerprint, err)
	}
	Check(t, s.AcceptKey(ctx, id))
	Check(t, s.AcceptExpectedKey(ctx, id, strings.ToUpper(Must(s.Fingerprint(ctx, id)))+"\r\n"))
	Is(t, "another fingerprint", s.AcceptExpectedKey(ctx, id, "00:11"), client.ErrWrongKey)
	Check(t, s.RejectKey(ctx, id))
	if keys := Must(s.ListKeys(ctx)); !slices.Equal(keys.Rejected, []string{id}) || slices.Contains(keys.Accepted, id) {
		t.Errorf("got %+v", keys)
	}
	Check(t, s.DeleteKey(ctx, id))
	_, err = s.Fingerprint(ctx, id)
	Is(t, "a deleted key", err, client.ErrNoKey)
	Is(t, "a pattern", s.DeleteKey(ctx, "web*"), client.ErrNoKey)
}
