package match

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/saltwire/saltwire/internal/lazy"
)

const maxGroupDepth = 200

var (
	globalFlags  = lazy.Regexp(`^\(\?([imsux]+)\)`)
	repeatCount  = lazy.Regexp(`^\{(?:(\d+)|(\d*),(\d*))\}`)
	namedGroup   = lazy.Regexp(`^\(\?P<([\pL_][\pL\pN_]*)>`)
	namedRef     = lazy.Regexp(`^\(\?P=([\pL_][\pL\pN_]*)\)`)
	condition    = lazy.Regexp(`^\(\?\(([\pL\pN_]+)\)`)
	comment      = lazy.Regexp(`^\(\?#[^)]*\)`)
	sharedGroup  = lazy.Regexp(`^\(\?(?:[=!>]|<[=!]|[imsx]*(?:-[imsx]+)?:)`)
	hexEscape    = lazy.Regexp(`^\\(?:x([[:xdigit:]]{2})|u([[:xdigit:]]{4})|U([[:xdigit:]]{8}))`)
	octalEscape  = lazy.Regexp(`^\\(0[0-7]{0,2}|[0-3][0-7]{2})`)
	numberedRef  = lazy.Regexp(`^\\([1-9][0-9]?)`)
	verboseSpace = lazy.Regexp(`^(?:[ \t\n\r\v\f]+|#.*)`)
)

// translator rewrites Python's syntax so that both engines read it as Python does.
type translator struct {
	rest    string
	out     strings.Builder
	groups  int
	names   map[string]int
	depth   int
	verbose bool
}

// translate returns the pattern as one group.
func (t *translator) translate() (string, error) {
	var letters strings.Builder
	for m := t.take(globalFlags()); m != nil; m = t.take(globalFlags()) {
		letters.WriteString(m[1])
	}
	flags := letters.String()
	t.verbose = strings.Contains(flags, "x")
	t.out.WriteString("(?" + strings.NewReplacer("x", "", "u", "").Replace(flags) + ":")
	for t.rest != "" {
		if err := t.item(); err != nil {
			return "", err
		}
	}
	if t.depth > 0 {
		return "", errors.New("missing )")
	}
	return t.out.String() + ")", nil
}

// take consumes a match of re, if the rest of the pattern starts with one.
func (t *translator) take(re *regexp.Regexp) []string {
	m := re.FindStringSubmatch(t.rest)
	if m != nil {
		t.rest = t.rest[len(m[0]):]
	}
	return m
}

func (t *translator) next() rune {
	r, width := utf8.DecodeRuneInString(t.rest)
	t.rest = t.rest[width:]
	return r
}

func (t *translator) literal(r rune) {
	if r < utf8.RuneSelf {
		fmt.Fprintf(&t.out, `\x%02x`, r)
	} else {
		t.out.WriteRune(r)
	}
}

func (t *translator) item() error {
	if t.verbose && t.take(verboseSpace()) != nil {
		return nil
	}
	switch t.rest[0] {
	case '\\':
		return t.escape(false)
	case '[':
		return t.set()
	case '(':
		return t.group()
	case '{':
		switch m := t.take(repeatCount()); {
		case m == nil:
			t.literal(t.next())
		case m[1] != "":
			t.out.WriteString(m[0])
		default:
			t.out.WriteString("{" + cmp.Or(m[2], "0") + "," + m[3] + "}")
		}
		return nil
	case ')':
		if t.depth--; t.depth < 0 {
			return errors.New("unbalanced )")
		}
	}
	t.out.WriteRune(t.next())
	return nil
}

func (t *translator) group() error {
	if t.take(comment()) != nil {
		return nil
	}
	if m := t.take(namedRef()); m != nil {
		return t.reference(`\k<%d>`, m[1])
	}
	if t.depth++; t.depth > maxGroupDepth {
		return fmt.Errorf("groups nest deeper than %d", maxGroupDepth)
	}
	if m := t.take(condition()); m != nil {
		return t.reference(`(?(%d)`, m[1])
	}
	if m := t.take(sharedGroup()); m != nil {
		t.out.WriteString(m[0])
		return nil
	}
	t.groups++
	if m := t.take(namedGroup()); m != nil {
		t.names[m[1]] = t.groups
	} else if t.next(); strings.HasPrefix(t.rest, "?") {
		return fmt.Errorf("unsupported group (%.3s", t.rest)
	}
	t.out.WriteByte('(')
	return nil
}

func (t *translator) reference(format, group string) error {
	n, err := strconv.Atoi(group)
	if err != nil {
		n = t.names[group]
	}
	if n < 1 || n > t.groups {
		return fmt.Errorf("unknown group %s", group)
	}
	fmt.Fprintf(&t.out, format, n)
	return nil
}

func (t *translator) set() error {
	t.out.WriteRune(t.next())
	if strings.HasPrefix(t.rest, "^") {
		t.out.WriteRune(t.next())
	}
	for first := true; t.rest != ""; first = false {
		if t.rest[0] == ']' && !first {
			t.out.WriteRune(t.next())
			return nil
		}
		if err := t.member(); err != nil {
			return err
		}
		if len(t.rest) > 1 && t.rest[0] == '-' && t.rest[1] != ']' {
			t.out.WriteRune(t.next())
			if err := t.member(); err != nil {
				return err
			}
		}
	}
	return errors.New("missing ]")
}

func (t *translator) member() error {
	if t.rest[0] == '\\' {
		return t.escape(true)
	}
	t.literal(t.next())
	return nil
}

func (t *translator) escape(inSet bool) error {
	if m := t.take(hexEscape()); m != nil {
		return t.codePoint(m[1]+m[2]+m[3], 16)
	}
	if m := t.take(octalEscape()); m != nil {
		return t.codePoint(m[1], 8)
	}
	if !inSet {
		if m := t.take(numberedRef()); m != nil {
			return t.reference(`\k<%d>`, m[1])
		}
	}
	if t.next(); t.rest == "" {
		return errors.New(`ends with \`)
	}
	switch r := t.next(); {
	case r == 'b' && inSet:
		t.literal('\b')
	case r == 'Z' && !inSet:
		t.out.WriteString(`\z`)
	case strings.ContainsRune("dDsSwWafnrtv", r), !inSet && strings.ContainsRune("AbB", r):
		t.out.WriteString(`\` + string(r))
	case r < utf8.RuneSelf && (unicode.IsLetter(r) || unicode.IsDigit(r)):
		return fmt.Errorf(`unsupported escape \%c`, r)
	default:
		t.literal(r)
	}
	return nil
}

func (t *translator) codePoint(digits string, base int) error {
	n, err := strconv.ParseInt(digits, base, 32)
	if err != nil || n > unicode.MaxRune {
		return fmt.Errorf("no character has the code %s", digits)
	}
	t.literal(rune(n))
	return nil
}
