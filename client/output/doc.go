// Package output prints results for people, in the layouts and colours of Salt's outputters
// nested, highstate, json, yaml, txt, table, raw, quiet and key.
//
// Whatever a minion sends stays text: control characters are written as escapes,
// so they cannot move the cursor, retitle the window or forge another minion's line.
package output
