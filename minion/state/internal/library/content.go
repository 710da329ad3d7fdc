package library

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"unicode/utf8"

	"github.com/saltwire/saltwire/channel/message"
	"github.com/saltwire/saltwire/internal/py"
	"github.com/saltwire/saltwire/internal/sls"
	"github.com/saltwire/saltwire/job/target"
	"github.com/saltwire/saltwire/minion/internal/system"
	"github.com/saltwire/saltwire/minion/state/internal/source"
)

// content is what a file should hold.
type content struct {
	sum   message.Hash
	write func(io.Writer) error
}

func contentOf(data []byte) *content {
	sum := sha256.Sum256(data)
	return &content{message.Hash{Type: "sha256", Sum: hex.EncodeToString(sum[:])}, func(w io.Writer) error { _, err := w.Write(data); return err }}
}

func (c *content) isIn(name string) bool {
	sum, err := system.HashFile(name, c.sum.Type)
	must(err)
	return sum == c.sum.Sum
}

// refusal is a failure whose text is the whole of Salt's comment in a dry run.
type refusal string

func (r refusal) Error() string { return string(r) }

// origin says where the content of a file comes from.
type origin struct {
	*args
	// sources are tried in turn if isList. Without any, text has the content, or is nil.
	sources []string
	isList  bool
	text    py.Value
	// sum is that of a download.
	sum message.Hash
	// vars is nil unless it is a template. own are those that only a template from a source has.
	vars, own *py.Dict

	// rehearsed is the result of the check before the run, which holds while the stamp does.
	rehearsed *content
	stamp     int
}

func (o *origin) readTemplate() {
	kind := o.Text("template")
	vars := o.Dict("defaults").Copy()
	if vars.Update(o.Dict("context")); kind == "jinja" {
		o.vars = vars
	} else if kind != "" {
		o.Refuse("template", "jinja")
	}
}

func (o *origin) readSources() {
	_, o.isList = o.Value("source").(*py.List)
	o.sources = o.Texts("source")
	for _, url := range o.sources {
		switch file, ok := o.served(url); {
		case ok && !strings.ContainsAny(file.Name, "?|"):
			o.Run.Source.Want(file)
		case isWeb(url) && !o.isList && o.vars == nil:
			o.readHash(url)
		case strings.HasPrefix(url, "/") && py.Truthy(o.Data.Get("source_hash")):
			o.Refuse("source_hash", "that of a download")
		case !strings.HasPrefix(url, "/"):
			o.Refuse("source", "salt:// URLs and paths, or one http or https URL that is no template")
		}
	}
	o.Value("source_hash") // which has no effect on a file of the master
}

// served returns the file of the master that a URL names.
func (o *origin) served(url string) (source.File, bool) {
	name, env, err := o.Run.Parts.Files.Split(url, o.Env)
	return source.File{Name: name, Env: env}, err == nil
}

// readText reads contents or contents_pillar. It returns Salt's complaint about a pillar that lacks the key.
func (o *origin) readText() (complaint string) {
	value, delimiter, newline := o.Value("contents"), target.DefaultDelimiter, o.Flag("contents_newline", true)
	if o.Has("contents_delimiter") {
		delimiter = o.Text("contents_delimiter")
	}
	if key := o.Text("contents_pillar"); o.Data.Get("contents_pillar") != nil {
		raw := target.Lookup(o.Run.Parts.Pillars.Get(o.Run.Ctx), key, delimiter)
		if raw == nil {
			return "Pillar " + key + " does not exist"
		} else if value = py.FromRaw(raw); value == nil {
			o.Refuse("contents_pillar", "the key of a value that is not null")
		}
	}
	parts, isList := py.AsItems(value)
	switch value := value.(type) {
	case nil:
		return ""
	case py.Bytes:
		if !utf8.ValidString(string(value)) && o.vars == nil {
			o.text = value
			return ""
		}
		parts = []py.Value{py.Decode(value)}
	case string, bool, int64, float64:
		parts = []py.Value{value}
	default:
		if !isList || len(parts) == 0 {
			o.Refuse("contents", "a text, a number or a list of them")
		}
	}
	var text strings.Builder
	for _, part := range parts {
		if _, isDict := part.(*py.Dict); isDict {
			o.Refuse("contents", "a text, a number or a list of them")
		}
		for _, line := range py.Lines(py.Str(part), false) {
			text.WriteString(line + "\n")
		}
	}
	if o.text = text.String(); !newline {
		o.text = strings.TrimRight(text.String(), "\n")
	}
	return ""
}

