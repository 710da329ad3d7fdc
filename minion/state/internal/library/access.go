package library

import (
	"cmp"
	"fmt"
	"io/fs"
	"os"
	"path"
	"strconv"
	"strings"

	"github.com/saltwire/saltwire/internal/py"
	"github.com/saltwire/saltwire/minion/internal/system"
	"github.com/saltwire/saltwire/minion/state/internal/source"
)

// A mode has four octal digits, or is empty if none is asked for.
type mode string

var specialBits = map[uint64]fs.FileMode{0o4000: fs.ModeSetuid, 0o2000: fs.ModeSetgid, 0o1000: fs.ModeSticky}

func (m mode) bits() fs.FileMode {
	n, _ := strconv.ParseUint(string(m), 8, 12) // readMode has checked it
	bits := fs.FileMode(n).Perm()
	for bit, flag := range specialBits {
		if n&bit != 0 {
			bits |= flag
		}
	}
	return bits
}

func modeOf(info fs.FileInfo) mode {
	n := uint64(info.Mode().Perm())
	for bit, flag := range specialBits {
		if info.Mode()&flag != 0 {
			n |= bit
		}
	}
	return mode(fmt.Sprintf("%04o", n))
}

func (m mode) value() py.Value {
	if m == "" {
		return nil
	}
	return string(m)
}

// readMode takes the digits of a number for octal ones, as Salt does.
func readMode(a *args, name string) mode {
	value := a.Value(name)
	if value == nil {
		return ""
	}
	n, err := strconv.ParseUint(strings.Replace(py.Str(value), "0o", "0", 1), 8, 12)
	if err != nil || value == int64(0) { // which Salt takes for no mode in some places
		a.Refuse(name, "up to four octal digits, in quotes if they are all 0")
	}
	return mode(fmt.Sprintf("%04o", n))
}

// database is that of users or of groups.
type database bool

const users, groups database = true, false

// access is the owner and the mode that a file should have. The user and the group are a name, a number or nil.
type access struct {
	source      *source.Source
	user, group py.Value
	mode        mode
}

func readAccess(a *args, modeName string) access {
	read := func(name string) py.Value {
		value := a.Value(name)
		if n, isNumber := value.(int64); isNumber && n >= 0 && n < 1<<31 || value == nil {
			return value
		} else if a.Text(name) == "" {
			a.Refuse(name, "a name or a number")
		}
		return value
	}
	return access{a.Run.Source, read("user"), read("group"), readMode(a, modeName)}
}

func (x access) withMode(m mode) access {
	x.mode = m
	return x
}

type accountKey struct {
	database
	key string
}

func (x access) lookup(in database, key string) system.Account {
	return source.Remember(x.source, accountKey{in, key}, func() (account system.Account) {
		if in == users {
			account, _ = system.LookupUser(x.source.Ctx, key)
		} else {
			account, _ = system.LookupGroup(x.source.Ctx, key)
		}
		return account
	})
}

// find takes any number, but of texts only a name.
func (x access) find(in database, who py.Value) (system.Account, bool) {
	if n, ok := who.(int64); ok {
		return system.Account{ID: int(n)}, true
	}
	account := x.lookup(in, py.Str(who))
	return account, account.Name == who
}

// nameOf returns the number if it has no name.
func (x access) nameOf(in database, id int) py.Value {
	if name := x.lookup(in, strconv.Itoa(id)).Name; name != "" {
		return name
	}
	return int64(id)
}

// missing returns Salt's complaint about a user or group that does not exist.
func (x access) missing() (text string) {
	if _, ok := x.find(users, cmp.Or(x.user, py.Value(int64(0)))); !ok {
		text = "User " + py.Str(x.user) + " is not available "
	}
	if _, ok := x.find(groups, cmp.Or(x.group, py.Value(int64(0)))); !ok {
		text += "Group " + py.Str(x.group) + " is not available"
	}
	return text
}

// enforced leaves out the number 0, which Salt reports in a dry run but never sets.
func (x access) enforced() access {
	if !py.Truthy(x.user) {
		x.user = nil
	}
	if !py.Truthy(x.group) {
		x.group = nil
	}
	return x
}

// ids has -1 for what is to stay.
func (x access) ids() (uid, gid int) {
	id := func(in database, who py.Value) int {
		if who != nil {
			if account, ok := x.find(in, who); ok {
				return account.ID
			}
		}
		return -1
	}
	return id(users, x.user), id(groups, x.group)
}

// differences returns Salt's changes for a file that is as info says. A link has no mode.
func (x access) differences(info fs.FileInfo) *py.Dict {
	changes := new(py.Dict)
	uid, gid := idsOf(info)
	if x.user != nil && x.user != int64(uid) && x.user != x.nameOf(users, uid) {
		changes.Set("user", x.user)
	}
	if x.group != nil && x.group != int64(gid) && x.group != x.nameOf(groups, gid) {
		changes.Set("group", x.group)
	}
	if x.mode != "" && x.mode != modeOf(info) && info.Mode()&fs.ModeSymlink == 0 {
		changes.Set("mode", string(x.mode))
	}
	return changes
}

// A place is the host, or an [os.Root] that no link leads out of.
type place interface {
	Lstat(name string) (fs.FileInfo, error)
	Lchown(name string, uid, gid int) error
	Chmod(name string, mode fs.FileMode) error
}

type host struct{}

func (host) Lstat(name string) (fs.FileInfo, error)    { return os.Lstat(name) }
func (host) Lchown(name string, uid, gid int) error    { return os.Lchown(name, uid, gid) }
func (host) Chmod(name string, mode fs.FileMode) error { return os.Chmod(name, mode) }

// enforce sets the owner and the mode of a file or a link, and adds what it has changed to a result.
func (x access) enforce(in place, name string, r *result) {
	info, err := in.Lstat(name)
	must(err)
	x = x.enforced()
	changes, isLink := x.differences(info), info.Mode()&fs.ModeSymlink != 0
	if changes.Len() == 0 {
		return
	}
	bits := cmp.Or(x.mode, modeOf(info)).bits()
	if changes.Has("user") || changes.Has("group") {
		if !isLink { // so that the new owner never has the rights of the old mode
			_ = in.Chmod(name, bits&info.Mode())
		}
		uid, gid := x.ids()
		_ = in.Lchown(name, uid, gid) // a failure shows below
	}
	if !isLink {
		_ = in.Chmod(name, bits)
	}
	info, err = in.Lstat(name)
	must(err)
	left := x.differences(info)
	for key, value := range changes.All() {
		if !left.Has(key) {
			*r = r.With(py.Str(key), value)
			continue
		} else if r.Comment != "" {
			r.Comment += "; "
		}
		r.Status, r.Comment = failed, r.Comment+"Failed to change "+py.Str(key)+" to "+py.Str(value)
	}
}

// makeFolders makes a folder and those above it that are missing. Each is private until it has its owner and mode.
func (x access) makeFolders(name string) error {
	if name = path.Clean(name); system.IsDir(name) {
		return nil
	} else if err := x.makeFolders(path.Dir(name)); err != nil {
		return err
	}
	bits := fs.FileMode(0o777)
	if x.mode != "" {
		bits = 0o700
	}
	if err := os.Mkdir(name, bits); err != nil {
		return err
	}
	var r result
	if x.enforce(host{}, name, &r); r.Status == failed {
		return fmt.Errorf("%s: %s", name, r.Comment)
	}
	return nil
}
