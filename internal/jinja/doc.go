// Package jinja renders templates as Jinja2 3.1 does in Salt: in its sandbox, with
// strict undefined, do and loop controls. Values are those of package py.
//
// [Language.Compile] turns a text into closures once, and any number of
// goroutines may then render it. Nothing of one rendering outlives it.
//
// The result is Jinja's, or a *py.Error. Its class tells a template that Jinja
// refuses too from one that uses something that is lacking here. A template
// cannot catch the second kind, by "default" or "is defined" or in any other way.
package jinja
