package syntax_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/saltwire/saltwire/internal/jinja/syntax"
	"github.com/saltwire/saltwire/internal/py"
)

func ExampleWalk() {
	body := syntax.Parse("{% for user in users %}{{ user.name | upper }}{% endfor %}", syntax.Options{})
	syntax.Walk(body, func(*syntax.Stmt) bool { return true }, func(e *syntax.Expr) { fmt.Print(e.Name, " ") })
	// Output: user users upper name user
}

func FuzzParse(f *testing.F) {
	f.Add("{%- if a is not in b[1:] +%}{{ 'x\\u00e9' ~ f(*c, d=1e3) }}{% raw %}{{{% endraw %}{% else %}{# e #}{% endif %}", "", true)
	f.Add("% import_yaml 'a' as b with context\n ## c\n% load_json as d\n1\n% endload", "%", false)
	f.Fuzz(func(t *testing.T, text, prefix string, strip bool) {
		text = strings.ToValidUTF8(text, "")
		options := syntax.Options{LineStatement: prefix, LineComment: prefix + prefix, LstripBlocks: strip, TrimBlocks: strip}
		err := py.Try(func() { syntax.Parse(text, options) })
		if e, ok := errors.AsType[*py.Error](err); ok && e.Line > 1+strings.Count(text, "\n")+strings.Count(text, "\r") {
			t.Errorf("%v is past the end, at line %d", err, e.Line)
		}
	})
}
