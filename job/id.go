package job

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"sync"
	"time"
	"unicode"
	"unicode/utf8"
)

const (
	idLayout          = "20060102150405.000000"
	maxIDLength       = 128
	maxMinionIDLength = 250 // a file name, with room for a suffix
)

// An IDSource makes jids. They rise strictly, because a minion drops a jid that
// it has seen. The zero value is ready, and safe for concurrent use.
type IDSource struct {
	// Unique adds "_" and nine random digits, in the form of Salt's unique_jid. Sources that
	// serve one fleet need it, or two jobs of the same microsecond would share a jid.
	Unique bool

	mu     sync.Mutex
	last   int64
	suffix string
}

// Next returns a new jid: the time in UTC, as 20 digits, and the suffix of Unique.
func (s *IDSource) Next() string {
	s.mu.Lock()
	s.last = max(s.last+1, time.Now().UnixMicro())
	at := time.UnixMicro(s.last)
	if s.Unique && s.suffix == "" {
		s.suffix = "_" + strconv.Itoa(100_000_000+rand.IntN(900_000_000))
	}
	s.mu.Unlock()
	return strings.Replace(at.UTC().Format(idLayout), ".", "", 1) + s.suffix
}

// IDTime returns the time in a jid of Salt's form: 20 digits, optionally followed by _ and more.
func IDTime(jid string) (time.Time, bool) {
	digits, _, _ := strings.Cut(jid, "_")
	if len(digits) != len(idLayout)-1 {
		return time.Time{}, false
	}
	// time.Parse would be most of what a list of jobs costs.
	var n [7]int
	for i, c := range []byte(digits) {
		if c < '0' || c > '9' {
			return time.Time{}, false
		}
		field := min(max(i/2-1, 0), 6)
		n[field] = 10*n[field] + int(c-'0')
	}
	t := time.Date(n[0], time.Month(n[1]), n[2], n[3], n[4], n[5], 1000*n[6], time.UTC)
	if _, month, day := t.Date(); int(month) != n[1] || day != n[2] || n[3] > 23 || n[4] > 59 || n[5] > 59 {
		return time.Time{}, false
	}
	return t, true
}

// ErrBadID is wrapped by the errors of [CheckID] and [CheckMinionID].
var ErrBadID = permanent("invalid id")

// CheckID reports why jid cannot name a job. A jid has up to 128 ASCII
// letters, digits and the signs _-.: and does not start with a dot, so that it
// is safe in file names, event tags and tag patterns.
func CheckID(jid string) error {
	return checkName("jid", jid, maxIDLength, func(r rune) bool {
		return r > unicode.MaxASCII || !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("_-.:", r)
	})
}

// CheckMinionID reports why id cannot name a minion. An id is up to 250 bytes
// of UTF-8 without slashes, backslashes or control characters. It does not
// start with a dot, as salt-key would not list such a key.
func CheckMinionID(id string) error {
	return checkName("minion id", id, maxMinionIDLength, func(r rune) bool {
		return r == '/' || r == '\\' || r == utf8.RuneError || unicode.IsControl(r)
	})
}

func checkName(what, name string, longest int, forbidden func(rune) bool) error {
	switch {
	case name == "":
		return fmt.Errorf("%w: the %s is empty", ErrBadID, what)
	case len(name) > longest:
		return fmt.Errorf("%w: %s %.40q... is longer than %d bytes", ErrBadID, what, name, longest)
	case name[0] == '.':
		return fmt.Errorf("%w: %s %q starts with a dot", ErrBadID, what, name)
	}
	if i := strings.IndexFunc(name, forbidden); i >= 0 {
		r, _ := utf8.DecodeRuneInString(name[i:])
		return fmt.Errorf("%w: %s %q contains %q", ErrBadID, what, name, r)
	}
	return nil
}
