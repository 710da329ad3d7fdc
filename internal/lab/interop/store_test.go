//go:build salt

package interop

import (
	"errors"
	"fmt"
	"path/filepath"
	"testing"
	"time"

	"github.com/saltwire/saltwire/auth/eauth"
	"github.com/saltwire/saltwire/internal/lab/saltlab"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/master/store"
	"github.com/saltwire/saltwire/payload"
)

// exchangeScript prints what Salt reads of our files, then writes its own.
const exchangeScript = `
import json, sys, salt.auth, salt.cache, salt.config, salt.loader, salt.version
opts = salt.config.master_config(sys.argv[1] + "/master")
jobs, cache, logins = salt.loader.returners(opts, {}), salt.cache.factory(opts), salt.auth.LoadAuth(opts)
old = salt.version.__version__ < "3008"
load = jobs["local_cache.get_load"]("20270101000000000001")
data = cache.fetch("minions/web1", "data") if old else {bank: cache.fetch(bank, "web1") for bank in ("grains", "pillar")}
read = [list(jobs["local_cache.get_jids"]()), load["fun"], load["Minions"], jobs["local_cache.get_jid"]("20270101000000000001"),
    data, cache.fetch(*(("minions/web1", "mine") if old else ("mine", "web1"))), logins.get_tok(sys.argv[2])["name"]]

jid = jobs["local_cache.prep_jid"](passed_jid="20270101000000000002")
jobs["local_cache.save_load"](jid, {"jid": jid, "fun": "test.arg", "arg": [1], "tgt": "db*", "tgt_type": "glob", "user": "root"}, ["db1", "db2"])
jobs["local_cache.save_minions"](jid, ["db3"], syndic_id="syndic")
jobs["local_cache.returner"]({"jid": jid, "id": "db1", "return": {"b": 1, "a": 2}, "retcode": 3, "success": False, "out": "nested"})
values = {"grains": {"os": "Arch"}, "pillar": {"k": 1}}
for bank, key, value in [("minions/db1", "data", values), ("minions/db1", "mine", {"f": 2})] if old else [(b, "db1", v) for b, v in dict(values, mine={"f": 2}).items()]:
    cache.store(bank, key, value)
print(json.dumps({"read": read, "token": logins.mk_token({"eauth": "auto", "username": "bob", "password": "x"})["token"]}, sort_keys=True))
`

func TestSaltAndOurStoresReadEachOthersFiles(t *testing.T) {
	t.Parallel()
	for release, layout := range map[string]store.Layout{saltlab.V3006: store.Layout3006, saltlab.Latest: store.Layout3008} {
		t.Run(release, func(t *testing.T) {
			ctx := t.Context()
			master := saltlab.NewMaster(t, release, saltlab.Options{"external_auth": map[string]any{"auto": map[string]any{"bob": []string{".*"}}}})
			raw := func(text string) payload.Raw { r, _ := payload.FromJSON([]byte(text)); return r }
			must := func(errs ...error) {
				t.Helper()
				if err := errors.Join(errs...); err != nil {
					t.Fatal(err)
				}
			}
			jobs, err := store.NewDiskJobs(master.CacheDir, "")
			must(err)
			minions := store.NewDiskMinions(master.CacheDir, layout)
			tokens := eauth.DiskTokens{Dir: filepath.Join(master.CacheDir, "tokens"), Layout3006: layout == store.Layout3006}
			token := eauth.Token{Value: fmt.Sprintf("%064x", 7), User: "alice", Eauth: "auto", Start: time.Now(), Expire: time.Now().Add(time.Hour)}
			j, errJob := job.ParseJob(raw(`{"jid": "20270101000000000001", "fun": "test.ping", "arg": [], "tgt": "web*", "tgt_type": "glob", "user": "root"}`))
			r, errReturn := job.ParseReturn(raw(`{"jid": "20270101000000000001", "id": "web1", "return": true, "retcode": 0, "success": true, "out": "txt"}`))
			must(errJob, errReturn)
			_, errJob = jobs.Save(ctx, j, []string{"web1"})
			_, errReturn = jobs.SaveReturn(ctx, r)
			must(errJob, errReturn, jobs.AddMinions(ctx, j.JID, "syndic", []string{"web2"}), tokens.Put(ctx, token),
				minions.SaveData(ctx, "web1", raw(`{"os": "Debian"}`), raw(`{"p": 1}`)), minions.SaveMine(ctx, "web1", raw(`{"f": 1}`)))

			out := raw(master.Python(exchangeScript, token.Value))
			const wantRead = `[["20270101000000000001"],"test.ping",["web1","web2"],{"web1":{"out":"txt","retcode":0,"return":true,"success":true}},` +
				`{"grains":{"os":"Debian"},"pillar":{"p":1}},{"f":1},"alice"]`
			if got := out.Get("read").String(); got != wantRead {
				t.Errorf("Salt read %s", got)
			}

			record, errJob := jobs.Lookup(ctx, "20270101000000000002")
			grains, errGrains := minions.Grains(ctx, "db1")
			pillar, errPillar := minions.Pillar(ctx, "db1")
			errData := errors.Join(errGrains, errPillar)
			mine, errMine := minions.Mine(ctx, "db1")
			value, _ := out.Get("token").Text()
			token, err = tokens.Get(ctx, value)
			must(errJob, errData, errMine, err)
			got := fmt.Sprintln(record.Job.Calls, record.Minions, grains, pillar, mine, token.User, token.Expire.Sub(token.Start).Round(time.Hour))
			for _, r := range record.Returns {
				got += fmt.Sprintln(r.Minion, r.Value, r.Retcode, r.Success, r.Out)
			}
			if want := `[{test.arg [1]}] [db1 db2 db3] {"os":"Arch"} {"k":1} {"f":2} bob 12h0m0s` + "\n" + `db1 {"b":1,"a":2} 3 false nested` + "\n"; got != want {
				t.Errorf("we read %s", got)
			}
		})
	}
}
