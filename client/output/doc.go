// Package output prints minions' results for people, in the layouts of Salt's
// outputters nested, highstate and json.
//
// Whatever a minion sends stays text: control characters are written as escapes,
// so they cannot move the cursor, retitle the window or forge another minion's line.
package output
