//go:build salt && haproxy

package interop

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/saltwire/saltwire/internal/lab/saltlab"
)

func TestTheManualsHAProxyFileWorks(t *testing.T) {
	manual, err := os.ReadFile("../../../docs/cluster.md")
	if err != nil {
		t.Fatal(err)
	}
	_, config, _ := strings.Cut(string(manual), "```haproxy\n")
	config, _, _ = strings.Cut(config, "```")
	_, urls := saltlab.StartNATS(t, 3, "")
	labs := saltlab.NewMembers(t, 3, saltlab.Options{"saltwire": saltlab.Options{"nats": urls}})
	request, publish := saltlab.FreePort(t), saltlab.FreePort(t)
	addresses := []string{"bind :4505", "bind " + saltlab.Addr(publish), "bind :4506", "bind " + saltlab.Addr(request)}
	for i, lab := range labs {
		host := fmt.Sprint("10.0.0.", i+1)
		addresses = append(addresses, host+":4505", saltlab.Addr(lab.PublishPort), host+":4506", saltlab.Addr(lab.RetPort))
		lab.Program = saltlab.Build(t, "github.com/saltwire/saltwire/examples/master")
		lab.Start()
	}
	if config = strings.NewReplacer(addresses...).Replace(config); strings.Contains(config, "10.0.0.") || strings.Contains(config, "bind :") {
		t.Fatalf("an address outside loopback is left:\n%s", config)
	}
	saltlab.NewService(t, "haproxy", "-f", config, request).Start()
	for _, release := range saltlab.Supported() {
		labs[0].NewMinion(release, release, saltlab.Options{"master_port": request, "publish_port": publish}).Start()
	}
	labs[2].AwaitMinions(saltlab.Supported()...)
	labs[0].Kill()
	labs[1].AwaitMinions(saltlab.Supported()...)
}
