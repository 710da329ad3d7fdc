package host

import (
	"context"
	"io/fs"
	"os"
	"strings"

	"github.com/saltwire/saltwire/internal/lookup"
	"github.com/saltwire/saltwire/minion/internal/function"
	"github.com/saltwire/saltwire/minion/internal/system"
	"github.com/saltwire/saltwire/minion/internal/values"
	"github.com/saltwire/saltwire/payload"
)

func fileFunctions() function.Table {
	type followArgs struct {
		pathArgs
		FollowSymlinks bool `default:"true"`
	}
	type statsArgs struct {
		pathArgs
		HashType       string
		FollowSymlinks bool `default:"true"`
	}
	type hashArgs struct {
		pathArgs
		Form string `default:"sha256"`
	}
	type linkArgs struct {
		pathArgs
		Canonicalize bool
	}
	type readArgs struct {
		pathArgs
		Binary payload.Raw
	}
	table := function.Table{
		"file.file_exists":      isOfType("Says whether a path is a regular file.", 0),
		"file.directory_exists": isOfType("Says whether a path is a folder.", fs.ModeDir),
		"file.diskusage":        ofPath("Returns the bytes in a file, or in all below a folder.", treeSize),
		"file.search":           function.OnHost(ofPath("Says whether a regular expression finds something in a file.", search)),
		"file.is_link": ofPath("Says whether a path is a symbolic link.", func(_ context.Context, name string, _ pathArgs) (bool, error) {
			_, err := os.Readlink(name)
			return err == nil, nil
		}),
		"file.readlink": ofPath("Returns where a symbolic link leads.", func(_ context.Context, name string, a linkArgs) (string, error) {
			if strings.Contains(name, "$") {
				return "", function.Decline("path", "it may name a variable")
			}
			next, err := os.Readlink(name)
			if a.Canonicalize {
				next = realPath(name, 0)
			}
			return next, err
		}),
		"file.readdir": ofPath("Lists the names in a folder.", func(_ context.Context, name string, _ pathArgs) ([]string, error) {
			dir, err := os.Open(name + "/.") // which fails at once for a pipe
			if err != nil {
				return nil, err
			}
			defer dir.Close()
			names, err := dir.Readdirnames(0)
			return append([]string{".", ".."}, names...), err
		}),
		"file.read": function.OnHost(ofPath("Returns a file's content.", func(_ context.Context, name string, a readArgs) (any, error) {
			text, err := content(name, values.IsTrue(a.Binary))
			if values.IsTrue(a.Binary) {
				return []byte(text), err
			}
			return text, err
		})),
		"file.stats": ofPath("Describes a file.", func(ctx context.Context, name string, a statsArgs) (map[string]any, error) {
			all, err := stats(ctx, name, a.FollowSymlinks)
			if err == nil && a.HashType != "" {
				all["sum"], err = hashOf(name, "hash_type", a.HashType)
			}
			return all, err
		}),
		"file.get_hash": ofPath("Returns a file's hash.", func(_ context.Context, name string, a hashArgs) (string, error) { return hashOf(name, "form", a.Form) }),
		"file.get_sum": ofPath("Returns a file's hash.", func(_ context.Context, name string, a hashArgs) (string, error) {
			if checkRegular(name) != nil {
				return "File not found", nil
			}
			return hashOf(name, "form", a.Form)
		}),
	}
	for _, field := range []string{"mode", "user", "group", "uid", "gid"} {
		table["file.get_"+field] = ofPath("Returns a file's "+field+".", func(ctx context.Context, name string, a followArgs) (any, error) {
			all, err := stats(ctx, name, a.FollowSymlinks)
			return all[field], err
		})
	}
	return function.Join(table, accountFunctions(), pathFunctions())
}

func accountFunctions() function.Table {
	type uidArgs struct {
		UID int `salt:"required"`
	}
	type gidArgs struct {
		GID int `salt:"required"`
	}
	type userArgs struct {
		User string `salt:"required"`
	}
	type groupArgs struct {
		Group string `salt:"required"`
	}
	return function.Table{
		"file.uid_to_user":  fact("Returns a user's name.", func(ctx context.Context, a uidArgs) (any, error) { return nameOr(ctx, system.LookupUser, a.UID), nil }),
		"file.gid_to_group": fact("Returns a group's name.", func(ctx context.Context, a gidArgs) (any, error) { return nameOr(ctx, system.LookupGroup, a.GID), nil }),
		"file.user_to_uid":  fact("Returns a user's number.", func(ctx context.Context, a userArgs) (any, error) { return idOf(ctx, system.LookupUser, a.User), nil }),
		"file.group_to_gid": fact("Returns a group's number.", func(ctx context.Context, a groupArgs) (any, error) {
			return idOf(ctx, system.LookupGroup, a.Group), nil
		}),
	}
}

// pathFunctions only compute.
func pathFunctions() function.Table {
	of := func(doc string, f func(string) string) *function.Function {
		return fact(doc, func(_ context.Context, a pathArgs) (string, error) { return f(a.Path), nil })
	}
	return function.Table{
		"file.normpath": of("Returns the shortest form of a path.", lookup.NormalPath),
		"file.dirname":  of("Returns a path without its last part.", lookup.DirName),
		"file.basename": of("Returns the last part of a path.", func(name string) string { return name[strings.LastIndexByte(name, '/')+1:] }),
		"file.join": fact("Joins the parts of a path.", func(_ context.Context, a pathsArgs) (string, error) {
			if len(a.Args) == 0 {
				return "", function.Decline("1", "want a path")
			}
			return lookup.JoinPaths("", a.Args...), nil
		}),
	}
}
