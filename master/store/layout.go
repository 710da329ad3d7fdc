package store

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
)

// Layout is an arrangement of minion data in a master's cachedir. The zero value means Layout3008.
type Layout int

const (
	// Layout3006 is that of Salt 3006 and 3007: minions/<id>/data.p and mine.p.
	Layout3006 Layout = 3006
	// Layout3008 has grains/<id>.p, pillar/<id>.p and mine/<id>.p.
	Layout3008 Layout = 3008
)

// DetectLayout tells from a master's folders which layout was last used there.
// If they do not show it, it returns Layout3008 and false.
func DetectLayout(pkiDir, cacheDir string) (Layout, bool) {
	exists := func(parts ...string) bool {
		_, err := os.Lstat(filepath.Join(parts...))
		return err == nil
	}
	// Salt 3008 turns the master's key into a link to one beside it.
	key := filepath.Join(pkiDir, "master.pem")
	if target, err := os.Readlink(key); err == nil && filepath.Dir(target) == filepath.Dir(key) || exists(cacheDir, "grains") {
		return Layout3008, true
	}
	minions, _ := os.ReadDir(filepath.Join(cacheDir, "minions"))
	hasData := func(e fs.DirEntry) bool { return exists(cacheDir, "minions", e.Name(), "data.p") }
	// Only Salt's own master makes "roots", so an older one has run here.
	if slices.ContainsFunc(minions, hasData) || exists(key) && exists(cacheDir, "roots") {
		return Layout3006, true
	}
	return Layout3008, false
}
