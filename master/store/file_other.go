//go:build !linux

package store

import (
	"errors"
	"os"
	"slices"
)

func writeNew(path string, parts [][]byte) error {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, fileMode)
	if err != nil {
		return err
	}
	_, err = f.Write(slices.Concat(parts...))
	return errors.Join(err, f.Close())
}

func readFile(path string, _ int64) ([]byte, error) { return os.ReadFile(path) }

func renameNoReplace(from, to string) error { return renameByLink(from, to) }
