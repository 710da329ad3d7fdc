package master

import (
	"hash/crc32"
	"sync"
)

// How much of each kind of work goes on at once.
const (
	maxPublishing = 4096 // more are refused as overloaded
	maxRunning    = 256  // runners; more are refused as overloaded
	maxCompiling  = 64   // pillars; more wait
	maxStoring    = 256  // returns; more wait
	// maxStoringOnDisk is lower, as each write holds a thread and all of a job's contend for one folder.
	maxStoringOnDisk = 4
)

// stripes orders the changes to one minion's data without a lock for each minion.
type stripes [64]sync.Mutex

func (s *stripes) of(id string) *sync.Mutex {
	return &s[crc32.ChecksumIEEE([]byte(id))%uint32(len(s))]
}
