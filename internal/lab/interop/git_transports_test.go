//go:build salt

package interop

import (
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/cgi"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"

	"github.com/saltwire/saltwire/internal/lab/saltlab"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/master"
)

// serveConnections returns the address of a listener on loopback.
func serveConnections(t *testing.T, serve func(net.Conn)) string {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	t.Cleanup(func() { _ = l.Close() })
	go func() {
		for conn, err := l.Accept(); err == nil; conn, err = l.Accept() {
			go func() { defer conn.Close(); serve(conn) }()
		}
	}()
	return l.Addr().String()
}

// pipeGit runs the real git between two streams.
func pipeGit(t *testing.T, stream io.ReadWriter, complaints io.Writer, args ...string) {
	cmd := exec.CommandContext(t.Context(), "git", args...)
	in, _ := cmd.StdinPipe()
	go func() { _, _ = io.Copy(in, stream); _ = in.Close() }()
	cmd.Stdout, cmd.Stderr = stream, complaints
	_ = cmd.Run() // the client reports a failure
}

// serveSSH admits one key. It has two host keys, and returns the one that Go's client would not choose by itself.
func serveSSH(t *testing.T, user ssh.PublicKey) (addr string, host ssh.PublicKey) {
	settings := &ssh.ServerConfig{PublicKeyCallback: func(c ssh.ConnMetadata, key ssh.PublicKey) (*ssh.Permissions, error) {
		if c.User() != "git" || !slices.Equal(key.Marshal(), user.Marshal()) {
			return nil, errors.New("another key")
		}
		return new(ssh.Permissions), nil
	}}
	first, _ := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	_, second, _ := ed25519.GenerateKey(nil)
	for _, key := range []any{first, second} {
		signer, err := ssh.NewSignerFromKey(key)
		check(t, err)
		settings.AddHostKey(signer)
		host = signer.PublicKey()
	}
	return serveConnections(t, func(conn net.Conn) {
		_, channels, requests, err := ssh.NewServerConn(conn, settings)
		if err != nil {
			return
		}
		go ssh.DiscardRequests(requests)
		for offer := range channels {
			channel, requests, _ := offer.Accept()
			if request := <-requests; request != nil && request.Reply(true, nil) == nil {
				pipeGit(t, channel, channel.Stderr(), "upload-pack", strings.Split(string(request.Payload[4:]), "'")[1])
				_ = channel.Close()
			}
		}
	}), host
}

