package match

import "testing"

func TestExprIsAGlobOrAWholeRegexp(t *testing.T) {
	for _, test := range []struct {
		pattern, text string
		grants, bars  bool
	}{
		{"*min", "admin", true, true}, {`cmd\..*`, "cmd.run", true, true}, {"cmd", "cmd.run", false, false},
		{"a|b", "b", true, true}, {"a|b", "alice", false, true}, {"(?i)A", "a", true, true},
	} {
		if e := CompileExpr(test.pattern); e.Grants(test.text) != test.grants || e.Bars(test.text) != test.bars {
			t.Errorf("%+v: got %v and %v", test, e.Grants(test.text), e.Bars(test.text))
		}
	}
}

func TestSearchStartsAnywhere(t *testing.T) {
	re, err := CompileSearch(`(?i)\.swp$|^top`)
	if err != nil || !re.MatchStart("a/b.SWP") || !re.MatchStart("top.sls") || re.MatchStart("a/top.sls") {
		t.Error(err)
	}
}
