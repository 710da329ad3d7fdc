package target

import (
	"strconv"
	"strings"

	"github.com/saltwire/saltwire/internal/saltyaml"
	"github.com/saltwire/saltwire/payload"
)

// walk returns the value at a path, or nil.
func (d *dataTerm) walk(data payload.Raw, path, delimiter string) payload.Raw {
	for key := range strings.SplitSeq(path, delimiter) {
		switch {
		case isList(data):
			data = listItem(data, key)
		case isMap(data):
			data = d.mapItem(data, key)
		default:
			return nil
		}
	}
	return data
}

// mapItem also tries the key as YAML, so that "80" finds the integer 80.
func (d *dataTerm) mapItem(m payload.Raw, key string) payload.Raw {
	if v := m.Get(key); v != nil {
		return v
	}
	typed := remember(&d.keys, key, func() any { return saltyaml.Word(key) })
	if text, ok := typed.(string); ok {
		if text == key {
			return nil
		}
		return m.Get(text)
	}
	return typedItem(m, typed)
}

// typedItem looks up a key that is not a string.
func typedItem(m payload.Raw, key any) payload.Raw {
	want, ok := saltyaml.KeyID(key)
	if !ok {
		return nil
	}
	for k, v := range m.Fields() {
		var decoded any
		if _, isText := k.Bytes(); isText || k.Decode(&decoded) != nil {
			continue
		}
		if id, ok := saltyaml.KeyID(decoded); ok && id == want {
			return v
		}
	}
	return nil
}

// listItem looks into the first member map that has the key, and then takes a number as an index.
func listItem(list payload.Raw, key string) payload.Raw {
	index, err := strconv.ParseInt(strings.TrimSpace(key), 10, 64)
	isIndex := err == nil
	for item := range list.Items() {
		v := item.Get(key)
		if isIndex {
			v = typedItem(item, index)
		}
		if v != nil {
			return v
		}
	}
	if !isIndex {
		return nil
	}
	if index < 0 {
		index += int64(list.Len())
	}
	for item := range list.Items() {
		if index == 0 {
			return item
		}
		index--
	}
	return nil
}
