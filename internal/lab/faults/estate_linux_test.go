package faults

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/saltwire/saltwire/auth"
	"github.com/saltwire/saltwire/client"
	"github.com/saltwire/saltwire/crypt"
	"github.com/saltwire/saltwire/internal/atomicfile"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/job/target"
	"github.com/saltwire/saltwire/master/store"
	"github.com/saltwire/saltwire/minion"
	"github.com/saltwire/saltwire/payload"
	"github.com/saltwire/saltwire/retry"
	"github.com/saltwire/saltwire/transport"
)

const poll = 5 * time.Millisecond

// estate is a daemon with minions on every transport, and what they have been told.
type estate struct {
	daemon
	minions []*minion.Minion
	local   *client.Local
	jids    job.IDSource
	// gate holds the minions' work back while it is locked.
	gate sync.RWMutex

	telling      sync.Mutex
	acknowledged map[string][]string // ids by jid
}

// bulkOf is what a minion returns for a job. It spans several blocks of a disk.
func bulkOf(jid, id string) string { return strings.Repeat(jid+id, 400) }

func newEstate(t *testing.T, dir string, members int) *estate {
	e := &estate{daemon: daemon{t: t, dir: dir}, acknowledged: map[string][]string{}}
	t.Cleanup(e.kill)
	e.start()
	for i := range members {
		e.addMinion(memberID(i), i%len(protocols))
	}
	var err error
	e.local, err = client.NewLocal(client.LocalConfig{
		Addr: new(site).requestAddr(0), Transport: transport.ClientConfig{Dial: e.network.Dial}, CacheDir: dir + "/cache",
	})
	must(t, err)
	t.Cleanup(func() { _ = e.local.Close() })
	e.settle()
	return e
}

func (e *estate) addMinion(id string, protocol int) {
	m, err := minion.New(minion.Config{
		ID: id, Masters: []string{new(site).requestAddr(protocol)}, Ephemeral: true, Suite: suite, RequestTimeout: 2 * time.Second,
		Transport: transport.ClientConfig{Protocol: protocols[protocol], Dial: e.network.Dial}, GrainSources: minion.GrainSources{NoCore: true},
		Retry: retry.Policy{Backoff: retry.Exponential(poll, 10*poll)}, Hooks: minion.Hooks{OnReturn: e.noteReturn},
	})
	must(e.t, err)
	minion.Handle(m, workFun, func(ctx context.Context, _ struct{}) (string, error) {
		e.gate.RLock()
		defer e.gate.RUnlock()
		j, _ := minion.JobOf(ctx)
		return bulkOf(j.JID, id), nil
	})
	e.minions = append(e.minions, m)
	e.t.Cleanup(background(e.t, m.Run))
}

func (e *estate) noteReturn(_ context.Context, r job.Return, err error) {
	if err != nil {
		e.t.Errorf("%s gave up its return for %s: %v", r.Minion, r.JID, err)
		return
	}
	e.telling.Lock()
	defer e.telling.Unlock()
	e.acknowledged[r.JID] = append(e.acknowledged[r.JID], r.Minion)
}

func (e *estate) returned(jid string) []string {
	e.telling.Lock()
	defer e.telling.Unlock()
	return slices.Clone(e.acknowledged[jid])
}

func (e *estate) publish() (jid string, err error) {
	jid = e.jids.Next()
	_, err = e.local.Publish(context.Background(), job.Request{Target: target.Glob("m*"), Fun: workFun, JID: jid})
	return jid, err
}

// awaitAll waits until each minion's counters pass a test.
func (e *estate) awaitAll(passes func(minion.Stats) bool) {
	e.t.Helper()
	await(e.t, poll, func() string {
		for _, m := range e.minions {
			if s := m.Stats(); !passes(s) {
				return fmt.Sprintf("%s has %+v\n%s", m.ID(), s, e.logged())
			}
		}
		return ""
	})
}

// settle waits until all minions have answered one job, and have no return left.
func (e *estate) settle() {
	e.t.Helper()
	await(e.t, poll, func() string {
		e.awaitAll(func(s minion.Stats) bool { return s.Connected == 1 && s.Jobs == s.Returns })
		jid, err := e.publish()
		for wait := 0; err == nil && wait < 200; wait++ {
			if time.Sleep(poll); len(e.returned(jid)) == len(e.minions) {
				return ""
			}
		}
		return fmt.Sprintf("job %s has the returns of %v and the error %v", jid, e.returned(jid), err)
	})
	e.awaitAll(func(s minion.Stats) bool { return s.Jobs == s.Returns })
}

// inspect opens every file of a master that is dead, finds each acknowledged return, and says how many there are.
func (e *estate) inspect() (returns int) {
	e.t.Helper()
	must(e.t, filepath.WalkDir(e.dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || strings.HasPrefix(entry.Name(), atomicfile.TempPrefix) {
			return err
		}
		if err := openFile(path); err != nil {
			e.t.Errorf("%s: %v", path, err)
		}
		return nil
	}))
	jobs, err := store.NewDiskJobs(e.dir+"/cache", "")
	must(e.t, err)
	for _, err := range jobs.List(context.Background()) {
		must(e.t, err)
	}
	e.telling.Lock()
	defer e.telling.Unlock()
	for jid, ids := range e.acknowledged {
		record, err := jobs.Lookup(context.Background(), jid)
		must(e.t, err)
		for _, id := range ids {
			if returns++; !slices.ContainsFunc(record.Returns, func(r job.Return) bool {
				text, _ := r.Value.Text()
				return r.Minion == id && text == bulkOf(jid, id)
			}) {
				e.t.Errorf("the return of %s for %s was acknowledged, and is not on the disk", id, jid)
			}
		}
	}
	return returns
}

// openFile reads a file as what its name says that it is.
func openFile(path string) error {
	data, err := os.ReadFile(path)
	switch name := filepath.Base(path); {
	case err != nil:
	case strings.HasSuffix(name, ".p"):
		_, err = payload.Parse(data)
	case name == "jid":
		err = job.CheckID(string(data))
	case name == "master.pem":
		_, err = crypt.ParsePrivateKey(data, "")
	case strings.Contains(path, "/pki/"):
		_, err = auth.ReadPublicKey(path)
	case name == "generation":
		// The last line may be cut short, and then does not count.
		for line := range bytes.Lines(data[:bytes.LastIndexByte(data, '\n')+1]) {
			if !json.Valid(line) {
				return fmt.Errorf("the line %q is damaged", line)
			}
		}
		_, err = auth.OpenDiskGenerations(path)
	case !strings.HasSuffix(name, "_key") || len(data) < 32:
		err = fmt.Errorf("%d bytes that no master should leave", len(data))
	}
	return err
}
