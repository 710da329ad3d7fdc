package system

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"github.com/saltwire/saltwire/internal/py"
	"github.com/saltwire/saltwire/internal/saltyaml"
	"github.com/saltwire/saltwire/payload"
)

// ReadYAML reads a file that has a map. A missing one gives nil.
func ReadYAML(file string) (payload.Raw, error) {
	text, err := os.ReadFile(file)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	data, err := saltyaml.LoadMap(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", file, err)
	}
	return py.Encode(data)
}

// DumpYAML writes a map in Salt's layout, and fails unless that can be read again.
func DumpYAML(data payload.Raw) (text string, err error) {
	if err = py.Try(func() { text = saltyaml.Dump(py.FromRaw(data), saltyaml.Style{}) + "\n" }); err == nil {
		_, err = saltyaml.LoadMap([]byte(text))
	}
	return text, err
}

// WriteYAML replaces a file by a map. A new file is private.
func WriteYAML(file string, data payload.Raw) error {
	text, err := DumpYAML(data)
	if err != nil {
		return fmt.Errorf("%s cannot be written as YAML: %w", file, err)
	}
	return ReplaceFile(file, 0o600, func(w io.Writer) error {
		_, err := io.WriteString(w, text)
		return err
	})
}
