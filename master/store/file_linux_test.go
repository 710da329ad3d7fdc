package store

import (
	"bytes"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"
)

func TestAFileOfAnySizeIsWrittenWhole(t *testing.T) {
	source := rand.NewChaCha8([32]byte{})
	for _, size := range []int{0, 1, directFrom - 1, directFrom, directFrom + 1, directFrom + directBlock, 3*directFrom + directPiece - 1} {
		data, path := make([]byte, size), filepath.Join(t.TempDir(), "file")
		_, _ = source.Read(data)
		cut := rand.New(source).IntN(size + 1)
		if err := writeNew(path, [][]byte{data[:cut/1000], nil, data[cut/1000 : cut], data[cut:]}); err != nil {
			t.Fatal(err)
		}
		if got, err := os.ReadFile(path); !bytes.Equal(got, data) {
			t.Errorf("%d bytes, cut at %d, come back as %d: %v", size, cut, len(got), err)
		}
	}
}

func TestALargeWriteThatIsRefusedLeavesAllOfIt(t *testing.T) {
	path := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(path, nil, fileMode); err != nil {
		t.Fatal(err)
	}
	err := withFile("write", path, os.O_RDONLY, func(fd int) error {
		left := writeDirect(fd, [][]byte{make([]byte, directFrom)})
		if len(left) != 1 || len(left[0]) != directFrom {
			t.Errorf("%d parts are left", len(left))
		}
		return writeAll(fd, left)
	})
	if err == nil {
		t.Error("a file that is only readable was written")
	}
}
