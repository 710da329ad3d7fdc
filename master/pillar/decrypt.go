package pillar

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/saltwire/saltwire/internal/py"
	"github.com/saltwire/saltwire/payload"
)

// readDecryption returns the paths that decrypt_pillar names. It reports false unless all are for gpg, and well formed.
func readDecryption(options payload.Raw) (paths [][]string, ok bool) {
	text := func(v payload.Raw) string { s, _ := v.Text(); return s }
	list, allowed := options.Get("decrypt_pillar"), options.Get("decrypt_pillar_renderers")
	ok = !allowed.Truthy() || slices.Contains(allowed.Strings(), "gpg")
	add := func(path, renderer payload.Raw) {
		keys := strings.Split(text(path), cmp.Or(text(options.Get("decrypt_pillar_delimiter")), ":"))
		ok = ok && !slices.Contains(keys, "") && (!renderer.Truthy() || text(renderer) != "") &&
			cmp.Or(text(renderer), text(options.Get("decrypt_pillar_default")), "gpg") == "gpg"
		if !slices.ContainsFunc(paths, func(other []string) bool { return slices.Equal(other, keys) }) {
			paths = append(paths, keys)
		}
	}
	for path, renderer := range list.Fields() {
		add(path, renderer)
	}
	for item := range list.Items() {
		if item.Kind() != payload.KindMap || item.Len() != 1 {
			add(item, nil)
		}
		for path, renderer := range item.Fields() {
			add(path, renderer)
		}
	}
	return paths, !list.Truthy() || ok && paths != nil
}

func (c *compilation) decrypt(pillar *py.Dict) error {
	for _, path := range c.encrypted {
		parent, last := pillar, path[len(path)-1]
		for i := 0; i < len(path)-1 && parent != nil; i++ {
			parent, _ = parent.Get(path[i]).(*py.Dict)
		}
		if parent == nil || !parent.Has(last) {
			continue
		}
		plain, err := c.session.Decrypt(c.ctx, parent.Get(last))
		if err == nil {
			parent.Set(last, plain)
		} else if err = c.failRender(fmt.Sprintf("Decrypting pillar key '%s'", strings.Join(path, ":")), err); err != nil {
			return err
		}
	}
	return nil
}
