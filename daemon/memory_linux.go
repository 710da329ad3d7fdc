package daemon

import (
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// pageOut has the system take back the pages of the program's file. It reads again those that are still needed,
// and so most of the code that served only the start stays on disk. It is advice, which a system may ignore.
func pageOut() {
	program, _ := os.Executable()
	maps, _ := os.ReadFile("/proc/self/maps")
	for line := range strings.Lines(string(maps)) {
		var from, to uintptr
		var access string
		if _, err := fmt.Sscanf(line, "%x-%x %s", &from, &to, &access); err == nil && strings.HasSuffix(line, " "+program+"\n") && !strings.Contains(access, "w") {
			_, _, _ = unix.Syscall(unix.SYS_MADVISE, from, to-from, unix.MADV_PAGEOUT)
		}
	}
}
