package saltapi_test

import (
	"os"
	"path/filepath"
	"testing"
	"testing/fstest"

	"github.com/saltwire/saltwire/client/saltapi"
	"github.com/saltwire/saltwire/internal/lab/bubble"
	ct "github.com/saltwire/saltwire/internal/lab/clienttest"
)

func TestADashboardsFilesNeedNoLogin(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		app := filepath.Join(t.TempDir(), "index.html")
		ct.Check(t, os.WriteFile(app, []byte("<p>the app"), 0o600))
		g := serve(t, saltapi.Config{App: app, StaticPath: "/files", Static: fstest.MapFS{"js/a.js": {Data: []byte("go()")}, ".git/config": {}}})
		const anonymous, browser = "X-Auth-Token: ", "Accept: text/html,application/xml;q=0.9,*/*;q=0.8"
		for _, line := range []string{"GET /", "GET /app/deep/link", "GET /minions", "GET /anything"} {
			expect(t, line, g.Do(t, line, "", anonymous, browser), 200, "the app")
		}
		expect(t, "a script", g.Do(t, "GET /", "", anonymous, "Accept: application/json, */*"), 200, "Welcome")
		expect(t, "a stream", g.Do(t, "GET /events", "", anonymous, browser), 401)
		expect(t, "a file", g.Do(t, "GET /files/js/a.js", "", anonymous, browser), 200, "go()", "Content-Type: text/javascript; charset=utf-8")
		for _, line := range []string{"GET /files/js", "GET /files/", "GET /files/.git/config", "GET /files/%2e%2e/index.html"} {
			expect(t, line, g.Do(t, line, "", anonymous), 404)
		}
	})
}

func TestAFunctionThatExistsNowhereIsNoSuccess(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		g := serve(t, saltapi.Config{})
		for _, kind := range []string{"runner", "wheel"} {
			expect(t, kind, g.Do(t, "POST /", `{"client": "`+kind+`", "fun": "no.such"}`), 400, "no_function", "'no.such' is not available")
		}
	})
}
