// Package proc has the facts about the host that both the module host and the beacons report.
package proc

import (
	"errors"
	"fmt"
	"iter"
	"os"
	"strconv"
	"strings"
	"syscall"
)

// Rows yields the words of each line that has any.
func Rows(text string) iter.Seq[[]string] {
	return func(yield func([]string) bool) {
		for line := range strings.Lines(text) {
			if words := strings.Fields(line); len(words) > 0 && !yield(words) {
				return
			}
		}
	}
}

// Read returns a file of Linux's /proc. It spares most of the system calls of os.ReadFile, as a function may read one for each process.
func Read(name string) (string, error) {
	fd, err := syscall.Open("/proc/"+name, syscall.O_RDONLY|syscall.O_CLOEXEC, 0)
	if err != nil {
		return "", &os.PathError{Op: "open", Path: "/proc/" + name, Err: err}
	}
	defer syscall.Close(fd)
	var text strings.Builder
	for buffer := make([]byte, 4096); ; {
		switch n, err := syscall.Read(fd, buffer); {
		case errors.Is(err, syscall.EINTR):
		case err != nil:
			return "", &os.PathError{Op: "read", Path: "/proc/" + name, Err: err}
		case n == 0:
			return text.String(), nil
		default:
			text.Write(buffer[:n])
		}
	}
}

// Percent has one decimal, as those of Python's psutil have.
func Percent(part, whole float64) float64 {
	if whole == 0 {
		return 0
	}
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(part/whole*100, 'f', 1, 64), 64)
	return rounded
}

// Load returns the averages over 1, 5 and 15 minutes.
func Load() (averages [3]float64, _ error) {
	text, err := Read("loadavg")
	if err == nil {
		_, err = fmt.Sscan(text, &averages[0], &averages[1], &averages[2])
	}
	return averages, err
}

// A Mount is a file system in its place.
type Mount struct{ Device, Mountpoint, Fstype, Opts string }

// Mounts lists them all.
func Mounts() (mounts []Mount, _ error) {
	text, err := Read("self/mounts")
	plain := strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`)
	for row := range Rows(text) {
		if len(row) >= 4 {
			mounts = append(mounts, Mount{plain.Replace(row[0]), plain.Replace(row[1]), row[2], row[3]})
		}
	}
	return mounts, err
}

// Usage is that of a file system, in bytes. Free leaves out what is kept for root.
type Usage struct {
	Total, Used, Free uint64
	Percent           float64
}

// Memory is the host's, in bytes.
type Memory struct {
	Total, Available                                            uint64
	Percent                                                     float64
	Used, Free, Active, Inactive, Buffers, Cached, Shared, Slab uint64
}
