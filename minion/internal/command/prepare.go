package command

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/saltwire/saltwire/internal/py"
	"github.com/saltwire/saltwire/internal/pytext"
	"github.com/saltwire/saltwire/minion/internal/function"
	"github.com/saltwire/saltwire/minion/internal/system"
	"github.com/saltwire/saltwire/minion/internal/values"
	"github.com/saltwire/saltwire/payload"
)

// loginTime bounds the login that finds a user's environment.
const loginTime = 10 * time.Second

// prepare also returns how Salt shows the command in a message.
func (c Command) prepare(ctx context.Context, inShell bool) (cmd *exec.Cmd, shown string, err error) {
	shell, _ := c.Shell.Text()
	if c.PythonShell.Kind() == payload.KindBool {
		inShell = c.PythonShell.Truthy()
	}
	umask, umaskErr := strconv.ParseUint(pytext.Str(c.Umask), 8, 9)
	switch {
	case strings.TrimFunc(c.Cmd, py.IsSpace) == "":
		return nil, "", function.Decline("cmd", "it is empty")
	case c.Shell != nil && !system.IsShell(shell):
		return nil, "", function.Decline("shell", "want the path of a program")
	case !c.PythonShell.IsNil() && c.PythonShell.Kind() != payload.KindBool:
		return nil, "", function.Decline("python_shell", "want True or False, found "+values.Describe(c.PythonShell))
	case !c.Umask.IsNil() && (umaskErr != nil || umask == 0):
		return nil, "", function.Decline("umask", "want up to three octal digits that are not all 0")
	}
	shell = cmp.Or(shell, system.DefaultShell())
	own, err := c.variables()
	if err != nil {
		return nil, "", err
	}
	home, _ := os.UserHomeDir()
	user, login, err := c.login(ctx, shell)
	if err != nil {
		return nil, "", err
	}
	env, err := c.environment(login, own, user)
	if err != nil {
		return nil, "", err
	}
	dir := c.Cwd
	if dir == "" {
		if dir = cmp.Or(user.Home, home); !system.IsDir(dir) {
			dir = string(filepath.Separator)
		}
	} else if !filepath.IsAbs(dir) || !system.IsDir(dir) {
		return nil, "", function.Worded(fmt.Sprintf("ERROR: Specified cwd '%s' either not absolute or does not exist", dir))
	}
	if cmd, shown = system.ShellCommand(shell, c.Cmd), c.Cmd; !inShell {
		if cmd, err = c.plain(env); err != nil {
			return nil, "", err
		}
		shown = pytext.Str(payload.Texts(cmd.Args))
	}
	if umask != 0 && cmd.Err == nil { // which Go can set only for its whole process
		cmd = exec.Command("/bin/sh", append([]string{"-c", fmt.Sprintf(`umask %o; exec "$@"`, umask), "sh", cmd.Path}, cmd.Args[1:]...)...)
	}
	if cmd.Dir, cmd.Env = dir, env; c.Runas != "" {
		err = system.RunAs(ctx, cmd, user)
	}
	return cmd, shown, err
}

// plain splits a command into a program and its arguments. As in Salt, the program is looked for along the command's own PATH.
func (c Command) plain(env []string) (_ *exec.Cmd, err error) {
	words := c.Words
	if words == nil {
		words, err = SplitWords(c.Cmd)
	}
	if err != nil || len(words) == 0 {
		return nil, function.Decline("cmd", fmt.Sprint(cmp.Or(err, errors.New("it is empty"))))
	}
	cmd := exec.Command(words[0], words[1:]...)
	if path, set := variable(env, "PATH"); !strings.Contains(words[0], "/") && (!set || path != os.Getenv("PATH")) {
		cmd.Err = fmt.Errorf("%s: %w", words[0], exec.ErrNotFound)
		for _, dir := range filepath.SplitList(cmp.Or(path, "/bin:/usr/bin")) {
			if found, err := exec.LookPath(filepath.Join(dir, words[0])); err == nil && filepath.IsAbs(dir) {
				cmd.Path, cmd.Err = found, nil
				break
			}
		}
	}
	return cmd, nil
}

// variable returns the last value of a name.
func variable(env []string, name string) (value string, set bool) {
	for _, e := range slices.Backward(env) {
		if value, set = strings.CutPrefix(e, name+"="); set {
			return value, true
		}
	}
	return "", false
}

// variables reads Env, which is a map, or a list of maps of one entry.
func (c Command) variables() (env []string, _ error) {
	items := slices.Collect(c.Env.Items())
	if c.Env.Truthy() && c.Env.Kind() != payload.KindMap && c.Env.Kind() != payload.KindList ||
		slices.ContainsFunc(items, func(item payload.Raw) bool { return item.Kind() != payload.KindMap || item.Len() != 1 }) {
		return nil, function.Decline("env", "want a map, or a list of maps of one entry each")
	}
	for key, value := range values.Overlay(append(items, c.Env)...).Fields() {
		name, _ := key.Text()
		if !values.IsText(key) || strings.Contains(name, "=") {
			return nil, function.Decline("env", "want names that are UTF-8 text without =")
		}
		if value.IsNil() {
			value = payload.Text("")
		}
		env = append(env, name+"="+pytext.Str(value))
	}
	return env, nil
}

// environment lists the variables from the weakest to the strongest.
func (c Command) environment(login, own []string, user system.Account) (env []string, _ error) {
	if !c.CleanEnv {
		env = system.Environment()
	}
	if env = slices.Concat(env, system.PlainLocale(), login, own); c.Runas != "" {
		env = append(env, "USER="+c.Runas, "HOME="+user.Home)
	}
	if path, set := variable(env, "PATH"); c.PrependPath != "" && !set {
		return nil, function.Decline("prepend_path", "the environment has no PATH")
	} else if c.PrependPath != "" {
		env = append(env, "PATH="+c.PrependPath+":"+path)
	}
	return env, nil
}

// User returns the one that Runas names, if it is set.
func (w Where) User(ctx context.Context) (system.Account, error) {
	if w.Runas == "" {
		return system.Account{}, nil
	}
	user, found := system.LookupUser(ctx, w.Runas)
	if !found || user.Name != w.Runas {
		return user, function.Worded("ERROR: User '" + w.Runas + "' is not available")
	}
	return user, nil
}

// login returns the variables that the user of Runas has after a login. As in Salt, there are none if that fails.
func (c Command) login(ctx context.Context, shell string) (user system.Account, env []string, err error) {
	if user, err = c.User(ctx); err != nil || c.Runas == "" {
		return user, nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, loginTime)
	defer cancel()
	const mark = "<<<environment>>>" // a profile may print something too
	cmd := exec.Command("su", "-s", shell, "-", c.Runas, "-c", "printf '"+mark+"'; env -0; printf '"+mark+"'")
	printed, _, _ := system.Run(ctx, cmd, nil, false)
	if parts := strings.Split(string(printed), mark); len(parts) == 3 {
		env = slices.DeleteFunc(strings.Split(parts[1], "\x00"), func(e string) bool { return !strings.Contains(e, "=") })
	}
	return user, env, nil
}
