//go:build unix

package saltlab

import (
	"context"
	"os"
	"path/filepath"
)

const pepperRelease = "0.7.6"

// Pepper returns the program pepper, an independent client of salt-api. It is installed
// on first use, apart from Salt, whose outputters it would otherwise load.
func Pepper(t TB) string {
	t.Helper()
	bin := Bin(t, Latest)
	cache := filepath.Dir(filepath.Dir(bin))
	venv, tools := filepath.Join(cache, "pepper-"+pepperRelease), filepath.Join(cache, "uv", "bin")
	lock, err := lockFile(filepath.Join(cache, ".lock"), 0)
	check(t, err)
	defer lock.Close()
	if done := filepath.Join(venv, "installed"); !exists(done) {
		ctx, uv := context.Background(), filepath.Join(tools, "uv")
		check(t, runSteps(ctx, indexOfPip(ctx, filepath.Join(tools, "pip")),
			[]string{uv, "venv", "-q", "--clear", "-p", filepath.Join(bin, "python"), venv},
			[]string{uv, "pip", "install", "-q", "--compile-bytecode", "-p", venv, "salt-pepper==" + pepperRelease, "setuptools<80"}))
		check(t, os.WriteFile(done, nil, 0o600))
	}
	return filepath.Join(venv, "bin", "pepper")
}