// rehearse renders a template before the run, up to the first function that may have an effect, to find what is lacking.
func (o *origin) rehearse() {
	if o.vars == nil {
		return
	}
	c, err := o.find(true)
	if sls.Unsupported(err) {
		o.Lack("%v", err)
	}
	o.rehearsed, o.stamp = c, o.Run.Source.Stamp()
}

// get returns nil if the state says nothing of the content.
func (o *origin) get() (*content, error) {
	if o.rehearsed != nil && o.stamp == o.Run.Source.Stamp() {
		return o.rehearsed, nil
	}
	return o.find(false)
}

var errNoSource = errors.New("none of the specified sources were found")

func (o *origin) find(wary bool) (*content, error) {
	switch text := o.text.(type) {
	case py.Bytes:
		return contentOf([]byte(text)), nil
	case string:
		if o.vars == nil {
			return contentOf([]byte(text)), nil
		}
		return o.render("contents of "+o.Name, []byte(text), new(py.Dict), wary)
	}
	for _, url := range o.sources {
		c, err := o.open(url)
		if _, missing := errors.AsType[refusal](err); missing && o.isList {
			continue
		} else if err != nil || o.vars == nil {
			return c, err
		}
		var text source.Text
		if file, ok := o.served(url); ok {
			text.Bytes, err = o.Run.Source.Read(file.Name, file.Env)
		} else {
			err = c.write(&text)
		}
		if err != nil || !utf8.Valid(text.Bytes) && isBinary(text.Bytes[:min(len(text.Bytes), 2048)]) {
			return c, err
		}
		vars := o.own.Copy()
		vars.Set("source", url)
		return o.render(url, text.Bytes, vars, wary)
	}
	if o.sources != nil {
		return nil, errNoSource
	}
	return nil, nil
}

func (o *origin) open(url string) (*content, error) {
	if file, ok := o.served(url); ok {
		sum := o.Run.Source.Hash(file)
		if sum.Sum == "" {
			return nil, refusal(fmt.Sprintf("Source file %s not found in saltenv '%s'", url, o.Env))
		}
		return &content{sum, func(w io.Writer) error { return o.Run.Source.Fetch(file, sum, w) }}, nil
	} else if isWeb(url) {
		return &content{o.sum, func(w io.Writer) error { return download(o.Run.Ctx, url, o.sum, w) }}, nil
	} else if !exists(url) {
		return nil, refusal("Local file source " + url + " does not exist")
	} else if !isFile(url) {
		return nil, fmt.Errorf("the source %s is not a regular file", url)
	}
	sum, err := system.HashFile(url, "sha256")
	return &content{message.Hash{Type: "sha256", Sum: sum}, func(w io.Writer) error {
		f, err := os.Open(url)
		if err == nil {
			defer f.Close()
			_, err = io.Copy(w, f)
		}
		return err
	}}, err
}

func (o *origin) render(name string, template []byte, vars *py.Dict, wary bool) (*content, error) {
	session := o.Run.Source.Session()
	session.Wary = wary
	f, err := session.Text(name, template)
	if err != nil {
		return nil, err
	}
	vars.Update(py.DeepCopy(o.vars))
	text, err := session.Template(o.Run.Ctx, f, o.Env, vars)
	if session.Called {
		o.Run.Source.Ran()
	}
	if err != nil {
		return nil, err
	}
	return contentOf([]byte(text)), nil
}
