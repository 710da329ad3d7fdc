//go:build salt

package interop

import (
	"bufio"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/saltwire/saltwire/auth"
	"github.com/saltwire/saltwire/auth/eauth"
	"github.com/saltwire/saltwire/crypt"
	"github.com/saltwire/saltwire/internal/lab/saltlab"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/master"
	"github.com/saltwire/saltwire/master/cluster"
	"github.com/saltwire/saltwire/master/store"
	"github.com/saltwire/saltwire/master/store/storetest"
	"github.com/saltwire/saltwire/payload"
)

func quickKey(t *testing.T) *crypt.PrivateKey {
	key, err := crypt.GenerateKey(crypt.Suite{Key: crypt.Ed25519})
	check(t, err)
	return key
}

// clusterStores returns the configuration of a member of a new cluster.
func clusterStores(t *testing.T, url string) master.Config {
	cfg := master.Config{Key: quickKey(t)}
	member, err := cluster.Join(withPatience(t), cluster.Config{URL: url, Name: rand.Text()}, &cfg)
	check(t, err)
	t.Cleanup(func() { _ = member.Close() })
	return cfg
}

func TestTheClustersStoresPassTheSuite(t *testing.T) {
	t.Parallel()
	servers, url := saltlab.StartNATS(t, 1, "")
	suite := storetest.Suite{ExpiresItself: true, Stall: func(*testing.T) func() { return servers[0].Pause() }}
	suite.Jobs(t, func(t *testing.T) store.Jobs { return clusterStores(t, url).Stores.Jobs })
	suite.Minions(t, func(t *testing.T) store.Minions { return clusterStores(t, url).Stores.Minions })
	suite.Keys(t, func(t *testing.T) auth.KeyStore { return clusterStores(t, url).Stores.Keys })
	suite.Generations(t, func(t *testing.T) auth.GenerationStore { return clusterStores(t, url).Stores.Generations })
	suite.Tokens(t, func(t *testing.T) eauth.TokenStore { return clusterStores(t, url).Operators.Tokens })
}

func TestAClusterRecoversFromARestore(t *testing.T) {
	t.Parallel()
	servers, url := saltlab.StartNATS(t, 1, "")
	nats, labs := servers[0], saltlab.NewMembers(t, 2, saltlab.Options{"saltwire": saltlab.Options{"nats": url}})
	members := []*ourMaster{join(t, labs[0]), join(t, labs[1])}
	fleet := startBalancedFleet(t, labs, members[0], 3)
	salt := labs[0].NewMinion(saltlab.Latest, "real", saltlab.Options{"publish_port": labs[1].PublishPort})
	salt.Start()
	members[0].awaitPing(t, "real")

	data, backup := filepath.Join(nats.Dir, "jetstream"), filepath.Join(nats.Dir, "backup")
	nats.Stop()
	saltlab.Exec(t, "", "cp", "-a", data, backup)
	nats.Start()
	saltlab.Await(t, "NATS", func() bool { return members[0].Keys().Seed(t.Context(), "late", quickKey(t).Public()) == nil })
	for i := range 100 { // so that the minions' serials are far ahead of the backup
		check(t, members[0].Keys().Seed(t.Context(), fmt.Sprint("late", i), quickKey(t).Public()))
	}
	fleet.awaitAll(t, members[0])
	members[1].awaitPing(t, "real")

	nats.Stop()
	check(t, errors.Join(os.RemoveAll(data), os.Rename(backup, data)))
	nats.Start()
	for i, m := range members {
		fleet.awaitAll(t, m)
		m.awaitPing(t, "real")
		ids, err := m.Keys().List(t.Context(), auth.Accepted)
		if _, statErr := os.Stat(filepath.Join(labs[i].PKIDir, "minions", "late")); err != nil || len(ids) != 4 || statErr == nil {
			t.Errorf("member %d has the keys %q: %v", i, ids, err)
		}
	}
	if _, err := members[0].Wheel(withPatience(t), job.Command{Fun: "key.rotate"}); err != nil {
		t.Errorf("a rotation after the restore: %v", err)
	}
	fleet.awaitAll(t, members[1])
}

