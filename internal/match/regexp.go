package match

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/dlclark/regexp2/v2"

	"github.com/saltwire/saltwire/internal/lazy"
)

const (
	// TimeLimit bounds one match of a regular expression.
	TimeLimit = time.Second
	// maxRegexp leaves room for an alternation of 10,000 long ids.
	maxRegexp = 1 << 20
	// safeSteps is work that ends well within TimeLimit, and so needs no clock.
	safeSteps = 1 << 24
)

// ErrTooCostly says that a match was given up, so its answer is unknown.
var ErrTooCostly = errors.New("the pattern takes too long to match")

// Regexp is a regular expression in Python's syntax. It is safe for concurrent use.
type Regexp struct {
	start  engines
	whole  func() (engines, error)
	groups int
	names  map[string]int
}

// engines holds one expression twice. Go's engine is faster and takes linear
// time, but agrees with Python only on printable ASCII and lacks look-around.
type engines struct {
	linear       *regexp.Regexp  // nil if the expression needs more
	backtracking *regexp2.Regexp // for texts of up to short bytes
	short        int
	// timed starts a clock goroutine that all of the process shares, and that ends two seconds after its last use.
	timed func() (*regexp2.Regexp, error)
}

// CompileRegexp reads a pattern as Python's re module does.
func CompileRegexp(pattern string) (*Regexp, error) { return compileRegexp(pattern, `\A`) }

// CompileSearch is CompileRegexp for a match that may start anywhere, as in re.search.
func CompileSearch(pattern string) (*Regexp, error) { return compileRegexp(pattern, "") }

func compileRegexp(pattern, anchor string) (*Regexp, error) {
	if len(pattern) > maxRegexp {
		return nil, fmt.Errorf("regular expression of %d bytes is over the limit of %d", len(pattern), maxRegexp)
	}
	var start engines
	t := translator{rest: pattern, names: map[string]int{}}
	body, err := t.translate()
	if err == nil {
		start, err = compile(anchor + body)
	}
	if err != nil {
		return nil, fmt.Errorf("regular expression %.200q: %w", pattern, err)
	}
	whole := sync.OnceValues(func() (engines, error) { return compile(`\A` + body + `\z`) })
	return &Regexp{start: start, whole: whole, groups: t.groups, names: t.names}, nil
}

func compile(expr string) (engines, error) {
	backtracking, err := regexp2.Compile(expr)
	if err != nil {
		return engines{}, err
	}
	timed := sync.OnceValues(func() (*regexp2.Regexp, error) {
		re, err := regexp2.Compile(expr)
		if err == nil {
			re.MatchTimeout = TimeLimit
		}
		return re, err
	})
	linear, _ := regexp.Compile(expr)
	return engines{linear, backtracking, shortText(expr), timed}, nil
}

// repeatedGroup finds what may take exponential time, and the comments that could hide it.
var repeatedGroup = lazy.Regexp(`\)\s*[*+{]|#`)

// shortText returns a length up to which no text can take expr more than safeSteps,
// or -1. It counts characters without parsing, which can only overestimate.
func shortText(expr string) int {
	if repeatedGroup().MatchString(expr) {
		return -1
	}
	count := func(s string) float64 { return float64(strings.Count(expr, s)) }
	// Each alternative or option doubles the paths, and each repeat multiplies them by the text's length.
	doublings := count("|") + count("?") - count("(?") + count(`\(?`)
	repeats := count("*") + count("+") + count("{") + 1 // and walking one path
	if !strings.HasPrefix(expr, `\A`) {
		repeats++
	}
	return int(math.Pow(safeSteps/float64(len(expr)+1)/math.Exp2(doublings), 1/repeats)) - 2
}

// MatchStart reports whether the expression matches at the start of s, as
// re.match does. A match that is given up counts as none.
func (r *Regexp) MatchStart(s string) bool {
	ok, _ := r.TryStart(s)
	return ok
}

// MatchWhole is MatchStart for all of s, as re.fullmatch does.
func (r *Regexp) MatchWhole(s string) bool {
	ok, _ := r.TryWhole(s)
	return ok
}

// TryStart is MatchStart for a caller to whom no match would grant something,
// such as a deny list. Its error is ErrTooCostly.
func (r *Regexp) TryStart(s string) (bool, error) { return r.start.match(s) }

// TryWhole is to MatchWhole what TryStart is to MatchStart.
func (r *Regexp) TryWhole(s string) (bool, error) {
	whole, err := r.whole()
	if err != nil {
		return false, ErrTooCostly
	}
	return whole.match(s)
}

func (e engines) match(s string) (bool, error) {
	if e.linear != nil && printableASCII(s) {
		return e.linear.MatchString(s), nil
	}
	re, err := e.backtracker(s)
	if err != nil {
		return false, ErrTooCostly
	}
	ok, err := re.MatchString(s)
	if err != nil {
		return false, ErrTooCostly
	}
	return ok, nil
}

func (e engines) backtracker(s string) (*regexp2.Regexp, error) {
	if len(s) > e.short {
		return e.timed()
	}
	return e.backtracking, nil
}

func printableASCII(s string) bool {
	for i := range len(s) {
		if s[i] < ' ' || s[i] > '~' {
			return false
		}
	}
	return true
}
