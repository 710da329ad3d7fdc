package syndic_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/saltwire/saltwire/master/syndic"
)

func load(t *testing.T, master, minion string) (syndic.Config, error) {
	dir := t.TempDir()
	for name, text := range map[string]string{"master": master, "minion": "id: east\nroot_dir: " + dir + "\n" + minion} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return syndic.LoadConfig(dir, nil)
}

func TestTheLinkIsThatOfTheMinionsFile(t *testing.T) {
	cfg, err := load(t, "syndic_master: [a, b]\nsyndic_master_port: 7\nid: lower\npublish_port: 8\ntransport: ws\nsign_pub_messages: false\nopen_mode: true\nsyndic_mode: Cluster", "transport: tcp")
	if err != nil {
		t.Fatal(err)
	}
	got := fmt.Sprintln(cfg.ID, cfg.Masters, cfg.PublishPort, cfg.Transport.Protocol.Name(), cfg.Security.InsecureUnsignedPublishes, cfg.Trust.InsecureAnyKey, cfg.JobsOnly)
	if want := "east [a:7 b:7] 0 tcp false false true\n"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestAnUpperMasterMustBeNamed(t *testing.T) {
	if _, err := load(t, "id: lower", ""); err == nil || !strings.Contains(err.Error(), "syndic_master") {
		t.Errorf("got %v", err)
	}
}
