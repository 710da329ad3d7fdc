// Package syntax reads the text of a Jinja template into a tree.
//
// It has the tags of Jinja2, of its extensions do and loopcontrols, and of Salt:
// import_yaml, load_yaml and their kin, which it writes in terms of the others.
package syntax
