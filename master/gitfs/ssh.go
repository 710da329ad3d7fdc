package gitfs

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/kevinburke/ssh_config"
	"github.com/skeema/knownhosts"
	"golang.org/x/crypto/ssh"
)

// sshTarget is where and as whom to connect.
type sshTarget struct {
	addr, user       string
	keys, knownHosts []string
}

// sshTarget reads the user's ssh configuration only for a remote without a key of its own, which Salt hands to ssh.
func (r *repo) sshTarget() (t sshTarget, err error) {
	e, settings := r.source.endpoint, new(ssh_config.Config)
	home, _ := os.UserHomeDir()
	if me, err := user.LookupId(strconv.Itoa(os.Getuid())); err == nil {
		home, t.user = cmp.Or(home, me.HomeDir), me.Username
	}
	if text, err := os.ReadFile(filepath.Join(home, ".ssh", "config")); r.source.KeyFile == "" && !errors.Is(err, fs.ErrNotExist) {
		if err == nil {
			settings, err = ssh_config.Decode(bytes.NewReader(text))
		}
		if err != nil {
			return t, fmt.Errorf("~/.ssh/config: %w", err)
		}
	}
	host := strings.Trim(e.Host, "[]")
	get := func(key string) string { value, _ := settings.Get(host, key); return value }
	for _, key := range []string{"ProxyCommand", "ProxyJump"} {
		if value := get(key); value != "" && value != "none" {
			return t, fmt.Errorf("~/.ssh/config: %s is not supported", key)
		}
	}
	files := func(given []string, usual ...string) (found []string) {
		if len(given) == 0 {
			given = usual
		}
		for _, name := range given {
			if rest, inHome := strings.CutPrefix(name, "~/"); inHome {
				name = filepath.Join(home, rest)
			}
			if _, err := os.Stat(name); !errors.Is(err, fs.ErrNotExist) {
				found = append(found, name)
			}
		}
		return found
	}
	port := cmp.Or(get("Port"), "22")
	if e.Port != 0 && e.Port != 22 {
		port = strconv.Itoa(e.Port)
	}
	t.addr, t.user = net.JoinHostPort(cmp.Or(strings.ReplaceAll(get("HostName"), "%h", host), host), port), cmp.Or(e.User, get("User"), t.user)
	identities, _ := settings.GetAll(host, "IdentityFile")
	if t.keys = files(identities, "~/.ssh/id_rsa", "~/.ssh/id_ecdsa", "~/.ssh/id_ed25519"); r.source.KeyFile != "" {
		t.keys = []string{r.source.KeyFile}
	}
	t.knownHosts = files(r.knownHosts, slices.Concat(strings.Fields(cmp.Or(get("UserKnownHostsFile"), "~/.ssh/known_hosts")), []string{"/etc/ssh/ssh_known_hosts"})...)
	return t, nil
}

func (t sshTarget) clientConfig(passphrase string) (*ssh.ClientConfig, error) {
	var signers []ssh.Signer
	unusable := errors.New("there is no usable key for SSH; set privkey")
	for _, name := range t.keys {
		pem, err := os.ReadFile(name)
		var signer ssh.Signer
		if err == nil {
			signer, err = ssh.ParsePrivateKey(pem)
		}
		if _, locked := errors.AsType[*ssh.PassphraseMissingError](err); locked && passphrase != "" {
			signer, err = ssh.ParsePrivateKeyWithPassphrase(pem, []byte(passphrase))
		}
		if err != nil {
			unusable = fmt.Errorf("the key %s: %w", name, err)
		} else {
			signers = append(signers, signer)
		}
	}
	if len(signers) == 0 {
		return nil, unusable
	}
	known, err := knownhosts.NewDB(t.knownHosts...)
	if err != nil {
		return nil, err
	}
	return &ssh.ClientConfig{
		User: t.user, Auth: []ssh.AuthMethod{ssh.PublicKeys(signers...)}, HostKeyAlgorithms: known.HostKeyAlgorithms(t.addr),
		HostKeyCallback: func(host string, addr net.Addr, key ssh.PublicKey) error {
			err := known.HostKeyCallback()(host, addr, key)
			if knownhosts.IsHostKeyChanged(err) {
				return fmt.Errorf("the host key of %s is %s, and not the one in %q", host, ssh.FingerprintSHA256(key), t.knownHosts)
			} else if knownhosts.IsHostUnknown(err) {
				return fmt.Errorf("the host key of %s is unknown; if it is %s, add it to known_hosts", host, ssh.FingerprintSHA256(key))
			}
			return err
		},
	}, nil
}

func (r *repo) connectSSH(ctx context.Context) (origin, error) {
	target, err := r.sshTarget()
	if err != nil {
		return nil, err
	}
	settings, err := target.clientConfig(string(r.source.Passphrase))
	if err != nil {
		return nil, err
	}
	socket, err := dial(ctx, target.addr)
	if err != nil {
		return nil, err
	}
	conn, channels, requests, err := ssh.NewClientConn(socket, target.addr, settings)
	if err != nil {
		return nil, err
	}
	session, err := ssh.NewClient(conn, channels, requests).NewSession()
	if err != nil {
		return nil, err
	}
	// These fail only for a session that has started.
	in, _ := session.StdoutPipe()
	out, _ := session.StdinPipe()
	complaints, _ := session.StderrPipe()
	path := r.source.endpoint.Path
	if strings.HasPrefix(path, "/~") {
		path = path[1:]
	}
	return server{stream{in, out, func() string {
		text, _ := io.ReadAll(io.LimitReader(complaints, 500))
		return strings.TrimSpace(string(text))
	}}}, session.Start("git-upload-pack '" + strings.ReplaceAll(path, "'", `'\''`) + "'")
}
