package event

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/vmihailenco/msgpack/v5/msgpcode"

	"github.com/saltwire/saltwire/payload"
	"github.com/saltwire/saltwire/retry"
)

// MaxTag is the length of the longest tag, in bytes.
const MaxTag = 64 << 10

const (
	stampKey   = "_stamp"
	stampSize  = 26 // as in 2027-01-01T08:48:06.089855
	stampEntry = 1 + len(stampKey) + 1 + stampSize
	// separator ends the tag on the wire.
	separator = "\n\n"
)

var (
	// ErrInvalid reports an event that Salt's readers could not read.
	ErrInvalid = retry.Mark(errors.New("invalid event"), retry.Permanent)
	// ErrClosed reports the use of a Bus, Client or Subscription after Close.
	ErrClosed = retry.Mark(errors.New("event stream is closed"), retry.Permanent)
)

// Event is one message on a bus. All subscribers share its Data, so none may change it.
type Event struct {
	Tag string `json:"tag"`
	// Data is a map. When firing, nil means an empty one.
	Data payload.Raw `json:"data"`
}

// New encodes data, a map or a struct, as [payload.Marshal] does.
func New(tag string, data any) (Event, error) {
	raw, err := payload.Marshal(data)
	if err != nil {
		return Event{}, fmt.Errorf("%w %.80q: %w", ErrInvalid, tag, err)
	}
	return Event{Tag: tag, Data: raw}.checked()
}

// Time returns when the event was fired, by its writer's clock. It reports false
// if the event has no readable stamp.
func (e Event) Time() (time.Time, bool) {
	stamp, _ := e.Data.Get(stampKey).Text()
	t, err := time.Parse("2006-01-02T15:04:05", stamp)
	if err != nil {
		t, err = time.Parse(time.RFC3339, stamp) // Salt 3008 adds the zone
	}
	return t.UTC(), err == nil
}

// checked returns e, with an empty map for no data, if it can go on a bus.
func (e Event) checked() (Event, error) {
	if len(e.Data) == 0 || len(e.Data) == 1 && e.Data.IsNil() {
		e.Data = payload.AppendMapHeader(nil, 0)
	}
	var problem error
	switch {
	case e.Tag == "" || len(e.Tag) > MaxTag || !utf8.ValidString(e.Tag):
		problem = fmt.Errorf("a tag is 1 to %d bytes of UTF-8", MaxTag)
	case strings.Contains(e.Tag, separator) || strings.HasSuffix(e.Tag, "\n"):
		problem = errors.New("a tag cannot hold an empty line or end in a line break")
	case e.Data.Kind() != payload.KindMap:
		problem = fmt.Errorf("the data is %v, not a map", e.Data.Kind())
	default:
		_, problem = payload.Parse(e.Data)
	}
	if problem != nil {
		return Event{}, fmt.Errorf("%w %.80q: %w", ErrInvalid, e.Tag, problem)
	}
	return e, nil
}

// stamped checks e and returns a copy that carries the present time.
func (e Event) stamped() (Event, error) {
	e, err := e.checked()
	if err != nil {
		return e, err
	}
	if e.Data.Get(stampKey) != nil { // as in the return of a real minion
		var room [stampSize + 1]byte
		stamp := appendStamp(room[:0], time.Now())
		e.Data = new(payload.Builder).Grow(len(e.Data)+stampEntry).Copy(e.Data, stampKey).Raw(stampKey, stamp).Build()
		return e, nil
	}
	entries := e.Data.Entries()
	data := payload.AppendMapHeader(make([]byte, 0, 5+len(entries)+stampEntry), e.Data.Len()+1)
	e.Data = appendStamp(payload.AppendString(append(data, entries...), stampKey), time.Now())
	return e, nil
}

// appendStamp adds the stamp's value, in the form of Salt 3006 and 3007,
// which readers of every release take.
func appendStamp(dst []byte, t time.Time) []byte {
	dst = append(dst, msgpcode.FixedStrLow|stampSize)
	dst = t.UTC().AppendFormat(dst, time.RFC3339) // much the quickest layout
	zone := len(dst) - 1
	dst = strconv.AppendInt(dst[:zone], int64(1e6+t.Nanosecond()/1e3), 10)
	dst[zone] = '.' // over the 1 that kept the fraction's leading zeros
	return dst
}
