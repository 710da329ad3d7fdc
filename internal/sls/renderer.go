package sls

import (
	"cmp"
	"errors"
	"path/filepath"
	"strings"
	"sync"

	"github.com/saltwire/saltwire/internal/jinja"
	"github.com/saltwire/saltwire/internal/py"
	"github.com/saltwire/saltwire/internal/recent"
	"github.com/saltwire/saltwire/job/target"
	"github.com/saltwire/saltwire/payload"
)

// Renderer is safe for concurrent use.
type Renderer struct {
	language *jinja.Language
	pipeline string
	// forSLS are the options of Jinja for SLS files, and forOthers those for all others.
	forSLS, forOthers jinja.Options
	// lacking is set if an option asks for what no file can be rendered with, and lackingInJinja if no template can.
	lacking, lackingInJinja error
	groups                  target.Nodegroups
	gpg                     *gpg

	files    kept[string, *File]
	regexps  kept[regexpKey, *regexpOf]
	matchers kept[[3]string, *target.Matcher]
}

// New takes Salt's options, as a map. It reads renderer, jinja_env and their kin, and those of gpg.
func New(options payload.Raw, groups target.Nodegroups) *Renderer {
	text := func(name string) string { s, _ := options.Get(name).Text(); return s }
	r := &Renderer{pipeline: cmp.Or(text("renderer"), "jinja|yaml"), groups: groups}
	r.language = r.newLanguage()
	r.files.Size, r.regexps.Size, r.matchers.Size = 1<<15, 1<<9, 1<<15
	for name := range strings.FieldsSeq("renderer_whitelist renderer_blacklist use_yamlloader_old") {
		if options.Get(name).Truthy() {
			r.lacking = py.Decline("the option %s", name)
		}
	}
	r.lackingInJinja = py.Try(func() {
		r.forSLS, r.forOthers = jinjaOptions(options, "jinja_sls_env"), jinjaOptions(options, "jinja_env")
	})
	configDir := cmp.Or(text("config_dir"), filepath.Dir(cmp.Or(text("conf_file"), "/etc/salt/master")))
	isOff := func(name string) bool { return options.Get(name) != nil && !options.Get(name).Truthy() }
	r.gpg = newGPG(cmp.Or(text("gpg_keydir"), filepath.Join(configDir, "gpgkeys")), !isOff("gpg_decrypt_must_succeed"), !isOff("gpg_cache"))
	return r
}

// Unsupported reports whether an error says that something is lacking here, so that only Salt can do the job.
func Unsupported(err error) bool {
	e, ok := errors.AsType[*py.Error](err)
	return ok && e.Class == py.Unsupported
}

// Refused reports whether an error says that Salt fails too.
func Refused(err error) bool {
	e, ok := errors.AsType[*py.Error](err)
	return ok && e.Class == py.Refused
}

// matcher is [target.Compile] with the renderer's nodegroups, of which none may be unknown. It keeps what it has compiled.
func (r *Renderer) matcher(t target.Target) (*target.Matcher, error) {
	key := [3]string{string(t.Type), t.Delimiter, t.Expr}
	if m, ok := r.matchers.get(key); ok && t.Words == nil {
		return m, nil
	}
	if _, err := t.Expand(r.groups); err != nil {
		return nil, err
	}
	m, err := target.Compile(t, r.groups)
	if err == nil && t.Words == nil && len(t.Expr) <= maxKeptPattern {
		r.matchers.put(key, m)
	}
	return m, err
}

// maxKeptPattern bounds the patterns that are kept, as a minion's grains may make them.
const maxKeptPattern = 512

// kept is a [recent.Map] for concurrent use.
type kept[K comparable, V any] struct {
	mu sync.RWMutex
	recent.Map[K, V]
}

func (k *kept[K, V]) get(key K) (V, bool) {
	k.mu.RLock()
	defer k.mu.RUnlock()
	return k.Get(key)
}

func (k *kept[K, V]) put(key K, v V) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.Put(key, v)
}
