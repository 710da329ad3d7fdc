//go:build unix

package saltlab

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// wrappedLogin runs Salt's auth/pam.py, which opens libpam by its name. Preloading does not catch that, so the name
// is led to the wrapper. Nothing of PAM is called unless each of Salt's functions is the wrapper's, and that is switched on.
const wrappedLogin = `import ctypes, ctypes.util, os, runpy, sys
library = os.environ["LD_PRELOAD"]
ctypes.util.find_library = {"pam": library, "c": "libc.so.6"}.get
salts, wrapper = runpy.run_path(sys.argv[1]), ctypes.CDLL(library)
for name in "pam_start", "pam_authenticate", "pam_acct_mgmt", "pam_end":
    if len({ctypes.cast(f, ctypes.c_void_p).value for f in (salts[name.upper()], getattr(wrapper, name))}) > 1:
        sys.exit(name + " is not the wrapper's")
if not os.path.isfile(os.environ.get("PAM_WRAPPER_RUNTIME_DIR", "/none") + "/lab"):
    sys.exit("the wrapper is not switched on")
if sys.argv[2:] == ["check"]:
    sys.exit(0)
runpy.run_path(sys.argv[1], run_name="__main__")
`

// WrapPAM returns the options that give a release's login "pam" a PAM of its own, which knows only these users with their
// passwords. It fails, without a login, if the wrapper would not be used. A master that lacks the options asks the host's PAM.
func WrapPAM(t TB, release string, passwords map[string]string) Options {
	t.Helper()
	_, err := InstallServers(context.Background())
	check(t, err)
	dir, library, users := TempDir(t), lastOf(pamWrapperFiles), ""
	for user, password := range passwords {
		users += user + ":" + password + ":lab\n"
	}
	rule := fmt.Sprintf(" required %s/pam_wrapper/pam_matrix.so passdb=%s/users\n", filepath.Dir(library), dir)
	WriteFiles(t, dir, map[string]string{"users": users, "services/lab": "auth" + rule + "account" + rule, "login.py": wrappedLogin})
	run, bin := filepath.Join(dir, "run"), Bin(t, release)
	script := fmt.Sprintf("#!/bin/sh\nLD_PRELOAD=%s PAM_WRAPPER=1 PAM_WRAPPER_SERVICE_DIR=%s/services exec '%s/python' %[2]s/login.py \"$@\"\n", library, dir, bin)
	check(t, os.WriteFile(run, []byte(script), 0o700))

	module := lastOf(filepath.Join(bin, "../lib/python*/site-packages/salt/auth/pam.py"))
	source, err := os.ReadFile(module)
	if check(t, err); !strings.Contains(string(source), `return __opts__.get("auth.pam.python")`) {
		t.Fatalf("saltlab: Salt %s would not run the wrapper", release)
	}
	Exec(t, "", run, module, "check").succeeded(t, "the check of the wrapped PAM")
	return Options{"auth.pam.python": run, "auth.pam.service": "lab"}
}
