package proc

import (
	"github.com/shirou/gopsutil/v4/disk"
	"github.com/shirou/gopsutil/v4/mem"
)

// UsageOf returns that of the file system in which a path lies.
func UsageOf(path string) (Usage, error) {
	u, err := disk.Usage(path)
	if err != nil {
		return Usage{}, err
	}
	return Usage{u.Total, u.Used, u.Free, Percent(float64(u.Used), float64(u.Used+u.Free))}, nil
}

// ReadMemory counts as used all that is not available.
func ReadMemory() (Memory, error) {
	m, err := mem.VirtualMemory()
	if err != nil {
		return Memory{}, err
	}
	used := m.Total - m.Available
	return Memory{m.Total, m.Available, Percent(float64(used), float64(m.Total)), used, m.Free, m.Active, m.Inactive, m.Buffers, m.Cached, m.Shared, m.Slab}, nil
}
