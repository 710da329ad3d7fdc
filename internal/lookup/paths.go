package lookup

import (
	"path"
	"strings"
)

// NormalPath is Python's os.path.normpath.
func NormalPath(name string) string {
	if strings.HasPrefix(name, "//") && !strings.HasPrefix(name, "///") {
		return "/" + path.Clean(name)
	}
	return path.Clean(name)
}

// JoinPaths is Python's os.path.join.
func JoinPaths(joined string, more ...string) string {
	for _, part := range more {
		switch {
		case strings.HasPrefix(part, "/"):
			joined = part
		case joined == "" || strings.HasSuffix(joined, "/"):
			joined += part
		default:
			joined += "/" + part
		}
	}
	return joined
}

// DirName is Python's os.path.dirname.
func DirName(name string) string {
	dir, _ := path.Split(name)
	if trimmed := strings.TrimRight(dir, "/"); trimmed != "" {
		return trimmed
	}
	return dir
}