func TestAClusterNoticesARestoreFromWhileItWasDown(t *testing.T) {
	t.Parallel()
	servers, url := saltlab.StartNATS(t, 1, "")
	nats, dir := servers[0], t.TempDir()
	generation := func(work func(master.Config)) auth.Generation {
		cfg := master.Config{Dir: dir, Suite: crypt.Suite{Key: crypt.Ed25519}}
		member, err := cluster.Join(withPatience(t), cluster.Config{URL: url}, &cfg)
		check(t, err)
		defer member.Close()
		work(cfg)
		g, err := cfg.Stores.Generations.Current(t.Context())
		check(t, err)
		return g
	}
	generation(func(cfg master.Config) {
		check(t, cfg.Stores.Generations.Replace(t.Context(), auth.Generation{Number: 1, Secret: make([]byte, 32)}))
	})
	data, backup := filepath.Join(nats.Dir, "jetstream"), filepath.Join(nats.Dir, "backup")
	nats.Stop()
	saltlab.Exec(t, "", "cp", "-a", data, backup)
	nats.Start()
	if g := generation(func(master.Config) {}); g.Number != 1 {
		t.Errorf("without a restore: %v", g)
	}
	nats.Stop()
	check(t, errors.Join(os.RemoveAll(data), os.Rename(backup, data)))
	nats.Start()
	if g := generation(func(master.Config) {}); g.Number != 2 {
		t.Errorf("after the restore: %v", g)
	}
}

func TestReturnsLeaveRoomForTheClustersState(t *testing.T) {
	t.Parallel()
	for _, servers := range []int{1, 3} {
		_, url := saltlab.StartNATS(t, servers, `jetstream {store_dir: "$DIR", max_file_store: 32MB}`)
		labs := saltlab.NewMembers(t, 1, saltlab.Options{"saltwire": saltlab.Options{"nats": url}})
		cfg, err := master.LoadConfig(labs[0].Dir, nil)
		check(t, err)
		member, err := cluster.Join(withPatience(t), cluster.Config{URL: url}, &cfg)
		check(t, err)
		t.Cleanup(func() { _ = member.Close() })
		m := serveMaster(t, labs[0], func(c *master.Config) { *c = cfg })
		check(t, m.Keys().Seed(t.Context(), "doomed", quickKey(t).Public()))
		stored := 0
		for value := payload.Text(strings.Repeat("x", 100_000)); err == nil && stored < 1000; stored++ {
			r := job.Return{JID: "1", Minion: fmt.Sprint("m", stored), Value: value}
			r.Raw = r.Load()
			_, err = cfg.Stores.Jobs.SaveReturn(t.Context(), r)
		}
		if stored--; !errors.Is(err, job.ErrUnavailable) || !strings.Contains(err.Error(), "max_file_store") || stored < 220 {
			t.Errorf("%d servers, after %d returns: %v", servers, stored, err)
		}
		if _, err := m.Wheel(withPatience(t), job.Command{Fun: "key.delete", Args: []any{"doomed"}}); err != nil {
			t.Errorf("%d servers, key.delete: %v", servers, err)
		}
		if index, err := m.Index(t.Context(), "1"); err != nil || len(index.Returned) != stored {
			t.Errorf("%d servers kept %d of %d returns: %v", servers, len(index.Returned), stored, err)
		}
	}
}

func TestANATSWithoutMessageLifetimesIsRefused(t *testing.T) {
	t.Parallel()
	old, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	defer old.Close()
	go func() {
		conn, err := old.Accept()
		if err != nil {
			return
		}
		defer conn.Close()
		_, _ = fmt.Fprint(conn, `INFO {"version":"2.10.29","headers":true,"max_payload":1048576,"jetstream":true}`+"\r\n")
		for lines := bufio.NewScanner(conn); lines.Scan(); {
			if lines.Text() == "PING" {
				_, _ = fmt.Fprint(conn, "PONG\r\n")
			}
		}
	}()
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
	defer cancel()
	if _, err := cluster.Join(ctx, cluster.Config{URL: old.Addr().String()}, &master.Config{Key: quickKey(t)}); !strings.Contains(fmt.Sprint(err), "2.10.29 is too old") {
		t.Errorf("got %v", err)
	}
}
