//go:build unix

package main

import (
	"cmp"
	"os"
	"os/user"
	"strconv"
	"syscall"
)

// become honours Salt's option "user": root gives up its rights before any file is written.
func become(name string) error {
	if name == "" || os.Getuid() != 0 {
		return nil
	}
	account, err := user.Lookup(name)
	if err != nil || account.Uid == "0" {
		return err
	}
	names, err := account.GroupIds()
	if err != nil {
		return err
	}
	var groups []int
	for _, text := range append(names, account.Gid, account.Uid) {
		id, err := strconv.Atoi(text)
		if err != nil {
			return err
		}
		groups = append(groups, id)
	}
	gid, uid := groups[len(names)], groups[len(names)+1]
	return cmp.Or(syscall.Setgroups(groups[:len(names)]), syscall.Setgid(gid), syscall.Setuid(uid), os.Setenv("HOME", account.HomeDir))
}
