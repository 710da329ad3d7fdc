package beacon_test

import (
	"os"
	"strings"
	"testing"
	"time"
)

func TestInotifyOutlastsWhatItWatches(t *testing.T) {
	dir := t.TempDir()
	with(t, nil, func(r rig) {
		expect := func(want string) {
			r.Helper()
			if got := strings.ReplaceAll(r.seen(2*time.Second), dir, ""); got != want {
				r.Errorf("the events are %s\nwant %s", got, want)
			}
		}
		r.call("beacons.add|inotify|[{files: {"+dir+"/a: {mask: [create], recurse: true, auto_add: true, exclude: ['*.swp']}}}]", done)
		must(0, os.Mkdir(dir+"/a", 0o700)) // which was not there at the start
		expect("")
		must(0, os.MkdirAll(dir+"/a/b/c", 0o700))
		must(0, os.Mkdir(dir+"/a/x.swp", 0o700))
		expect("inotify//a {change:IN_CREATE|IN_ISDIR,path:/a/b}; inotify//a/b {change:IN_CREATE|IN_ISDIR,path:/a/b/c}")
		must(0, os.Rename(dir+"/a", dir+"/old"))
		must(0, os.Mkdir(dir+"/a", 0o700))
		expect("")
		must(0, os.WriteFile(dir+"/old/b/ignored", nil, 0o600))
		must(0, os.WriteFile(dir+"/a/new", nil, 0o600))
		expect("inotify//a {change:IN_CREATE,path:/a/new}")
	})
}
