package host

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/saltwire/saltwire/internal/filestat"
	"github.com/saltwire/saltwire/internal/hashtype"
	"github.com/saltwire/saltwire/internal/lookup"
	"github.com/saltwire/saltwire/minion/internal/function"
	"github.com/saltwire/saltwire/minion/internal/system"
	"github.com/saltwire/saltwire/payload"
)

// maxText bounds the content that a function reads whole.
const maxText = 64 << 20

type pathArgs struct {
	Path string `salt:"required"`
}

// expanded replaces a leading ~ or ~user. It declines a relative path, as Salt's minion may be in another folder.
func (a pathArgs) expanded(ctx context.Context) (string, error) {
	name := a.Path
	if first, _, _ := strings.Cut(name, "/"); first == "~" {
		home, _ := os.UserHomeDir()
		name = home + name[1:]
	} else if strings.HasPrefix(first, "~") {
		if user, found := system.LookupUser(ctx, first[1:]); found {
			name = user.Home + name[len(first):]
		}
	}
	if !filepath.IsAbs(name) {
		return "", function.Decline("path", "want an absolute path")
	}
	return name, nil
}

// ofPath defines a function whose first argument is a path.
func ofPath[In interface {
	expanded(context.Context) (string, error)
}, Out any](doc string, f func(ctx context.Context, path string, a In) (Out, error)) *function.Function {
	return fact(doc, func(ctx context.Context, a In) (any, error) {
		name, err := a.expanded(ctx)
		if err != nil {
			return nil, err
		}
		return f(ctx, name, a)
	})
}

// isOfType takes the bits of a mode that tell the type.
func isOfType(doc string, wanted fs.FileMode) *function.Function {
	return ofPath(doc, func(_ context.Context, name string, _ pathArgs) (bool, error) {
		info, err := os.Stat(name)
		return err == nil && info.Mode().Type() == wanted, nil
	})
}

// realPath resolves links as far as they lead anywhere, as Python does.
func realPath(name string, hops int) string {
	if resolved, err := filepath.EvalSymlinks(name); err == nil || hops > 40 || name == filepath.Dir(name) {
		return cmp.Or(resolved, name)
	}
	dir := realPath(filepath.Dir(name), hops)
	name = filepath.Join(dir, filepath.Base(name))
	if next, err := os.Readlink(name); err == nil {
		return realPath(filepath.Clean(lookup.JoinPaths(dir, next)), hops+1)
	}
	return name
}

// nameOr returns the name that a number has in a database, or else the number.
func nameOr(ctx context.Context, find func(context.Context, string) (system.Account, bool), id int) any {
	if account, found := find(ctx, strconv.Itoa(id)); found {
		return account.Name
	}
	return id
}

// idOf returns the number that a name has in a database, or else an empty text.
func idOf(ctx context.Context, find func(context.Context, string) (system.Account, bool), name string) any {
	if account, found := find(ctx, name); found && account.Name == name {
		return account.ID
	}
	return ""
}

func seconds(t time.Time) float64 { return float64(t.Unix()) + float64(t.Nanosecond())*1e-9 }

var specialBits = [...]fs.FileMode{fs.ModeSticky, fs.ModeSetgid, fs.ModeSetuid}

// permissions are the twelve bits of Unix.
func permissions(mode fs.FileMode) int {
	bits := int(mode.Perm())
	for i, flag := range specialBits {
		if mode&flag != 0 {
			bits |= 0o1000 << i
		}
	}
	return bits
}

// modeOf reverses permissions.
func modeOf(bits int) fs.FileMode {
	mode := fs.FileMode(bits).Perm()
	for i, flag := range specialBits {
		if bits&(0o1000<<i) != 0 {
			mode |= flag
		}
	}
	return mode
}

