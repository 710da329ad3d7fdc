package minion

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"slices"

	"github.com/saltwire/saltwire/internal/pytext"
	"github.com/saltwire/saltwire/internal/saltyaml"
	"github.com/saltwire/saltwire/job/target"
	"github.com/saltwire/saltwire/payload"
)

// The release of Salt that the minion behaves like, and reports.
const (
	saltVersion          = "3008.7"
	saltMajor, saltMinor = 3008, 7
)

// Grains returns the minion's grains, a map.
func (m *Minion) Grains() payload.Raw {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.grains
}

// ownGrains describes the minion rather than its host.
func (m *Minion) ownGrains() map[string]any {
	sum := sha256.Sum256([]byte(m.cfg.ID))
	var hosts []string
	for _, master := range m.cfg.Masters {
		host, _, _ := net.SplitHostPort(master)
		hosts = append(hosts, cmp.Or(host, master))
	}
	grains := map[string]any{
		"id": m.cfg.ID, "server_id": binary.BigEndian.Uint32(sum[len(sum)-4:]) % (1 << 31), "master": hosts,
		"saltversion": saltVersion, "saltversioninfo": []int{saltMajor, saltMinor}, "saltwire": true,
	}
	if len(hosts) == 1 {
		grains["master"] = hosts[0]
	}
	return grains
}

func (m *Minion) readGrains(ctx context.Context) (payload.Raw, error) {
	sources := m.cfg.GrainSources
	var core, supplied map[string]any
	if !sources.NoCore {
		core = CoreGrains(ctx)
	}
	static, err := m.staticGrains()
	if err == nil && sources.Func != nil {
		supplied, err = sources.Func(ctx)
	}
	var layers []payload.Raw
	for _, source := range []any{core, m.ownGrains(), static, supplied, m.cfg.Grains} {
		layer, marshalErr := payload.Marshal(source)
		if err = cmp.Or(err, marshalErr); err != nil {
			return nil, fmt.Errorf("grains: %w", err)
		}
		layers = append(layers, layer)
	}
	return overlay(layers...), nil
}

// staticGrains returns those that grains.setval changes.
func (m *Minion) staticGrains() (payload.Raw, error) {
	file := m.cfg.GrainSources.File
	if file == "" {
		return m.setGrains, nil
	}
	text, err := os.ReadFile(file)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	node, err := saltyaml.LoadNode(text)
	if err == nil && node.Kind() != payload.KindMap {
		err = fmt.Errorf("want a map, found %s", node.Kind())
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", file, err)
	}
	return node.Raw(), nil
}

func (m *Minion) saveGrains(static payload.Raw) error {
	file := m.cfg.GrainSources.File
	if file == "" {
		m.setGrains = static
		return nil
	}
	var text []byte
	for key, value := range static.Fields() {
		text = fmt.Appendf(text, "%s: %s\n", flowYAML(key), flowYAML(value))
	}
	return replaceFile(file, 0o600, func(w io.Writer) error {
		_, err := w.Write(text)
		return err
	})
}

// changeGrains reads the grains again, after applying change, if set, to the static ones.
func (m *Minion) changeGrains(ctx context.Context, change func(static payload.Raw) payload.Raw) error {
	if m.changing.Enter(ctx) != nil {
		return context.Cause(ctx)
	}
	defer m.changing.Leave()
	if change != nil {
		static, err := m.staticGrains()
		if err != nil {
			return err
		}
		if err := m.saveGrains(change(static)); err != nil {
			return err
		}
	}
	grains, err := m.readGrains(ctx)
	if err != nil {
		return err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.grains = grains
	return nil
}

// storeGrains changes the static grains, and tells the masters.
func (m *Minion) storeGrains(ctx context.Context, changed payload.Raw, removed ...string) error {
	for key := range changed.Fields() {
		name, _ := key.Text()
		if _, fixed := m.cfg.Grains[name]; fixed {
			return fmt.Errorf("the grain %s is fixed in the minion's configuration", name)
		}
	}
	err := m.changeGrains(ctx, func(static payload.Raw) payload.Raw {
		return new(payload.Builder).Copy(overlay(static, changed), removed...).Build()
	})
	if err != nil {
		return err
	}
	return m.refreshPillars(ctx, false)
}

// itemArgs picks several values out of grains or a pillar.
type itemArgs struct {
	Args      []string `salt:"args"`
	Default   payload.Raw
	Delimiter string `default:":"`
}

func (a itemArgs) lookup(data payload.Raw, path string) payload.Raw {
	if value := target.Lookup(data, path, a.Delimiter); value != nil {
		return value
	}
	return orText(a.Default, "")
}

func (a itemArgs) from(data payload.Raw) payload.Raw {
	var found payload.Builder
	for _, path := range a.Args {
		found.Raw(path, a.lookup(data, path))
	}
	return overlay(found.Build())
}

func grainsModule() map[string]*function {
	type keyArgs struct {
		Key string `salt:"required"`
	}
	type getArgs struct {
		keyArgs
		Default   payload.Raw
		Delimiter string `default:":"`
	}
	type equalsArgs struct {
		keyArgs
		Value payload.Raw `salt:"required"`
	}
	type setvalArgs struct {
		keyArgs
		Val payload.Raw `salt:"required"`
	}
	type setvalsArgs struct {
		Grains payload.Map `salt:"required"`
	}
	get := func(m *Minion, key string) payload.Raw {
		return target.Lookup(m.Grains(), key, target.DefaultDelimiter)
	}
	return map[string]*function{
		"grains.items": simple("Returns the grains.", func(m *Minion, _ context.Context, _ none) payload.Raw { return m.Grains() }),
		"grains.item":  simple("Returns the grains at some paths.", func(m *Minion, _ context.Context, a itemArgs) payload.Raw { return a.from(m.Grains()) }),
		"grains.get": simple("Returns the grain at a path such as a:b, or a default.", func(m *Minion, _ context.Context, a getArgs) payload.Raw {
			return itemArgs{Default: a.Default, Delimiter: a.Delimiter}.lookup(m.Grains(), a.Key)
		}),
		"grains.ls": simple("Lists the grains' names.", func(m *Minion, _ context.Context, _ none) []string {
			return slices.Sorted(slices.Values(keys(m.Grains()).Strings()))
		}),
		"grains.has_value": simple("Says whether there is a grain at a path.", func(m *Minion, _ context.Context, a keyArgs) bool { return get(m, a.Key) != nil }),
		"grains.equals": simple("Says whether a grain has a value.", func(m *Minion, _ context.Context, a equalsArgs) bool {
			return pytext.Str(orText(get(m, a.Key), "")) == pytext.Str(a.Value)
		}),
		"grains.setval": define("Sets a static grain.", func(m *Minion, ctx context.Context, a setvalArgs) (payload.Raw, error) {
			changed := new(payload.Builder).Raw(a.Key, a.Val).Build()
			return changed, m.storeGrains(ctx, changed)
		}),
		"grains.setvals": define("Sets several static grains.", func(m *Minion, ctx context.Context, a setvalsArgs) (payload.Raw, error) {
			changed, err := payload.Marshal(a.Grains)
			if err != nil {
				return nil, err
			}
			return changed, m.storeGrains(ctx, changed)
		}),
		"grains.delkey": define("Removes a static grain.", func(m *Minion, ctx context.Context, a keyArgs) (payload.Raw, error) {
			report := new(payload.Builder).Text("comment", "").Raw("changes", new(payload.Builder).Raw(a.Key, nil).Build()).Bool("result", true)
			return report.Build(), m.storeGrains(ctx, nil, a.Key)
		}),
	}
}
