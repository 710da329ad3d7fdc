package faults

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/saltwire/saltwire/minion"
	"github.com/saltwire/saltwire/retry"
)

func TestAKilledMasterLeavesWholeFilesAndEveryAcknowledgedReturn(t *testing.T) {
	kills := 8
	if fullSize {
		kills = 60
	}
	e := newEstate(t, t.TempDir(), 6)
	random := rand.New(rand.NewPCG(1, 0))
	for life := range kills {
		e.do(fmt.Sprint("churn ", life%2 == 0))
		load, stop := context.WithCancel(t.Context())
		var publishing sync.WaitGroup
		publishing.Go(func() {
			for i := 0; i < 20 && load.Err() == nil; i++ {
				_, _ = e.publish() // the kill breaks some
			}
		})
		time.Sleep(time.Duration(random.Int64N(int64(60 * time.Millisecond))))
		e.kill()
		stop()
		publishing.Wait()
		e.inspect()
		e.start()
		e.settle()
	}
	e.kill()
	t.Logf("%d kills, %d acknowledged returns", kills, e.inspect())
}

// A crampedDisk can be filled and emptied under a master.
type crampedDisk struct {
	dir, complaint string
	// fill returns the orders that keep the disk full for a new process.
	fill  func(*daemon) []string
	empty func(*daemon)
}

// sizeLimit needs no privileges. It lets a write begin, so that it tears each file.
func sizeLimit(t *testing.T) crampedDisk {
	return crampedDisk{
		dir: t.TempDir(), complaint: syscall.EFBIG.Error(),
		fill:  func(d *daemon) []string { d.do("limit 10"); return []string{"limit 10"} },
		empty: func(d *daemon) { d.do(fmt.Sprint("limit ", uint64(math.MaxUint64))) },
	}
}

// smallVolume is a disk that really fills, where mounting is allowed.
func smallVolume(t *testing.T) (crampedDisk, error) {
	dir := t.TempDir()
	if err := syscall.Mount("tmpfs", dir, "tmpfs", 0, "size=8m"); err != nil {
		return crampedDisk{}, err
	}
	t.Cleanup(func() { must(t, syscall.Unmount(dir, syscall.MNT_DETACH)) })
	ballast := dir + "/ballast"
	return crampedDisk{
		dir: dir + "/master", complaint: syscall.ENOSPC.Error(),
		fill: func(d *daemon) []string {
			if err := os.WriteFile(ballast, make([]byte, 8<<20), 0o600); !errors.Is(err, syscall.ENOSPC) {
				d.t.Fatalf("filling the disk gave %v", err)
			}
			return nil
		},
		empty: func(d *daemon) { must(d.t, os.Remove(ballast)) },
	}, nil
}

func TestAFullDiskAcknowledgesNothingAndRecovers(t *testing.T) {
	disks := map[string]crampedDisk{"size limit": sizeLimit(t)}
	if volume, err := smallVolume(t); err == nil {
		disks["small volume"] = volume
	}
	for name, disk := range disks {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			e := newEstate(t, disk.dir, 3)
			// Once with room coming to the master that ran out of it, and once to its successor.
			disk.outage(e, false)
			disk.outage(e, true)
		})
	}
}

func (disk crampedDisk) outage(e *estate, restart bool) {
	t := e.t
	e.gate.Lock()
	open := sync.OnceFunc(e.gate.Unlock)
	defer open()
	held, err := e.publish()
	must(t, err)
	e.awaitAll(func(s minion.Stats) bool { return s.Running == 1 })
	keepFull := disk.fill(&e.daemon)
	open()
	await(t, poll, func() string {
		if log := e.logged(); !strings.Contains(log, disk.complaint) {
			return "the log does not name the cause:\n" + log
		}
		return ""
	})
	e.awaitAll(func(s minion.Stats) bool { return s.Running == 0 })
	if restart {
		e.kill()
		e.inspect()
		e.start(keepFull...)
	}

	refused, err := e.publish()
	for retry.Classify(err) == retry.Unknown && restart { // on a connection to the dead master
		restart = false
		refused, err = e.publish()
	}
	if !strings.Contains(fmt.Sprint(err), disk.complaint) || retry.Classify(err) == retry.Unknown {
		t.Errorf("a publish gave %v, of the class %v", err, retry.Classify(err))
	}
	for _, order := range []string{"seed newcomer", "rotate"} {
		if why := e.try(order); !strings.Contains(why, disk.complaint) {
			t.Errorf("%s gave %q", order, why)
		}
	}
	time.Sleep(time.Second) // for many more tries
	if ids := e.returned(held); len(ids) > 0 {
		t.Errorf("a full disk acknowledged the returns of %v", ids)
	}

	disk.empty(&e.daemon)
	e.do("seed newcomer")
	e.do("rotate")
	e.settle()
	if len(e.returned(held)) != len(e.minions) || len(e.returned(refused)) > 0 {
		t.Errorf("%v returned the job that was held, and %v the one that was refused", e.returned(held), e.returned(refused))
	}
	e.kill()
	e.inspect()
	e.start()
	e.settle()
}
