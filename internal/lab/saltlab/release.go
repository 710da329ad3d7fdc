//go:build unix

package saltlab

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
)

// The releases that the project is tested against.
const (
	V3006  = "3006.30"
	V3007  = "3007.17"
	V3008  = "3008.7"
	Latest = V3008
	// StaleSessionKey is a release whose minion keeps an old session key after signing in again.
	StaleSessionKey = "3006.12"
	// Protocol2 is a release that speaks only protocol 2.
	Protocol2 = "3007.1"
)

// Supported returns the newest release of each supported series.
func Supported() []string { return []string{V3006, V3007, V3008} }

// libraries are named because some releases declare none when built from source.
const libraries = "msgpack pyzmq cryptography pycryptodomex jinja2 pyyaml markupsafe requests " +
	"distro psutil packaging looseversion jmespath cherrypy tornado aiohttp"

var releaseForm = regexp.MustCompile(`^\d{4}\.\d+(rc\d+)?$`)

// Bin returns the folder with a release's programs and its python.
func Bin(t TB, release string) string {
	t.Helper()
	bin, err := Install(context.Background(), release)
	check(t, err)
	return bin
}

// Install puts a release into the user's cache folder unless it is there, and
// returns its bin folder. Packages come from the index that pip or uv is set to
// use. SALTWIRE_PYTHON picks the interpreter.
func Install(ctx context.Context, release string) (string, error) {
	if !releaseForm.MatchString(release) {
		return "", fmt.Errorf("%q is not a Salt release such as %s", release, Latest)
	}
	cache, err := os.UserCacheDir()
	if err == nil {
		cache = filepath.Join(cache, "saltwire", "salt")
		err = install(ctx, cache, release)
	}
	if err != nil {
		return "", fmt.Errorf("install Salt %s: %w", release, err)
	}
	return filepath.Join(cache, release, "bin"), nil
}

func install(ctx context.Context, cache, release string) error {
	venv := filepath.Join(cache, release)
	done := filepath.Join(venv, "installed")
	if exists(done) {
		return nil
	}
	lock, err := lockFile(filepath.Join(cache, ".lock"), 0)
	if err != nil {
		return err
	}
	defer lock.Close()
	if exists(done) {
		return nil
	}
	python, err := findPython()
	if err != nil {
		return err
	}
	tools := filepath.Join(cache, "uv")
	uv, pip := filepath.Join(tools, "bin", "uv"), filepath.Join(tools, "bin", "pip")
	if !exists(uv) {
		err := runSteps(ctx, nil, []string{python, "-m", "venv", "--clear", tools}, []string{pip, "install", "-q", "uv"})
		if err != nil {
			return err
		}
	}
	// Some releases pin a certifi that mirrors lack. It is only a bundle of certificates.
	overrides := filepath.Join(cache, "overrides.txt")
	if err := os.WriteFile(overrides, []byte("certifi\n"), 0o600); err != nil {
		return err
	}
	add := []string{uv, "pip", "install", "-q", "--compile-bytecode", "-p", venv, "--override", overrides, "salt==" + release}
	err = runSteps(ctx, indexOfPip(ctx, pip),
		[]string{uv, "venv", "-q", "--clear", "-p", python, venv},
		append(add, strings.Fields(libraries)...),
		[]string{filepath.Join(venv, "bin", "salt"), "--version"})
	if err != nil {
		return err
	}
	return os.WriteFile(done, nil, 0o600)
}

// indexOfPip passes pip's index on to uv, which does not read pip's settings.
func indexOfPip(ctx context.Context, pip string) []string {
	if os.Getenv("UV_INDEX_URL") != "" || os.Getenv("UV_DEFAULT_INDEX") != "" {
		return nil
	}
	index := os.Getenv("PIP_INDEX_URL")
	if index == "" {
		out, _ := exec.CommandContext(ctx, pip, "config", "get", "global.index-url").Output()
		index = strings.TrimSpace(string(out))
	}
	if index == "" {
		return nil
	}
	return []string{"UV_DEFAULT_INDEX=" + index}
}

func findPython() (string, error) {
	if python := os.Getenv("SALTWIRE_PYTHON"); python != "" {
		return exec.LookPath(python)
	}
	for _, name := range []string{"python3.11", "python3.10", "python3"} {
		if path, err := exec.LookPath(name); err == nil {
			return path, nil
		}
	}
	return "", errors.New("found no python3 in PATH: install Python 3.11 with its venv module, or set SALTWIRE_PYTHON")
}

func runSteps(ctx context.Context, env []string, steps ...[]string) error {
	for _, words := range steps {
		cmd := exec.CommandContext(ctx, words[0], words[1:]...)
		cmd.Env = append(os.Environ(), env...)
		if out, err := cmd.CombinedOutput(); err != nil {
			return fmt.Errorf("%s: %w\n%s", strings.Join(words, " "), err, tail(string(out)))
		}
	}
	return nil
}

// lockFile holds an exclusive lock until the file is closed or the process ends.
func lockFile(path string, flags int) (*os.File, error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, err
	}
	f, err := os.OpenFile(path, os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(f.Fd()), syscall.LOCK_EX|flags); err != nil {
		_ = f.Close()
		return nil, fmt.Errorf("lock %s: %w", path, err)
	}
	return f, nil
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func tail(text string) string {
	lines := strings.Split(strings.TrimSpace(text), "\n")
	return strings.Join(lines[max(0, len(lines)-40):], "\n")
}

// PythonPath returns a folder, for PYTHONPATH, with packages that only some tests want beside a release.
func PythonPath(t TB, release string, packages ...string) string {
	t.Helper()
	venv := filepath.Dir(Bin(t, release))
	cache := filepath.Dir(venv)
	dir := filepath.Join(cache, release+"+"+strings.Join(packages, "+"))
	lock, err := lockFile(filepath.Join(cache, ".lock"), 0)
	check(t, err)
	defer lock.Close()
	if done := filepath.Join(dir, "installed"); !exists(done) {
		ctx, tools := context.Background(), filepath.Join(cache, "uv", "bin")
		add := append([]string{filepath.Join(tools, "uv"), "pip", "install", "-q", "-p", venv, "--target", dir}, packages...)
		check(t, runSteps(ctx, indexOfPip(ctx, filepath.Join(tools, "pip")), add))
		check(t, os.WriteFile(done, nil, 0o600))
	}
	return dir
}