func TestGitRemotesAreReachedByEachTransport(t *testing.T) {
	repository, home := saltlab.NewRepository(t), t.TempDir()
	t.Setenv("HOME", home)
	git, err := exec.LookPath("git")
	check(t, err)
	backend := &cgi.Handler{Path: git, Args: []string{"http-backend"}, Env: []string{"GIT_HTTP_EXPORT_ALL=1", "GIT_PROJECT_ROOT=" + repository.Dir}}
	guarded := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if user, password, _ := r.BasicAuth(); user+password != "annsesame" {
			w.WriteHeader(http.StatusUnauthorized)
		} else {
			backend.ServeHTTP(w, r)
		}
	})
	plain, secure := httptest.NewServer(guarded), httptest.NewTLSServer(guarded)
	defer plain.Close()
	defer secure.Close()
	daemon := serveConnections(t, func(conn net.Conn) {
		pipeGit(t, conn, nil, "daemon", "--inetd", "--export-all", repository.Dir+"/.git")
	})

	_, private, _ := ed25519.GenerateKey(nil)
	signer, _ := ssh.NewSignerFromKey(private)
	open, _ := ssh.MarshalPrivateKey(private, "")
	locked, _ := ssh.MarshalPrivateKeyWithPassphrase(private, "", []byte("words"))
	known, hostKey := serveSSH(t, signer.PublicKey())
	changed, _ := serveSSH(t, signer.PublicKey())
	unknown, _ := serveSSH(t, signer.PublicKey())
	saltlab.WriteFiles(t, home+"/.ssh", map[string]string{
		"open": string(pem.EncodeToMemory(open)), "locked": string(pem.EncodeToMemory(locked)), "known_hosts": knownhosts.Line([]string{known, changed}, hostKey),
		"config": "Host 127.0.0.2\n HostName 127.0.0.1\n User git\n IdentityFile ~/.ssh/open\n Port " + strings.TrimPrefix(known, "127.0.0.1:"),
	})
	login, key := []saltlab.Options{{"user": "ann"}, {"password": "sesame"}}, []saltlab.Options{{"privkey": home + "/.ssh/locked"}, {"passphrase": "words"}}
	plainKey := []saltlab.Options{{"privkey": home + "/.ssh/open"}} // a passphrase is slow by design
	cases := []struct {
		url     string
		options []saltlab.Options
		fault   string
	}{
		{repository.URL(), nil, ""}, {"git://" + daemon + repository.Dir + "/.git", nil, ""},
		{plain.URL + "/.git", append(login, saltlab.Options{"insecure_auth": true}), ""}, {strings.Replace(plain.URL, "//", "//ann:sesame@", 1) + "/.git/", nil, ""},
		{"http://" + saltlab.Addr(saltlab.FreePort(t)) + "/.git", append(login, saltlab.Options{"insecure_auth": true}, saltlab.Options{"proxy": plain.URL}), ""},
		{secure.URL + "/.git", append(login, saltlab.Options{"ssl_verify": false}), ""}, {secure.URL + "/.git", login, "certificate"},
		{strings.Replace(plain.URL, "//", "//ann:guess@", 1) + "/.git", nil, "authentication required"},
		{"ssh://git@" + known + repository.Dir, key, ""}, {"127.0.0.2:" + repository.Dir, nil, ""}, {"ssh://git@" + known + repository.Dir, key[:1], "passphrase"},
		{"ssh://git@" + changed + repository.Dir, plainKey, "and not the one in"}, {"ssh://git@" + unknown + repository.Dir, plainKey, "is unknown"},
		{"ssh://git@" + known + home, plainKey, "does not appear to be a git repository"},
	}
	var masters []*master.Master
	var labs []*saltlab.Master
	for _, c := range cases {
		lab := saltlab.NewMaster(t, saltlab.Latest, saltlab.Options{"fileserver_backend": []string{"gitfs"}, "gitfs_remotes": []any{saltlab.Options{c.url: c.options}}})
		labs, masters = append(labs, lab), append(masters, runWithGit(t, lab))
	}
	large := strings.Repeat(rand.Text(), 100_000)
	for round, change := range []func(){
		func() {},
		func() {
			repository.Commit("master", map[string]string{"a": "1", "large": large + "1"})
			repository.Git("tag", "-am", "note", "v1")
		},
		func() {
			repository.Commit("dev", map[string]string{"a": "0"})
			repository.Commit("master", map[string]string{"a": "2", "large": large + "2"})
		},
		func() {
			repository.Git("branch", "-D", "dev")
			repository.Git("reset", "--hard", "v1")
			repository.Git("gc", "-q", "--prune=now")
		},
	} {
		change()
		want := []string{"[] ", "[base v1] 1", "[base dev v1] 2", "[base v1] 1"}[round]
		for i, m := range masters {
			_, err := m.Invoke(withPatience(t), master.Command{Call: job.Call{Fun: "fileserver.update"}})
			envs, _ := m.Config().Files.Envs(t.Context())
			end, _, _ := m.Config().Files.AppendChunk(t.Context(), nil, "base", "large", int64(len(large)), 10)
			if c, text := cases[i], fmt.Sprint(err); c.fault != "" && (!strings.Contains(text, c.fault) || strings.Contains(text, "guess")) {
				t.Errorf("%s: %v", c.url, err)
			} else if got := fmt.Sprintf("%v %s", envs, end); c.fault == "" && (err != nil || got != want) {
				t.Errorf("%s, round %d: %s, %v", c.url, round, got, err)
			}
		}
	}
	for i, lab := range labs[1:3] { // a later fetch has only what is new
		packs, _ := filepath.Glob(lab.CacheDir + "/saltwire/git/*/*/objects/pack/*.idx")
		size := int64(0)
		for _, pack := range packs {
			info, err := os.Stat(pack)
			check(t, err)
			size += (info.Size() - 1072) / 28
		}
		if size != 11 { // three commits, their trees and five files; a tag is fetched as its commit
			t.Errorf("%s: %d objects were fetched", cases[i+1].url, size)
		}
	}
}
