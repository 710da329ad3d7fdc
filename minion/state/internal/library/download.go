package library

import (
	"cmp"
	"context"
	"encoding/hex"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/saltwire/saltwire/channel/message"
	"github.com/saltwire/saltwire/internal/hashtype"
)

// downloadTime is Salt's http_request_timeout.
const downloadTime = time.Hour

func isWeb(source string) bool {
	return strings.HasPrefix(source, "http://") || strings.HasPrefix(source, "https://")
}

// readHash reads source_hash, which must be the hash itself.
func (o *origin) readHash(source string) {
	named, sum, isNamed := strings.Cut(o.Text("source_hash"), "=")
	if !isNamed {
		sum = named
	}
	sum = strings.ToLower(strings.TrimSpace(sum))
	kind := map[int]string{32: "md5", 40: "sha1", 56: "sha224", 64: "sha256", 96: "sha384", 128: "sha512"}[len(sum)]
	if _, err := hex.DecodeString(sum); err != nil || kind == "" || isNamed && strings.TrimSpace(named) != kind {
		o.Refuse("source_hash", "a hash, such as sha256=HEX")
	}
	if parsed, err := url.Parse(source); err != nil || parsed.User != nil {
		o.Refuse("source", "a URL without a password")
	}
	for _, name := range []string{"proxy_host", "ca_bundle"} {
		if o.Run.Parts.Options.Get(name).Truthy() {
			o.Lack("a download under the option %s is not supported", name)
		}
	}
	o.sum = message.Hash{Type: kind, Sum: sum}
}

// mismatch is a download whose hash is not the promised one.
type mismatch struct {
	promised message.Hash
	found    string
}

func (m mismatch) Error() string { return m.about("the download") }

func (m mismatch) about(what string) string {
	return fmt.Sprintf("Specified %s checksum for %s (%s) does not match actual checksum (%s)", m.promised.Type, what, m.promised.Sum, m.found)
}

func download(ctx context.Context, source string, promised message.Hash, w io.Writer) error {
	ctx, cancel := context.WithTimeout(ctx, downloadTime)
	defer cancel()
	newHash, hashErr := hashtype.Lookup(promised.Type)
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, source, nil)
	if err = cmp.Or(err, hashErr); err != nil {
		return err
	}
	// The hash is that of the bytes as they are served. Like Salt, this takes no proxy from the environment.
	client := http.Client{Transport: &http.Transport{DisableCompression: true, DisableKeepAlives: true, ResponseHeaderTimeout: 5 * time.Minute}}
	response, err := client.Do(request)
	if err != nil {
		return fmt.Errorf("the download has failed: %w", err)
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("the download of %s has failed with the status %d", source, response.StatusCode)
	}
	sum := newHash()
	if _, err := io.Copy(io.MultiWriter(w, sum), response.Body); err != nil {
		return err
	} else if found := hex.EncodeToString(sum.Sum(nil)); found != promised.Sum {
		return mismatch{promised, found}
	}
	return nil
}
