package minion_test

import (
	"context"
	"errors"
	"io/fs"
	"testing"
	"testing/fstest"
	"testing/synctest"

	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/master"
	"github.com/saltwire/saltwire/master/fileserver"
	"github.com/saltwire/saltwire/minion"
)

func callOf(fun string, args ...any) job.Call { return must(job.NewCall(fun, args, nil)) }

func TestAMinionCallsItsOwnFunctions(t *testing.T) {
	onZeroMQ(t, func(r *rig) {
		a, m := r.master("a"), r.minion()
		r.expect(must(m.Invoke(r.Context(), callOf("test.arg", "a=1"))).Value, `{"args":["a=1"],"kwargs":{}}`)
		r.expect(must(m.Invoke(r.Context(), callOf("test.retcode", 3))).Retcode, "3")
		_, err := m.Invoke(r.Context(), callOf("no.such"))
		r.expect(errors.Is(err, minion.ErrUnknownFunction), "true")

		minion.Handle(m.Minion, "outer", func(ctx context.Context, _ struct{}) (minion.Result, error) {
			return m.Invoke(ctx, callOf("test.true"))
		})
		a.script("grains.setval minion_blackout_whitelist [outer] => 0 ...\ngrains.setval minion_blackout true => 0 ...\nouter => 0 true")
		_, err = m.Invoke(r.Context(), callOf("test.true"))
		r.expect(err, "ERROR executing 'test.true': Minion in blackout mode...")
	})
}

func TestAJobOfItsOwnReachesEachMaster(t *testing.T) {
	onZeroMQ(t, func(r *rig) {
		a, b, m := r.master("a"), r.master("b"), r.minion(bothMasters)
		for _, on := range []*testMaster{a, b} {
			events := must(on.Subscribe(r.Context(), "salt/job/*/ret/m"))
			must(m.Submit(r.Context(), minion.Submission{Call: callOf("test.echo", "unheard"), NoReturn: true}))
			made := must(m.Submit(r.Context(), minion.Submission{Call: callOf("test.echo", "a=1"), Fields: map[string]any{"metadata": 7}}))
			got := must(job.ParseReturn(must(events.Next(r.Context())).Data))
			r.expect([]any{made.Value, got.Value, got.Raw.Get("metadata"), len(on.returns(got.JID))}, `["a=1" "a=1" 7 1]`)
			synctest.Wait()
		}
		failed := must(m.Submit(r.Context(), minion.Submission{Call: callOf("no.such"), NoReturn: true}))
		r.expect([]any{failed.Success, failed.Retcode}, "[false 254]")
	})
}

func TestAJobOfItsOwnCanBeKilledRunningOrQueued(t *testing.T) {
	onZeroMQ(t, func(r *rig) {
		a, m := r.master("a"), r.minion(func(cfg *minion.Config) { cfg.Jobs.Max = 1 })
		errs := make(chan error)
		for range 2 {
			go func() {
				_, err := m.Submit(r.Context(), minion.Submission{Call: callOf("test.sleep", 3600)})
				errs <- err
			}()
		}
		synctest.Wait()
		r.expect(a.run("saltutil.kill_all_jobs").Len(), "2")
		r.expect([]error{<-errs, <-errs}, "[the job was killed the job was killed]")
		m.stop()
		_, err := m.Submit(r.Context(), minion.Submission{Call: callOf("test.ping")})
		r.expect(errors.Is(err, minion.ErrClosed), "true")
	})
}

func TestTheMastersFilesAreAFileSystem(t *testing.T) {
	onZeroMQ(t, func(r *rig) {
		files := fstest.MapFS{
			"top.sls": {Data: []byte("a")}, "app/a?b": {Data: []byte("b")}, "app/deep/c": {}, "apple": {Data: []byte("c")}, "empty": {Mode: fs.ModeDir},
		}
		r.master("a", func(cfg *master.Config) { cfg.Files = fileserver.FS(files) })
		m := r.minion()
		r.expect(fstest.TestFS(m.FS(r.Context(), ""), "top.sls", "app/a?b", "app/deep/c", "apple", "empty"), "<nil>")
		r.expect(string(must(fs.ReadFile(m.FS(r.Context(), ""), "app/a?b"))), "b")
		_, err := fs.Stat(m.FS(r.Context(), "dev"), "top.sls")
		r.expect(errors.Is(err, fs.ErrNotExist), "true")
	})
}
