// Package sls renders files as Salt 3008 does: by the pipeline of renderers that
// a file's "#!" line names, with Salt's filters, variables and functions.
//
// A [Renderer] holds a master's or a minion's options, and keeps what it has
// compiled. A [Session] is the work for one minion or one event. Its files share
// grains and pillar, which they may change, and one budget of steps and memory.
//
//	session := renderer.NewSession(sls.Minion{ID: id, Grains: grains, Files: files})
//	data, err := session.Render(ctx, file, sls.Target{Env: "base", SLS: "web"})
//
// The data is that of package py, with maps in the order of the file. An id that is given twice is an error.
//
// Every error is a *py.Error with a file and, for a template, a line. If
// [Unsupported] reports true for it, the file needs something that is lacking
// here, and the whole job belongs to Salt. Otherwise Salt refuses the file too,
// it is past a limit, or a file, a function or the context has failed.
package sls
