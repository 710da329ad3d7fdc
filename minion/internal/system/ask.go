package system

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"unicode"
)

// Which finds a program as Salt does: along the PATH, and then in the usual folders. It returns "" if there is none.
func Which(name string) string {
	runs := func(path string) bool {
		_, err := exec.LookPath(path)
		return err == nil
	}
	if strings.ContainsRune(name, filepath.Separator) && runs(name) {
		return name
	} else if name == "" || filepath.IsAbs(name) {
		return ""
	}
	for _, dir := range append(filepath.SplitList(os.Getenv("PATH")), "/sbin", "/bin", "/usr/sbin", "/usr/bin", "/usr/local/sbin", "/usr/local/bin") {
		if path := filepath.Join(dir, name); filepath.IsAbs(path) && runs(path) {
			return path
		}
	}
	return ""
}

// Environment returns the minion's for a program. A program must not speak to systemd in the minion's name.
func Environment() []string {
	return slices.DeleteFunc(os.Environ(), func(e string) bool { return strings.HasPrefix(e, "NOTIFY_SOCKET=") })
}

// PlainLocale returns the variables with which Salt makes output fit for parsing.
func PlainLocale() []string {
	env := []string{"LANGUAGE=C"}
	for category := range strings.FieldsSeq("CTYPE NUMERIC TIME COLLATE MONETARY MESSAGES PAPER NAME ADDRESS TELEPHONE MEASUREMENT IDENTIFICATION") {
		env = append(env, "LC_"+category+"=C")
	}
	return env
}

// Answer is what a program has printed, without the space at the end, and its exit code.
type Answer struct {
	Stdout, Stderr string
	Code           int
}

// Ask runs one of the host's programs for its output. The error is [exec.ErrNotFound] if the host lacks it.
func Ask(ctx context.Context, program string, args ...string) (Answer, error) {
	path := Which(program)
	if path == "" {
		return Answer{Code: -1}, fmt.Errorf("%s: %w", program, exec.ErrNotFound)
	}
	cmd := exec.Command(path, args...)
	cmd.Dir, cmd.Env = "/", append(Environment(), append(PlainLocale(), "LC_ALL=C")...)
	stdout, stderr, err := Run(ctx, cmd, nil, false)
	if err != nil {
		return Answer{Code: -1}, fmt.Errorf("%s: %w", program, err)
	}
	text := func(output []byte) string {
		return strings.TrimRightFunc(strings.ToValidUTF8(string(output), "\uFFFD"), unicode.IsSpace)
	}
	return Answer{text(stdout), text(stderr), ExitCode(cmd.ProcessState)}, nil
}
