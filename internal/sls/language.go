package sls

import (
	"maps"
	"strings"

	"github.com/saltwire/saltwire/internal/jinja"
	"github.com/saltwire/saltwire/internal/py"
	"github.com/saltwire/saltwire/internal/saltyaml"
)

// lackingFilters are Salt's others. They use chance, the host or the network, or are rare.
const lackingFilters = `check_whitelist_blacklist combinations combinations_with_replacement compare_dicts compress dns_check file_hashsum
	filter_by_networks from_entries gen_mac get_uid http_query human_to_bytes ip_host is_bin_file is_empty is_text_file json_decode_dict
	json_decode_list json_encode_dict json_encode_list json_query list_files mac_str_to_bytes mysql_to_dict network_hosts network_size
	permutations rand_str random_hash random_sample random_shuffle random_str which xml`

func (r *Renderer) newLanguage() *jinja.Language {
	l := jinja.NewLanguage()
	l.Print = printed
	for name := range strings.FieldsSeq(lackingFilters) {
		l.Filters[name] = nil
	}
	for _, filters := range []map[string]jinja.Filter{formatFilters(), listFilters(), textFilters(), addressFilters(), r.regexpFilters()} {
		maps.Copy(l.Filters, filters)
	}
	l.Volatile["strftime"], l.Volatile["date_format"] = true, true
	l.Tests["list"] = jinja.OfType("list")
	l.Tests["equalto"] = with(func(v py.Value, p []py.Value) py.Value { return py.Equal(v, p[0]) }, "other", py.Required)
	l.Tests["match"] = with(func(v py.Value, p []py.Value) py.Value { return r.firstMatch(v, p, true) != nil }, regexpParams()...)
	return l
}

// with is [jinja.With] for a filter that needs nothing of the rendering.
func with(f func(v py.Value, p []py.Value) py.Value, params ...py.Value) jinja.Filter {
	return func(_ *jinja.Run, v py.Value, a py.Args) py.Value { return f(v, a.Bind(params...)) }
}

// printed is what Salt makes of "{{ v }}". It lays dicts out itself, so that YAML can read their texts.
func printed(v py.Value) string {
	var p printer
	p.value(v, py.Str)
	return p.String()
}

type printer struct {
	strings.Builder
	py.Walk
}

// value writes v. If that is no container, text gives its form.
func (p *printer) value(v py.Value, text func(py.Value) string) {
	separator := ""
	switch v := v.(type) {
	case *py.Dict:
		p.open("{", v.Len())
		for key, value := range v.All() {
			p.WriteString(separator + py.Repr(key) + ": ")
			if s, ok := py.AsText(value); !ok {
				p.value(value, text)
			} else if !strings.ContainsAny(s, "\n\r\t") {
				p.WriteString(py.Repr(value))
			} else if value == py.Value(s) {
				p.WriteString(saltyaml.DoubleQuoted(s, false))
			} else {
				panic(py.Decline("printing Markup of several lines within a dict"))
			}
			separator = ", "
		}
		p.close("}")
	case *py.List:
		p.items("[", v.Items, "]")
	case *py.Tuple:
		if v.Fields != nil {
			panic(py.Raise(py.TypeError, "Salt cannot print a named tuple"))
		} else if len(v.Items) == 1 {
			p.items("(", v.Items, ",)")
		} else {
			p.items("(", v.Items, ")")
		}
	default:
		p.WriteString(text(v))
	}
	py.CheckSize(p.Len())
}

func (p *printer) open(bracket string, n int) {
	p.WriteString(bracket)
	p.Enter(n)
}

func (p *printer) close(bracket string) {
	p.WriteString(bracket)
	p.Leave()
}

func (p *printer) items(start string, items []py.Value, end string) {
	p.open(start, len(items))
	for i, item := range items {
		if i > 0 {
			p.WriteString(", ")
		}
		p.value(item, py.Repr)
	}
	p.close(end)
}
