package saltapi

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"mime"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/munnerz/goautoneg"
	"go.yaml.in/yaml/v3"

	"github.com/saltwire/saltwire/internal/saltyaml"
	"github.com/saltwire/saltwire/internal/textfile"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/payload"
)

const (
	typeJSON = "application/json"
	typeYAML = "application/x-yaml"
	typeForm = "application/x-www-form-urlencoded"
)

func invalid(format string, args ...any) error {
	return fmt.Errorf("%w: %w", job.ErrInvalid, fmt.Errorf(format, args...))
}

// accepted returns the media type of the answer.
func (c *call) accepted() (string, error) {
	accept := strings.ToLower(strings.Join(c.r.Header.Values("Accept"), ","))
	if accept == "" || accept == typeJSON {
		return typeJSON, nil
	} else if chosen := goautoneg.Negotiate(accept, []string{typeJSON, typeYAML, "application/yaml"}); chosen != "" {
		return chosen, nil
	}
	return "", httpError(http.StatusNotAcceptable, "accept "+typeJSON+" or "+typeYAML+"; nothing was run")
}

// body returns the request's value, which is nil if it has none, and its text.
func (h *Handler) body(c *call) (payload.Raw, []byte, error) {
	control := http.NewResponseController(c.w)
	_ = control.SetReadDeadline(time.Now().Add(ioTimeout)) // not every ResponseWriter has deadlines
	text, err := io.ReadAll(http.MaxBytesReader(c.w, c.r.Body, h.cfg.MaxBody))
	tooLarge := func() error {
		return httpError(http.StatusRequestEntityTooLarge, fmt.Sprintf("the body is over %d bytes (max_request_body_size)", h.cfg.MaxBody))
	}
	if _, over := errors.AsType[*http.MaxBytesError](err); over {
		return nil, nil, tooLarge()
	} else if err != nil {
		return nil, nil, invalid("read the body: %w", err)
	}
	_ = control.SetReadDeadline(time.Time{})
	mediaType, _, _ := mime.ParseMediaType(c.r.Header.Get("Content-Type"))
	if strings.HasSuffix(mediaType, "yaml") {
		h.yaml <- struct{}{}
		defer func() { <-h.yaml }()
	}
	value, err := decodeBody(mediaType, text)
	if int64(len(value))/4 > h.cfg.MaxBody {
		return nil, nil, tooLarge()
	}
	return value, text, err
}

func decodeBody(mediaType string, text []byte) (value payload.Raw, err error) {
	if text, err = textfile.Decode(text); err != nil || len(bytes.TrimSpace(text)) == 0 {
		return nil, err
	}
	switch mediaType {
	case typeJSON:
		value, err = payload.FromJSON(text)
	case "text/plain":
		if value, err = payload.FromJSON(text); err != nil {
			return payload.Text(string(text)), nil
		}
	case typeYAML, "text/yaml", "application/yaml":
		var document any
		if document, err = saltyaml.Load(text); err == nil {
			value, err = payload.Marshal(document)
		}
	case typeForm:
		if bytes.HasSuffix(text, []byte("\n")) || bytes.HasSuffix(text, []byte("\r")) { // from a file, whose last blanks nobody sees
			text = bytes.TrimRight(text, " \t\r\n")
		}
		value, err = decodeForm(string(text))
	default:
		return nil, httpError(http.StatusNotAcceptable, "send the Content-Type "+typeJSON+", "+typeYAML+" or "+typeForm)
	}
	if err != nil {
		return nil, invalid("the body is not %s: %w", mediaType, err)
	}
	return value, nil
}

// decodeForm reads arg and kwarg as words of a command line, and drops empty values, as Salt does.
func decodeForm(text string) (payload.Raw, error) {
	form, err := url.ParseQuery(strings.ReplaceAll(text, ";", "%3B")) // to Salt a semicolon is text
	if err != nil {
		return nil, err
	}
	var fields payload.Map
	for _, name := range slices.Sorted(maps.Keys(form)) {
		var values []any
		for _, word := range form[name] {
			if word != "" && (name == "arg" || name == "kwarg") {
				values = append(values, saltyaml.Word(word))
			} else if word != "" {
				values = append(values, word)
			}
		}
		if len(values) == 1 && name != "arg" {
			fields = append(fields, payload.Pair{Key: name, Value: values[0]})
		} else if len(values) > 0 {
			fields = append(fields, payload.Pair{Key: name, Value: values})
		}
	}
	return payload.Marshal(append(payload.Map{}, fields...))
}

func encodeYAML(value payload.Raw) ([]byte, error) {
	var out bytes.Buffer
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	err := errors.Join(encoder.Encode(yamlNode(value)), encoder.Close())
	return out.Bytes(), err
}

// yamlNode writes what YAML 1.1 and 1.2 read alike. Scalars are those of the JSON form.
func yamlNode(value payload.Raw) *yaml.Node {
	node := &yaml.Node{Kind: yaml.ScalarNode}
	switch value.Kind() {
	case payload.KindMap:
		node.Kind = yaml.MappingNode
		for key, item := range value.Fields() {
			node.Content = append(node.Content, yamlNode(key), yamlNode(item))
		}
	case payload.KindList:
		node.Kind = yaml.SequenceNode
		for item := range value.Items() {
			node.Content = append(node.Content, yamlNode(item))
		}
	default:
		node.Value = value.String()
		if strings.HasPrefix(node.Value, `"`) {
			text, _ := payload.FromJSON([]byte(node.Value))
			if node.Value, _ = text.Text(); !isPlainWord(node.Value) {
				node.Style = yaml.DoubleQuotedStyle
			}
		} else if value.Kind() == payload.KindFloat && !strings.Contains(node.Value, ".") {
			node.Value = strings.Replace(node.Value, "e", ".0e", 1)
		}
	}
	return node
}

func isPlainWord(s string) bool {
	const letters = "abcdefghijklmnopqrstuvwxyz"
	lower := strings.ToLower(s)
	return s != "" && strings.Contains(letters, lower[:1]) && strings.Trim(lower, letters+"0123456789_-./") == "" &&
		!slices.Contains([]string{"y", "n", "yes", "no", "on", "off", "true", "false", "null"}, lower)
}
