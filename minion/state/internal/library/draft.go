package library

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"unicode/utf8"

	"github.com/pmezard/go-difflib/difflib"
	"golang.org/x/text/encoding/charmap"

	"github.com/saltwire/saltwire/internal/atomicfile"
)

// A draft is a file that is being written. It takes its place once it is whole, and has its owner and mode.
type draft struct {
	*os.File
	// temp is its name until then, if it has one.
	temp string
}

// newDraft has the mode less the umask.
func newDraft(dir string, bits fs.FileMode) (_ *draft, err error) {
	d := &draft{File: openNameless(dir, bits)}
	if d.File == nil {
		d.temp = atomicfile.TempName(dir)
		d.File, err = os.OpenFile(d.temp, os.O_RDWR|os.O_CREATE|os.O_EXCL, bits)
	}
	return d, err
}

func (d *draft) discard() {
	if _ = d.Close(); d.temp != "" {
		_ = os.Remove(d.temp)
	}
}

func (d *draft) reader() io.Reader { return io.NewSectionReader(d, 0, 1<<62) }

// commit puts the draft in the place of a file in its own folder.
func (d *draft) commit(ctx context.Context, name string, uid, gid int, bits fs.FileMode) error {
	info, err := d.Stat()
	if err != nil {
		return err
	}
	if ownUID, ownGID := idsOf(info); uid >= 0 && uid != ownUID || gid >= 0 && gid != ownGID {
		err = d.Chown(uid, gid)
	}
	if err != nil {
		return err
	} else if err = cmp.Or(d.Chmod(bits), d.Sync(), ctx.Err()); err == nil && d.temp == "" {
		d.temp = atomicfile.TempName(filepath.Dir(name))
		err = giveName(d.File, d.temp)
	}
	if err != nil {
		return err
	} else if err := os.Rename(d.temp, name); err != nil {
		return err
	}
	d.temp = ""
	relabel(ctx, name)
	return nil
}

// isBinary is Salt's guess from the start of a file.
func isBinary(head []byte) bool {
	// A character may be cut off at the end.
	whole := head
	for i := len(head) - 1; i >= max(0, len(head)-utf8.UTFMax+1); i-- {
		if !utf8.FullRune(head[i:]) {
			whole = head[:i]
		}
	}
	isUTF8, odd := utf8.Valid(whole), 0
	for _, b := range head {
		if b < ' ' && !strings.ContainsRune("\n\r\t\f\b", rune(b)) || b == 127 || b > 127 && !isUTF8 {
			odd++
		}
	}
	return bytes.IndexByte(head, 0) >= 0 || odd*10 > len(head)*3
}

// maxDiffed bounds each of two texts that are compared line by line.
const maxDiffed = 16 << 20

// describeChange returns Salt's diff of two contents that differ.
func describeChange(before, after io.Reader) string {
	const headSize = 512
	read := func(r io.Reader) (content []byte, binary bool) {
		content, err := io.ReadAll(io.LimitReader(r, headSize))
		if must(err); isBinary(content) {
			return nil, true
		}
		rest, err := io.ReadAll(io.LimitReader(r, maxDiffed))
		must(err)
		return append(content, rest...), false
	}
	a, wasBinary := read(before)
	b, binary := read(after)
	switch {
	case wasBinary && binary:
		return "Replace binary file"
	case wasBinary:
		return "Replace binary file with text file"
	case binary:
		return "Replace text file with binary file"
	case max(len(a), len(b)) > maxDiffed:
		return fmt.Sprintf("Replace text file of over %d MiB", maxDiffed>>20)
	}
	return unifiedDiff(textLines(a), textLines(b))
}

// textLines reads a line that is not UTF-8 as Latin-1.
func textLines(content []byte) (lines []string) {
	for line := range bytes.Lines(content) {
		if !utf8.Valid(line) {
			line, _ = charmap.ISO8859_1.NewDecoder().Bytes(line) // every byte is a character
		}
		lines = append(lines, string(line))
	}
	return lines
}

// unifiedDiff has the header with two empty names, which the library leaves out.
func unifiedDiff(a, b []string) string {
	text, _ := difflib.GetUnifiedDiffString(difflib.UnifiedDiff{A: a, B: b, Context: 3}) // it writes to memory
	return "--- \n+++ \n" + text
}
