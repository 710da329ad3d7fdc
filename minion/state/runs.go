package state

import (
	"fmt"
	"slices"
	"strings"

	"github.com/saltwire/saltwire/channel/message"
	"github.com/saltwire/saltwire/internal/py"
	"github.com/saltwire/saltwire/internal/pytext"
	"github.com/saltwire/saltwire/minion/internal/values"
	"github.com/saltwire/saltwire/minion/state/internal/compile"
	"github.com/saltwire/saltwire/minion/state/internal/engine"
	"github.com/saltwire/saltwire/minion/state/internal/source"
	"github.com/saltwire/saltwire/payload"
)

// words reads a list, or a text with commas.
func words(value payload.Raw) (items []py.Value) {
	if value.Kind() == payload.KindList {
		return py.Collect(py.FromRaw(value))
	}
	for word := range strings.SplitSeq(pytext.Str(value), ",") {
		items = append(items, strings.TrimSpace(word))
	}
	return items
}

// named returns the high data of some SLS files.
func (w *work) named(mods payload.Raw) *py.Dict {
	return w.tree.High(py.NewDict(w.env, py.NewList(words(mods)...)))
}

// matches returns the SLS names that the top files and the master give to this minion. The top file is by default the master's choice.
func (w *work) matches(topFile string) *py.Dict {
	if topFile == "" {
		topFile = w.text("state_top")
	}
	matches, err := w.tree.Matches(compile.Top{
		Path: strings.TrimPrefix(strings.TrimPrefix(topFile, "salt://"), "/"), Env: w.env, FileEnv: w.text("state_top_saltenv"),
		Strategy: w.text("top_file_merging_strategy"), Default: w.text("default_top"), Order: w.option("env_order").Strings(),
	})
	if err != nil {
		w.parts.Host.Log.ErrorContext(w.Ctx, "a top file does not render, so none counts", "error", err)
	}
	options := new(payload.Builder).Text("id", w.parts.ID).Raw("grains", w.parts.Grains.All()).Raw("saltenv", values.TextOrNil(w.env))
	compile.AddTops(matches, source.Ask(w.Source, message.Tops{Options: options.Build()}), w.env, w.option("master_tops_first").Truthy())
	return matches
}

// fail adds errors of the compiler, and reports whether there are any by now.
func (w *work) fail(errs ...[]string) bool {
	w.tree.Errors = append(w.tree.Errors, slices.Concat(errs...)...)
	return w.tree.Errors != nil
}

// order returns the states of high data in their order.
func (w *work) order(high *py.Dict) ([]*compile.Chunk, bool) {
	chunks, errs := compile.Order(compile.Chunks(high), w.reacts)
	return chunks, !w.fail(errs)
}

// lowstate takes all steps from high data to the ordered states.
func (w *work) lowstate(high *py.Dict) ([]*compile.Chunk, bool) {
	if w.fail() || w.fail(compile.Extend(high), compile.Verify(high)) || w.fail(compile.Invert(high)) {
		return nil, false
	}
	compile.Exclude(high)
	return w.order(high)
}

// prepare checks the states, and reports whether they may begin.
func (w *work) prepare(chunks []*compile.Chunk) bool {
	w.tree.Names("base") // for the site's Python, which counts in every environment
	for _, c := range chunks {
		_, isOwn := w.own[c.Module+"."+c.Fun]
		if w.hasOwn = w.hasOwn || isOwn; !isOwn && slices.Contains(w.plugins, c.Module) {
			w.Lacking = append(w.Lacking, fmt.Sprintf("the site's _states/%s.py is Python", c.Module))
		}
	}
	w.Prepare(chunks)
	w.begun = w.Lacking == nil
	return w.begun
}

func outcome(report engine.Report) (any, int) {
	if report.OK {
		return report.Value, 0
	}
	return report.Value, codeFailure
}

func (w *work) apply(high *py.Dict, exclude payload.Raw) (any, int) {
	if exclude.Truthy() {
		compile.AddExclusions(high, words(exclude))
	}
	chunks, ok := w.lowstate(high)
	if !ok {
		return w.rejected(high)
	} else if !w.prepare(chunks) {
		return nil, codeCompiler
	}
	return outcome(w.All())
}

// rejected returns the compiler's errors. They may come of something that is lacking, so then the states are still looked at.
func (w *work) rejected(high *py.Dict) (any, int) {
	if w.Lacking != nil {
		_ = py.Try(func() { w.prepare(compile.Chunks(high)) }) // malformed data has its error already
	}
	return w.tree.Errors, codeCompiler
}

func (w *work) highstate(topFile string, exclude payload.Raw) (any, int) {
	nothing := func(comment string) (any, int) {
		entry := new(payload.Builder).Bool("result", false).Text("comment", comment).Text("name", "No States").Raw("changes", values.Overlay()).Int("__run_num__", 0)
		return new(payload.Builder).Raw(compile.Tag("no", "states", "states", "None"), entry.Build()).Build(), codeFailure
	}
	matches := w.matches(topFile)
	if matches.Len() == 0 {
		return nothing("No Top file or master_tops data matches found. Please see master log for details.")
	}
	high := w.tree.High(matches)
	if high.Len() == 0 && !exclude.Truthy() && !w.fail() {
		return nothing("No states found for this minion")
	}
	return w.apply(high, exclude)
}

// one runs an id. Like Salt it applies neither extend nor exclude.
func (w *work) one(id string, mods payload.Raw) (any, int) {
	high := w.named(mods)
	if w.fail(compile.Verify(high)) || w.fail(compile.Invert(high)) {
		return w.rejected(high)
	}
	chunks, ok := w.order(high)
	if !ok {
		return w.rejected(high)
	} else if w.Lacking == nil && !slices.ContainsFunc(chunks, func(c *compile.Chunk) bool { return c.ID == id }) {
		panic(py.Interrupt(invalidCall("state.sls_id", "No matches for ID '%s' found in SLS '%s' within saltenv '%s'", id, pytext.Str(mods), w.env)))
	} else if w.JID = ""; !w.prepare(chunks) {
		return nil, codeCompiler
	}
	return outcome(w.One(id))
}

func (w *work) single(fun, name string, arguments payload.Raw) (any, int) {
	parts, data := strings.Split(fun, "."), py.DictFromRaw(arguments)
	if len(parts) < 2 {
		return "Invalid function passed", codeCompiler
	}
	data.Update(py.NewDict("state", parts[0], "fun", parts[1], "__id__", name, "name", name))
	if w.env != "" {
		data.Set("saltenv", w.env)
	}
	if !w.prepare([]*compile.Chunk{compile.NewChunk(data)}) {
		return nil, codeCompiler
	}
	return outcome(w.Single())
}

// shown returns data, or the compiler's errors with a return code.
func (w *work) shown(data py.Value, code int) (any, int) {
	if w.fail() {
		return w.tree.Errors, code
	}
	return py.ToRaw(data), 0
}

func dataOf(chunks []*compile.Chunk) *py.List {
	list := py.NewList()
	for _, c := range chunks {
		list.Items = append(list.Items, c.Data)
	}
	return list
}

// lowOf returns the states of SLS files. Like Salt it applies neither extend, exclude nor the requisites that end in _in.
func (w *work) lowOf(mods payload.Raw) (chunks []*compile.Chunk) {
	if high := w.named(mods); !w.fail(compile.Verify(high)) {
		chunks, _ = w.order(high)
	}
	return chunks
}
