package match

// Expr is a pattern that Salt tries as a glob and then as a regular expression
// for the whole text, as in publisher_acl.
type Expr struct {
	glob string
	// whole and loose are nil if the pattern is only a glob.
	whole, loose *Regexp
}

// CompileExpr prepares a pattern. Every text is one.
func CompileExpr(pattern string) Expr {
	whole, _ := CompileRegexp(pattern)
	loose, _ := CompileRegexp(`\A` + pattern + `\Z`)
	return Expr{pattern, whole, loose}
}

// Grants reports whether s matches, for a pattern that allows something.
func (e Expr) Grants(s string) bool {
	return Glob(e.glob, s) || e.whole != nil && e.whole.MatchWhole(s)
}

// Bars is Grants for a pattern that forbids something. A match that is given up
// counts, and so does one that Salt finds because it anchors only the ends of "a|b".
func (e Expr) Bars(s string) bool {
	if Glob(e.glob, s) {
		return true
	}
	if e.loose == nil {
		return e.Grants(s)
	}
	ok, err := e.loose.TryStart(s)
	return ok || err != nil
}
