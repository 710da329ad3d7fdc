package sls

import (
	"strings"

	"github.com/saltwire/saltwire/internal/jinja"
	"github.com/saltwire/saltwire/internal/py"
	"github.com/saltwire/saltwire/payload"
)

func jinjaOptions(options payload.Raw, name string) jinja.Options {
	settings := py.DictFromRaw(options.Get(name))
	for _, old := range []string{"trim_blocks", "lstrip_blocks"} {
		if options.Get("jinja_" + old).Truthy() {
			settings.Set(old, true)
		}
	}
	return withSettings(jinja.Options{Lenient: options.Get("allow_undefined").Truthy()}, settings)
}

// withSettings changes options by Jinja's names for them. Salt ignores other names.
func withSettings(o jinja.Options, settings *py.Dict) jinja.Options {
	texts := map[string]*string{
		"block_start_string": &o.BlockStart, "block_end_string": &o.BlockEnd, "variable_start_string": &o.VariableStart,
		"variable_end_string": &o.VariableEnd, "comment_start_string": &o.CommentStart, "comment_end_string": &o.CommentEnd,
		"line_statement_prefix": &o.LineStatement, "line_comment_prefix": &o.LineComment, "newline_sequence": &o.Newline,
	}
	flags := map[string]*bool{"trim_blocks": &o.TrimBlocks, "lstrip_blocks": &o.LstripBlocks, "keep_trailing_newline": &o.KeepTrailingNewline}
	for key, value := range settings.All() {
		name := strings.ToLower(py.NeedText(key))
		_, isFlag := py.AsInt(value)
		switch text, _ := value.(string); {
		case flags[name] != nil && (isFlag || value == nil || text != ""):
			*flags[name] = py.Truthy(value)
		case texts[name] != nil && (text != "" || value == nil && strings.HasPrefix(name, "line_")):
			*texts[name] = text
		case texts[name] != nil, flags[name] != nil, strings.HasPrefix(name, "default_"), name == "__name__":
			panic(py.Decline("this value of Jinja's setting %s", name))
		}
	}
	return o
}

// header takes a line such as `#jinja2: {"trim_blocks": true}` from the start of a template, or from after its "#!" line.
func header(text string) (rest string, settings *py.Dict) {
	const mark = "#jinja2:"
	if !strings.HasPrefix(text, mark) && !hasShebang(text) {
		return text, nil
	}
	lines, at := py.Lines(text, true), 0
	if hasShebang(text) {
		at = len(lines[0])
		lines = lines[1:]
	}
	if len(lines) > 0 && strings.HasPrefix(lines[0], mark) {
		py.Catch(func() { settings, _ = py.LoadJSON(lines[0][len(mark):]).(*py.Dict) }, py.ValueError)
	}
	if settings == nil {
		return text, nil
	}
	return text[:at] + text[at+len(lines[0]):], settings
}
