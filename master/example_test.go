package master_test

import (
	"context"
	"fmt"
	"log"
	"testing/fstest"

	"github.com/saltwire/saltwire/auth"
	"github.com/saltwire/saltwire/crypt"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/master"
	"github.com/saltwire/saltwire/master/fileserver"
	"github.com/saltwire/saltwire/master/pillar"
	"github.com/saltwire/saltwire/minion"
)

// A master with files, a pillar from a function and a command of its own, and a minion that uses them.
func Example() {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	m, err := master.New(master.Config{
		Ephemeral: true, // give a Dir to keep keys and jobs
		Endpoints: []master.Endpoint{master.Loopback(nil)},
		Files:     fileserver.FS(fstest.MapFS{"motd": {Data: []byte("hello")}}),
		Pillar: pillar.Func(func(_ context.Context, r pillar.Request) (map[string]string, error) {
			return map[string]string{"database": r.Minion + ".db"}, nil
		}),
		Auth: auth.Policy{Decide: func(_ context.Context, who auth.Applicant) auth.KeyState {
			if who.ID == "web1" {
				return auth.Accepted
			}
			return auth.Pending
		}},
	})
	if err != nil {
		log.Fatal(err)
	}
	master.Handle(m, "lease", func(_ context.Context, minion string, hours int) (string, error) {
		return fmt.Sprintf("%s has it for %d hours", minion, hours), nil
	})
	go func() { _ = m.Run(ctx) }()

	web1, err := minion.New(minion.Config{ID: "web1", Masters: []string{m.Addr()}, Ephemeral: true})
	if err != nil {
		log.Fatal(err)
	}
	go func() { _ = web1.Run(ctx) }()
	if err := web1.Ready(ctx); err != nil {
		log.Fatal(err)
	}
	fmt.Println(web1.Pillar(ctx))
	fmt.Println(minion.Call[string](ctx, web1, "lease", 2))
	// Output:
	// {"database":"web1.db"}
	// web1 has it for 2 hours <nil>
}

func ExampleHandleWheel() {
	m, err := master.New(master.Config{Ephemeral: true, Suite: crypt.Suite{Key: crypt.Ed25519}, Endpoints: []master.Endpoint{master.Loopback(nil)}})
	if err != nil {
		log.Fatal(err)
	}
	defer m.Close()
	type countArgs struct {
		State auth.KeyState `json:"state" salt:"required"`
	}
	master.HandleWheel(m, "fleet.count", func(ctx context.Context, a countArgs) (int, error) {
		ids, err := m.Keys().List(ctx, a.State)
		return len(ids), err
	})
	r, err := m.Wheel(context.Background(), job.Command{Fun: "fleet.count", Args: []any{"pending"}})
	fmt.Println(r.Value, err)
	// Output: 0 <nil>
}
