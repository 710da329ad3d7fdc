package saltwire_test

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// readAll returns the files with an ending, by their paths.
func readAll(t *testing.T, ending string) map[string]string {
	t.Helper()
	files := map[string]string{}
	err := filepath.WalkDir(".", func(path string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(path, ending) {
			return err
		}
		text, err := os.ReadFile(path)
		files[path] = string(text)
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return files
}

// A block of Go in the manual is either a whole file, which is checked here, or an excerpt of one of ours.
func TestCodeInTheManualCompiles(t *testing.T) {
	squeeze := func(code string) string { return strings.Join(strings.Fields(code), " ") }
	var sources strings.Builder
	for _, text := range readAll(t, ".go") {
		sources.WriteString(squeeze(text))
	}
	blocks := 0
	for page, text := range readAll(t, ".md") {
		for i, block := range regexp.MustCompile("(?s)```go\n(.*?)```").FindAllStringSubmatch(text, -1) {
			if blocks++; !strings.HasPrefix(block[1], "package ") {
				if !strings.Contains(sources.String(), squeeze(block[1])) {
					t.Errorf("%s: this is in no Go file:\n%s", page, block[1])
				}
				continue
			}
			file := filepath.Join(t.TempDir(), fmt.Sprintf("block%d.go", i+1))
			if err := os.WriteFile(file, []byte(block[1]), 0o600); err != nil {
				t.Fatal(err)
			}
			if out, err := exec.CommandContext(t.Context(), "go", "vet", file).CombinedOutput(); err != nil {
				t.Errorf("%s: %s", page, out)
			}
		}
	}
	if blocks == 0 {
		t.Error("the manual has no code")
	}
}

func TestLinksInTheManualLeadToFiles(t *testing.T) {
	for page, text := range readAll(t, ".md") {
		for _, link := range regexp.MustCompile(`\]\(([\w./-]+)[)#]`).FindAllStringSubmatch(text, -1) {
			if _, err := os.Stat(filepath.Join(filepath.Dir(page), link[1])); err != nil {
				t.Errorf("%s: %v", page, err)
			}
		}
	}
}
