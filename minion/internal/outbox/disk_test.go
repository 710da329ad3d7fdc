package outbox

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"testing"

	"github.com/saltwire/saltwire/payload"
)

// Files of version 1 must open in every later release.
func TestAFileOfVersion1IsRead(t *testing.T) {
	data := []byte("\x85\xa7version\x01\xa4kind\xa5event\xa6master\xa6a:4506\xa3jid\xa0\xa4load\x81\xa3tag\xa1t")
	r, err := decode(binary.BigEndian.AppendUint32(data, crc32.ChecksumIEEE(data)))
	if got := fmt.Sprint(r, err); got != `{1 event a:4506  {"tag":"t"}} <nil>` {
		t.Errorf("got %s", got)
	}
	data[9] = 2
	if _, err := decode(binary.BigEndian.AppendUint32(data, crc32.ChecksumIEEE(data))); !errors.Is(err, errNewer) {
		t.Errorf("version 2: %v", err)
	}
}

func FuzzDecode(f *testing.F) {
	seed, _ := record{Kind: kindReturn, Load: new(payload.Builder).Build()}.encode()
	f.Add(seed[:len(seed)-crc32.Size])
	f.Fuzz(func(t *testing.T, data []byte) {
		r, err := decode(binary.BigEndian.AppendUint32(bytes.Clone(data), crc32.ChecksumIEEE(data)))
		if err != nil {
			return
		}
		encoded, _ := r.encode()
		if again, err := decode(encoded); err != nil || again.Kind != r.Kind || !bytes.Equal(again.Load, r.Load) {
			t.Errorf("%v became %v, %v", r, again, err)
		}
	})
}
