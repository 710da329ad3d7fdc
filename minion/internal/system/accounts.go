package system

import (
	"context"
	"os"
	"strconv"
	"strings"
)

// Account is an entry of the database of users or of groups. A group has only a name and an id.
type Account struct {
	Name, Home string
	ID, GID    int
}

// LookupUser takes a name or a number.
func LookupUser(ctx context.Context, key string) (Account, bool) { return lookup(ctx, "passwd", key) }

// LookupGroup takes a name or a number.
func LookupGroup(ctx context.Context, key string) (Account, bool) { return lookup(ctx, "group", key) }

// lookup asks getent for what the file lacks, as a program without cgo knows nothing of a directory service.
func lookup(ctx context.Context, database, key string) (Account, bool) {
	find := func(entries string) (Account, bool) {
		for line := range strings.Lines(entries) {
			if f := append(strings.Split(strings.TrimSpace(line), ":"), "", "", "", "", ""); key != "" && (f[0] == key || f[2] == key) {
				id, err := strconv.Atoi(f[2])
				gid, _ := strconv.Atoi(f[3])
				return Account{Name: f[0], Home: f[5], ID: id, GID: gid}, err == nil
			}
		}
		return Account{}, false
	}
	file, _ := os.ReadFile("/etc/" + database)
	if account, found := find(string(file)); found {
		return account, true
	}
	entry, _ := Ask(ctx, "getent", database, "--", key)
	return find(entry.Stdout)
}
