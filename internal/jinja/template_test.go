package jinja_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/saltwire/saltwire/internal/jinja"
	"github.com/saltwire/saltwire/internal/py"
)

var language = jinja.NewLanguage()

var library = map[string]string{
	"macros": "{% set seen = [] %}{% macro greet(who='you') %}hi {{ who }}{{ mood | default }}{% endmacro %}",
	"base":   "<{% block a %}base{% endblock %}>",
	"broken": "{% macro f() %}\n\n{{ 1 / zero }}{% endmacro %}",
	"self":   "{% include 'self' %}",
}

func run(ctx context.Context, t *jinja.Template) (string, error) {
	budget := new(jinja.Budget)
	defer budget.Watch(ctx)()
	return t.Render(&jinja.Environment{
		Budget: budget, Vars: &jinja.Vars{Values: map[string]py.Value{"zero": int64(0)}},
		Load: func(name string) (found *jinja.Template) {
			if text, ok := library[name]; ok {
				found, _ = language.Compile(name, text, jinja.Options{})
			}
			return found
		},
	})
}

func render(ctx context.Context, text string) (string, error) {
	t, err := language.Compile("main", text, jinja.Options{})
	if err != nil {
		return "", err
	}
	return run(ctx, t)
}

func TestTemplatesRender(t *testing.T) {
	for text, want := range map[string]string{
		"a {#- note -#} b {%- raw %} {{ c }}{% endraw %}\n":                                                   "ab {{ c }}",
		"{{ (7 // -2, 7 % -2, 1 / 4, 2 ** 70, 'a' * 2, none, 1 == 1.0) }}":                                    "(-4, -1, 0.25, 1180591620717411303424, 'aa', None, True)",
		"{{ '%05.1f|%s' % (2.25, [1]) }} {{ '{:>4}{a!r}'.format(1, a='é') }}":                                 "002.2|[1]    1'é'",
		"{% set d = {'b': 1} %}{% set e = d %}{% do e.update(a=2) %}{{ d }}":                                  "{'b': 1, 'a': 2}",
		"{% set x = 1 %}{% for i in [2] %}{% set x = i %}{{ x }}{% endfor %}{{ x }}":                          "21",
		"{% for i in [1] %}{% continue %}{% else %}else{% endfor %}":                                          "else",
		"{% set g = [1, 2] | map('string') %}{{ g | list }}{{ g | list }}":                                    "['1', '2'][]",
		"{% for i in [1, [2]] recursive %}{{ loop(i) if i is iterable else loop.depth }}{% endfor %}":         "12",
		"{% macro m() %}({{ caller(1) }}){% endmacro %}{% call(n) m() %}{{ n }}{% endcall %}":                 "(1)",
		"{% set mood = '!' %}{% from 'macros' import greet %}{{ greet() }}":                                   "hi you",
		"{% set mood = '!' %}{% from 'macros' import greet with context %}{{ greet() }}":                      "hi you!",
		"{% import 'macros' as a %}{% import 'macros' as b %}{% do a.seen.append(1) %}{{ b.seen }}":           "[1]",
		"{% extends 'base' %}lost{% block a %}{{ super() }}+{% endblock %}":                                   "<base+>",
		"{{ ''.__class__ is defined }} {{ {}.items is defined }} {% if zero %}{{ 1 | unknown }}{% endif %}ok": "False True ok",
	} {
		if got, err := render(t.Context(), text); got != want || err != nil {
			t.Errorf("%s\n got %q, %v\nwant %q", text, got, err, want)
		}
	}
}

