package match

import (
	"errors"
	"strings"
	"testing"
)

func TestGlob(t *testing.T) {
	for _, c := range []struct {
		pattern, s string
		want       bool
	}{
		{"", "", true}, {"*", "a/b\n", true}, {"a*b*c", "abxbc", true}, {"a*b", "abc", false}, {"?", "ü", true},
		{"[!a]", "b", true}, {"[^a]", "b", false}, {"[]]", "]", true}, {"[!]]", "]", false}, {"[a-]", "-", true},
		{"[z-a]", "m", false}, {"[", "[", true}, {"[]", "[]", true}, {"[!]", "[!]", true}, {`\*`, `\x`, true},
		{strings.Repeat("*a", 50) + "b", strings.Repeat("a", 500), false},
	} {
		if got := Glob(c.pattern, c.s); got != c.want {
			t.Errorf("Glob(%q, %q) = %v", c.pattern, c.s, got)
		}
	}
}

func TestRegexpReadsPythonsSyntax(t *testing.T) {
	for _, c := range []struct {
		pattern, s   string
		start, whole bool
	}{
		{"a|ab", "ab", true, true}, {"b", "ab", false, false}, {"a$", "a\n", true, false}, {`a\Z`, "a\n", false, false},
		{"(?i)A", "ab", true, false}, {"(?x) a b # c", "ab", true, true}, {"a{,2}b", "aab", true, true},
		{"a{x}", "a{x}", true, true}, {`(?P<n>a)(b)(?P=n)\2`, "abab", true, true}, {`\w\_`, "ü_", true, true},
		{"[[:alpha:]]", "a", false, false}, {"[a-c-[b]]", "b]", true, true}, {"(?!db).*", "db1", false, false},
		{`\x41\101\u0041`, "AAA", true, true}, {`(a)?(?(1)b|c)`, "c", true, true},
	} {
		re, err := CompileRegexp(c.pattern)
		if err != nil {
			t.Error(err)
		} else if start, whole := re.MatchStart(c.s), re.MatchWhole(c.s); start != c.start || whole != c.whole {
			t.Errorf("%q on %q: start %v, whole %v", c.pattern, c.s, start, whole)
		}
	}
}

func TestRegexpRefusesWhatPythonRefuses(t *testing.T) {
	for _, pattern := range []string{"(", "a)(b", "[a", "*", `\`, `\pL`, `\1`, "(?<n>a)", "a(?i)", "[z-a]"} {
		if _, err := CompileRegexp(pattern); err == nil {
			t.Errorf("%q compiled", pattern)
		}
	}
}

func TestRegexpGivesUp(t *testing.T) {
	re, err := CompileRegexp(`(a|aa)+(?<!a)b`)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := re.TryStart(strings.Repeat("a", 60) + "cb"); !errors.Is(err, ErrTooCostly) {
		t.Errorf("got %v", err)
	}
}

func FuzzEnginesAgree(f *testing.F) {
	f.Add(`(?i)w[e-g]b\d{,2}(?:\.|$)`, "Web01.x")
	f.Fuzz(func(t *testing.T, pattern, s string) {
		re, err := CompileRegexp(pattern)
		if err != nil {
			return
		}
		if want, err := re.start.backtracking.MatchString(s); err == nil && re.MatchStart(s) != want {
			t.Errorf("the backtracking engine alone says %v", want)
		}
	})
}

func FuzzGlob(f *testing.F) {
	f.Add("a*[!b-]?", "axyz")
	f.Fuzz(func(t *testing.T, pattern, s string) {
		if got := Glob(pattern, s); IsLiteral(pattern) && got != (pattern == s) {
			t.Errorf("a literal gave %v", got)
		}
	})
}