func stats(ctx context.Context, name string, follow bool) (map[string]any, error) {
	info, err := os.Stat(name)
	if err != nil || !follow {
		if info, err = os.Lstat(name); err != nil {
			return nil, function.Worded("ERROR: Path not found: " + name)
		}
	}
	d, resolved := filestat.DetailsOf(info), filepath.Clean(name)
	if follow {
		resolved = realPath(name, 0)
	}
	types := map[fs.FileMode]string{
		fs.ModeDir: "dir", fs.ModeDevice | fs.ModeCharDevice: "char", fs.ModeDevice: "block", fs.ModeSymlink: "link", fs.ModeNamedPipe: "pipe", fs.ModeSocket: "socket",
	}
	return map[string]any{
		"inode": d.Inode, "uid": d.UID, "gid": d.GID, "user": nameOr(ctx, system.LookupUser, int(d.UID)), "group": nameOr(ctx, system.LookupGroup, int(d.GID)),
		"atime": seconds(d.Accessed), "mtime": seconds(info.ModTime()), "ctime": seconds(d.Changed), "size": info.Size(),
		"mode": fmt.Sprintf("%04o", permissions(info.Mode())), "type": cmp.Or(types[info.Mode().Type()], "file"), "target": resolved,
	}, nil
}

// checkRegular keeps a function from waiting for a pipe, or from reading a device without end.
func checkRegular(name string) error {
	info, err := os.Stat(name)
	if err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("%s is not a regular file", name)
	}
	return err
}

func hashOf(name, argument, form string) (string, error) {
	if _, err := hashtype.Parse(form); err != nil {
		return "", function.Decline(argument, err.Error())
	} else if err := checkRegular(name); err != nil {
		return "", err
	}
	return system.HashFile(name, form)
}

// content reads a file, which must be UTF-8 unless it is binary.
func content(name string, binary bool) (string, error) {
	if err := checkRegular(name); err != nil {
		return "", err
	}
	file, err := os.Open(name)
	if err != nil {
		return "", err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, maxText+1))
	switch {
	case len(data) > maxText:
		return "", fmt.Errorf("%s is over %d MiB", name, maxText>>20)
	case err == nil && !binary && !utf8.Valid(data):
		return "", fmt.Errorf("%s is not UTF-8 text", name)
	}
	return string(data), err
}

type searchArgs struct {
	pathArgs
	Pattern                    string `salt:"required"`
	Flags                      int    `default:"8"`
	Bufsize                    payload.Raw
	IgnoreIfMissing, Multiline bool
}

func search(_ context.Context, name string, a searchArgs) (bool, error) {
	if a.Flags != 8 {
		return false, function.Decline("flags", "want the default, which is 8")
	} else if strings.Contains(a.Pattern, `\x`) {
		return false, function.Decline("pattern", "it names a byte by its number")
	}
	search, err := searcher("pattern", "(?m)"+bytewise(a.Pattern))
	if err != nil {
		return false, err
	}
	text, err := content(name, false)
	if errors.Is(err, fs.ErrNotExist) && a.IgnoreIfMissing {
		return false, nil
	} else if err != nil || strings.Contains(text, "\x00") {
		return false, cmp.Or(err, function.Decline("path", "it is a binary file"))
	}
	return search(bytewise(text))
}

// bytewise makes a character of each byte, as Salt searches bytes. Those beyond ASCII become private ones, which are no letters.
func bytewise(text string) string {
	wide := make([]byte, 0, len(text))
	for i := range len(text) {
		if text[i] < utf8.RuneSelf {
			wide = append(wide, text[i])
		} else {
			wide = utf8.AppendRune(wide, 0xe000+rune(text[i]))
		}
	}
	return string(wide)
}

// treeSize counts each file once, whatever names it has.
func treeSize(ctx context.Context, name string, _ pathArgs) (size int64, _ error) {
	seen := map[uint64]bool{}
	err := filepath.WalkDir(realPath(name, 0), func(name string, _ fs.DirEntry, _ error) error { // as in Salt, what cannot be read counts nothing
		if info, err := os.Stat(name); err == nil && !info.IsDir() && !seen[filestat.DetailsOf(info).Inode] {
			seen[filestat.DetailsOf(info).Inode], size = true, size+info.Size()
		}
		return context.Cause(ctx)
	})
	return size, err
}
