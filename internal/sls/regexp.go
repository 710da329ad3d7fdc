package sls

import (
	"regexp"
	"strconv"
	"strings"

	"github.com/saltwire/saltwire/internal/jinja"
	"github.com/saltwire/saltwire/internal/match"
	"github.com/saltwire/saltwire/internal/py"
)

// These find, and may overestimate, where our engine and Python's part ways.
var (
	// doubtful: a look-behind that Python may refuse, a repeated anchor, a range from a class, a reference, a
	// condition, and a group that is repeated while it may match nothing.
	doubtful = regexp.MustCompile(`\(\?<[=!](?:\\.|[^)\\])*(?:[(*+?{|])|(?:^|[^\\\[])[$^][*+?{]|\\[AbBZ][*+?{]|\\[dswDSW]-[^\]]|-\\[dswDSW]|` +
		`\\[1-9]|\(\?P=|\(\?\(|\(\?[=!<][^)]*\)[*+?{]|[(|*?$^}]\)+[*+{]|[(|][|].*\)[*+{]|\(\?[a-z-]*[xu]`)
	// unicodeAware: what depends on the tables of Unicode.
	unicodeAware = regexp.MustCompile(`\\[bBdDsSwW]|\(\?[a-z]*i`)
	// prefersEmpty: what may match nothing where it could match something.
	prefersEmpty = regexp.MustCompile(`\||[*+?}]\?`)
)

type regexpKey struct {
	pattern  string
	anchored bool
}

type regexpOf struct {
	*match.Regexp
	pattern                    string
	unicodeAware, prefersEmpty bool
}

func regexpParams(between ...py.Value) []py.Value {
	return append(append([]py.Value{"rgx", py.Required}, between...), "ignorecase", false, "multiline", false)
}

func (r *Renderer) regexpFilters() map[string]jinja.Filter {
	return map[string]jinja.Filter{
		"regex_search":  with(func(v py.Value, p []py.Value) py.Value { return r.firstMatch(v, p, false) }, regexpParams()...),
		"regex_match":   with(func(v py.Value, p []py.Value) py.Value { return r.firstMatch(v, p, true) }, regexpParams()...),
		"regex_replace": with(r.substitute, regexpParams("val", py.Required)...),
		"regex_escape": jinja.Plain(func(v py.Value) py.Value {
			var out strings.Builder
			for _, c := range py.NeedText(v) {
				if strings.ContainsRune("()[]{}?*+-|^$\\.&~# \t\n\r\v\f", c) {
					out.WriteByte('\\')
				}
				out.WriteRune(c)
			}
			return py.Like(v, out.String())
		}),
	}
}

// compileRegexp takes the values of regexpParams.
func (r *Renderer) compileRegexp(p []py.Value, anchored bool) *regexpOf {
	pattern := py.NeedText(p[0])
	for i, flag := range []string{"(?i)", "(?m)"} {
		if py.Truthy(p[len(p)-2+i]) {
			pattern = flag + pattern
		}
	}
	if re, ok := r.regexps.get(regexpKey{pattern, anchored}); ok {
		return re
	}
	compile := match.CompileSearch
	if anchored {
		compile = match.CompileRegexp
	}
	compiled, err := compile(pattern)
	if err != nil || doubtful.MatchString(pattern) {
		panic(py.Decline("the regular expression %.200q", pattern))
	}
	re := &regexpOf{compiled, pattern, unicodeAware.MatchString(pattern), prefersEmpty.MatchString(pattern)}
	if len(pattern) <= maxKeptPattern {
		r.regexps.put(regexpKey{pattern, anchored}, re)
	}
	return re
}

func (re *regexpOf) find(text string, yield func([]match.Span) bool) {
	unusual := func(r rune) bool { return r > '~' || r >= 0x1c && r <= 0x1f }
	if re.unicodeAware && (strings.ContainsFunc(text, unusual) || strings.ContainsFunc(re.pattern, unusual)) || text == "" && strings.Contains(re.pattern, `\B`) {
		panic(py.Decline("the regular expression %.200q on a text that is empty or not ASCII", re.pattern))
	}
	if err := re.Find(text, yield); err != nil {
		panic(py.Exceed("%.200q: %w", re.pattern, err))
	}
}

// firstMatch returns the groups, or without any the whole match, or None.
func (r *Renderer) firstMatch(v py.Value, p []py.Value, anchored bool) (groups py.Value) {
	re, text := r.compileRegexp(p, anchored), py.NeedText(v)
	re.find(text, func(spans []match.Span) bool {
		tuple := py.NewTuple()
		for _, span := range spans[min(1, len(spans)-1):] {
			if tuple.Items = append(tuple.Items, nil); span.Start >= 0 {
				tuple.Items[len(tuple.Items)-1] = text[span.Start:span.End]
			}
		}
		groups = tuple
		return false
	})
	return groups
}

func (r *Renderer) substitute(v py.Value, p []py.Value) py.Value {
	re, text := r.compileRegexp(p, false), py.NeedText(v)
	texts, groups := re.replacement(needString(p[1]))
	if _, isMarkup := v.(py.Markup); isMarkup && groups != nil {
		panic(py.Decline("a group in the replacement for Markup")) // which some releases of Python escape
	}
	var out strings.Builder
	done := 0
	re.find(text, func(spans []match.Span) bool {
		if spans[0].Start == spans[0].End && re.prefersEmpty {
			panic(py.Decline("replacing an empty match of %.200q", re.pattern)) // Python then tries again at the same place
		}
		out.WriteString(text[done:spans[0].Start])
		for i, literal := range texts {
			if out.WriteString(literal); i < len(groups) && spans[groups[i]].Start >= 0 {
				out.WriteString(text[spans[groups[i]].Start:spans[groups[i]].End])
			}
			py.CheckSize(out.Len())
		}
		done = spans[0].End
		return true
	})
	return out.String() + text[done:]
}

var replacementEscape = regexp.MustCompile(`^(?s)(?:g<([A-Za-z_]\w*|\d{1,3})>|([1-9]\d?)(\d?)|(.))`)

// replacement returns the literal texts of one, and the groups that come between them.
func (re *regexpOf) replacement(rest string) (texts []string, groups []int) {
	var literal []byte
	for {
		text, after, found := strings.Cut(rest, `\`)
		if literal = append(literal, text...); !found {
			return append(texts, string(literal)), groups
		}
		m := replacementEscape.FindStringSubmatch(after)
		if m == nil || m[3] != "" || m[4] == "0" || m[4] == "g" {
			panic(py.Decline(`the escape \%.4s in a replacement`, after))
		}
		rest = after[len(m[0]):]
		switch named := strings.Index(`abfnrtv\`, m[4]); {
		case m[4] == "":
			n, err := strconv.Atoi(m[1] + m[2])
			if err != nil {
				n = re.Group(m[1])
			}
			if err != nil && n == 0 || n > re.Groups() {
				panic(py.Raise("error", "invalid group reference %s", m[1]+m[2]))
			}
			texts, groups, literal = append(texts, string(literal)), append(groups, n), nil
		case named >= 0:
			literal = append(literal, "\a\b\f\n\r\t\v\\"[named])
		case m[4][0]|0x20-'a' < 26:
			panic(py.Raise("error", `bad escape \%s`, m[4]))
		default:
			literal = append(literal, `\`+m[4]...)
		}
	}
}