func TestErrorsHaveAClassAndAPlace(t *testing.T) {
	const doubling = "{% set ns = namespace(v=START) %}{% for i in range(99) %}{% set ns.v = STEP %}{% endfor %}"
	grow := func(start, step string) string {
		return strings.NewReplacer("START", start, "STEP", step).Replace(doubling)
	}
	for _, test := range []struct {
		text  string
		class py.Class
		want  string
	}{
		{"a\n{{ nothing }}", py.Refused, "main:2: UndefinedError: 'nothing' is undefined"},
		{"{% if 1 %}\n{% endfor %}", py.Refused, `main:2: TemplateSyntaxError: unknown tag "endfor", where "endif" is expected`},
		{"{% from 'broken' import f %}{{ f() }}", py.Refused, "broken:3: ZeroDivisionError"},
		{"{% include 'gone' %}", py.Refused, "main:1: TemplateNotFound: 'gone'"},

		{"\n{{ 'a' | wordwrap | default('x') }}", py.Unsupported, "main:2: the filter wordwrap is not supported"},
		{"{{ 'a'.casefold() is defined }}", py.Unsupported, "the method casefold"},
		{"{{ (1).real | default(0) }}", py.Unsupported, "the attribute real"},
		{"{{ '٣' | int(7) }}", py.Unsupported, "digits"},
		{"{{ ['a'] | map('striptags') | list is defined }}", py.Unsupported, "the filter striptags"},
		{"{% include ['gone', 'self'] ignore missing %}", py.Unsupported, "self:1: nesting"},
		{"{% set l = [] %}{% do l.append(l) %}{{ l }}", py.Unsupported, "contains itself"},
		{"{{ " + strings.Repeat("(", 1e5) + strings.Repeat(")", 1e5) + " }}", py.Unsupported, "nesting deeper"},
		{"{{ zero" + strings.Repeat("+1", 1e5) + " }}", py.Unsupported, "nests deeper"},
		{grow("[1]", "ns.v | select") + "{% for i in range(99) %}{% set ns.v = ns.v | select %}{% endfor %}{{ ns.v | first }}", py.Unsupported, "nesting"},

		{grow("'a'", "ns.v ~ ns.v"), py.TooLarge, "64 MiB"},
		{grow("[1]", "ns.v + ns.v"), py.TooLarge, "items"},
		{grow("2", "ns.v * ns.v"), py.TooLarge, "bits"},
		{"{{ 'ab' * (zero + 1000000000) }}", py.TooLarge, "64 MiB"},
		{"{{ '%999999999s' % zero }}", py.TooLarge, "64 MiB"},
		{"{% for i in range(99) %}{{ 'a' * (zero + 1000000) }}{% endfor %}", py.TooLarge, "64 MiB"},
		{"{% for i in range(99999) %}{% set x = 'a' * (i + 1000000) %}{% endfor %}", py.TooLarge, "1024 MiB"},
		{"{% for i in range(99999) %}{% for j in range(99999) %}{% endfor %}{% endfor %}", py.TooLarge, "steps"},
	} {
		_, err := render(t.Context(), test.text)
		if e, ok := errors.AsType[*py.Error](err); !ok || e.Class != test.class || !strings.Contains(err.Error(), test.want) {
			t.Errorf("%.100s\n got %v\nwant class %d and %q", test.text, err, test.class, test.want)
		}
	}
}

func TestARenderingEndsWithItsContext(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
	defer cancel()
	// It has few steps, and each is slow.
	_, err := render(ctx, "{% set l = range(99999) | list %}{% for i in l %}{{ -1 in l }}{% endfor %}")
	if !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v", err)
	}
}

func TestNothingOfOneRenderingReachesAnother(t *testing.T) {
	template, err := language.Compile("main", `{% set l = [[]] + [1] %}{% set d = {'a': []} %}{% import 'macros' as m %}
		{%- macro f(x=[]) %}{% do x.append(1) %}{{ x }}{% endmacro %}
		{%- for list in l[0], d.a, m.seen %}{% do list.append(1) %}{{ list }}{% endfor %}{{ f() }}`, jinja.Options{})
	if err != nil {
		t.Fatal(err)
	}
	var group sync.WaitGroup
	for range 8 {
		group.Go(func() {
			if got, err := run(t.Context(), template); got != "[1][1][1][1]" {
				t.Errorf("got %q, %v", got, err)
			}
		})
	}
	group.Wait()
}

func FuzzTemplate(f *testing.F) {
	f.Add("{% from 'macros' import greet %}{% for a, b in {'x': [1.5]} | dictsort if a %}{{ greet(who=b[::-1]) | indent(2) ~ loop.last }}{% endfor %}")
	f.Add("{% extends 'base' %}{% block a %}{% set s | upper %}{{ '%s{:3}'.format(0x1f) % 'é'.rsplit() }}{% endset %}{{ s is string }}{% endblock %}")
	f.Add("{% macro m(a=1) %}{{ varargs }}{{ caller() }}{% endmacro %}{% call m(*[1, 2]) %}{% with n = namespace() %}{% set n.a = 1 %}{% endwith %}{% endcall %}")
	f.Fuzz(func(t *testing.T, text string) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if _, err := render(ctx, strings.ToValidUTF8(text, "")); err != nil {
			if e, ok := errors.AsType[*py.Error](err); !ok || e.File == "" {
				t.Errorf("%#v has no place", err)
			}
		}
	})
}

// BenchmarkSize compiles and renders a template, and one of ten times the size.
func BenchmarkSize(b *testing.B) {
	for _, n := range []int{1000, 10000} {
		var text strings.Builder
		for i := range n {
			fmt.Fprintf(&text, "{%% if not zero %%}{%% set v%d = {'port': %[1]d} %%}{%% endif %%}key%[1]d: {{ v%[1]d.get('port') + 1 }}\n", i)
		}
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			for b.Loop() {
				if _, err := render(b.Context(), text.String()); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
