package beacon

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/saltwire/saltwire/internal/match"
	"github.com/saltwire/saltwire/internal/pytext"
	"github.com/saltwire/saltwire/minion/internal/values"
	"github.com/saltwire/saltwire/payload"
)

// masks has the kinds of change, and the flags of a watch, by Salt's names.
var masks = map[string]uint32{
	"access": unix.IN_ACCESS, "attrib": unix.IN_ATTRIB, "close_nowrite": unix.IN_CLOSE_NOWRITE, "close_write": unix.IN_CLOSE_WRITE,
	"create": unix.IN_CREATE, "delete": unix.IN_DELETE, "delete_self": unix.IN_DELETE_SELF, "excl_unlink": unix.IN_EXCL_UNLINK,
	"ignored": unix.IN_IGNORED, "modify": unix.IN_MODIFY, "moved_from": unix.IN_MOVED_FROM, "moved_to": unix.IN_MOVED_TO,
	"move_self": unix.IN_MOVE_SELF, "oneshot": unix.IN_ONESHOT, "onlydir": unix.IN_ONLYDIR, "open": unix.IN_OPEN, "unmount": unix.IN_UNMOUNT,
}

// A root is a path that is watched.
type root struct {
	path             string
	mask             uint32
	recurse, autoAdd bool
	excluded         []func(path string) bool
}

func (r *root) excludes(path string) bool {
	return slices.ContainsFunc(r.excluded, func(has func(string) bool) bool { return has(path) })
}

func parseRoots(files payload.Raw) (roots []*root, _ error) {
	const about = "Configuration for inotify beacon "
	if files == nil {
		return nil, invalid(about + "must include files.")
	} else if files.Kind() != payload.KindMap {
		return nil, invalid(about + "invalid, files must be a dict.")
	}
	for key, config := range files.Fields() {
		r := &root{path: filepath.Clean(pytext.Str(key)), recurse: config.Get("recurse").Truthy(), autoAdd: config.Get("auto_add").Truthy()}
		mask := config.Get("mask")
		switch {
		case config.Kind() != payload.KindMap:
			return nil, invalid(about + "must be a list of dictionaries.")
		case !values.Pick(config, []string{"mask", "recurse", "auto_add"}).Truthy():
			return nil, invalid(about + "must contain mask, recurse or auto_add items.")
		case mask == nil:
			r.mask = unix.IN_CREATE | unix.IN_DELETE | unix.IN_MODIFY
		case mask.Kind() != payload.KindList:
			return nil, invalid(about + "mask must be list.")
		}
		for _, flag := range []string{"auto_add", "recurse"} {
			if config.Get(flag) != nil && config.Get(flag).Kind() != payload.KindBool {
				return nil, invalid(about+"%s must be boolean.", flag)
			}
		}
		for item := range mask.Items() {
			if r.mask |= masks[pytext.Str(item)]; masks[pytext.Str(item)] == 0 {
				return nil, invalid(about+"invalid mask option %s.", pytext.Str(item))
			}
		}
		for item := range config.Get("exclude").Items() {
			has, err := parseExclusion(item)
			if err != nil {
				return nil, fmt.Errorf("exclude: %w", err)
			}
			r.excluded = append(r.excluded, has)
		}
		roots = append(roots, r)
	}
	return roots, nil
}

// parseExclusion takes the start of a path, a glob, or a map from a regular expression to {regex: true}.
func parseExclusion(item payload.Raw) (func(path string) bool, error) {
	text := pytext.Str(item)
	for key, how := range item.Fields() {
		if text = pytext.Str(key); how.Get("regex").Truthy() {
			re, err := match.CompileSearch(text)
			return func(path string) (found bool) {
				_ = re.Find(path, func([]match.Span) bool { found = true; return false }) // one that is given up excludes nothing
				return found
			}, err
		}
	}
	if strings.Contains(text, "*") {
		return func(path string) bool { return match.Glob(text, path) }, nil
	}
	return func(path string) bool { return strings.HasPrefix(path, text) }, nil
}
