package gitfs

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/go-git/go-git/v5/plumbing/format/pktline"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp"
	"github.com/go-git/go-git/v5/plumbing/transport"
	githttp "github.com/go-git/go-git/v5/plumbing/transport/http"
)

// silence is how long a server may neither send nor take anything. A fetch as a whole has no limit.
const silence = time.Minute

type watchedConn struct{ net.Conn }

func (c watchedConn) Read(p []byte) (int, error) {
	_ = c.SetDeadline(time.Now().Add(silence)) // Read has the same error
	return c.Conn.Read(p)
}

func (c watchedConn) Write(p []byte) (int, error) {
	_ = c.SetDeadline(time.Now().Add(silence))
	return c.Conn.Write(p)
}

// dial returns a connection that ends with the context.
func dial(ctx context.Context, addr string) (net.Conn, error) {
	conn, err := (&net.Dialer{Timeout: silence}).DialContext(ctx, "tcp", addr)
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	return watchedConn{conn}, nil
}

// connect returns a conversation whose connections end with the context.
func (r *repo) connect(ctx context.Context) (origin, error) {
	e := *r.source.endpoint
	switch e.Protocol {
	case "file":
		return openLocal(e.Path)
	case "ssh":
		return r.connectSSH(ctx)
	case "git":
		conn, err := dial(ctx, net.JoinHostPort(strings.Trim(e.Host, "[]"), strconv.Itoa(cmp.Or(e.Port, 9418))))
		if err != nil {
			return nil, err
		}
		request := packp.GitProtoRequest{RequestCommand: transport.UploadPackServiceName, Pathname: e.Path, Host: e.Host}
		return server{stream{in: conn, out: conn}}, request.Encode(conn)
	}
	web := &http.Transport{
		Proxy: http.ProxyFromEnvironment, TLSClientConfig: &tls.Config{InsecureSkipVerify: r.source.InsecureSkipVerify},
		DialContext: func(_ context.Context, _, addr string) (net.Conn, error) { return dial(ctx, addr) },
	}
	if proxy, _ := url.Parse(r.source.Proxy); r.source.Proxy != "" {
		web.Proxy = http.ProxyURL(proxy)
	}
	// They are taken out of the URL, which errors quote.
	var auth transport.AuthMethod
	if e.User+e.Password == "" {
		e.User, e.Password = r.source.User, r.source.Password
	}
	if e.User+e.Password != "" {
		auth, e.User, e.Password = &githttp.BasicAuth{Username: e.User, Password: e.Password}, "", ""
	}
	e.Path = strings.TrimSuffix(e.Path, "/")
	session, err := githttp.NewClient(&http.Client{Transport: web}).NewUploadPackSession(&e, auth)
	return server{session}, err
}

// stream is git's protocol on a connection. The transports of go-git for that take no context while they connect.
type stream struct {
	in  io.Reader
	out io.Writer
	// complaint returns what the other end has said about its failure.
	complaint func() string
}

func (s stream) AdvertisedReferencesContext(context.Context) (*packp.AdvRefs, error) {
	adv := packp.NewAdvRefs()
	switch err := adv.Decode(s.in); {
	case errors.Is(err, packp.ErrEmptyAdvRefs):
		return nil, transport.ErrEmptyRemoteRepository
	case err != nil && s.complaint != nil:
		return nil, fmt.Errorf("%w; the server says %q", err, s.complaint())
	case err != nil:
		return nil, err
	}
	transport.FilterUnsupportedCapabilities(adv.Capabilities)
	return adv, nil
}

func (s stream) UploadPack(_ context.Context, request *packp.UploadPackRequest) (*packp.UploadPackResponse, error) {
	if err := errors.Join(request.UploadRequest.Encode(s.out), request.UploadHaves.Encode(s.out, false), pktline.NewEncoder(s.out).EncodeString("done\n")); err != nil {
		return nil, err
	}
	response := packp.NewUploadPackResponse(request)
	return response, response.Decode(io.NopCloser(s.in))
}

// Close tells a server that waits for wishes that there are none, so that it logs no error.
func (s stream) Close() error { return pktline.NewEncoder(s.out).Flush() }
