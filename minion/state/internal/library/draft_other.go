//go:build !linux

package library

import (
	"context"
	"errors"
	"io/fs"
	"os"
)

func openNameless(string, fs.FileMode) *os.File { return nil }

func giveName(*os.File, string) error { return errors.ErrUnsupported }

func relabel(context.Context, string) {}
