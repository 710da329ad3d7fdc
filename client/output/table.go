package output

import (
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/saltwire/saltwire/internal/py"
)

// cellWidth is where the text of a cell is broken.
const cellWidth = 50

func (p *page) table(value py.Value, indent int) {
	if indent > maxIndent {
		panic(py.Exceed("the value nests too deeply"))
	}
	switch v := value.(type) {
	case *py.List:
		p.rows(v.Items, indent+4)
	case *py.Dict:
		for _, key := range sorted(v.Keys()) {
			p.WriteString(strings.Repeat(" ", indent) + p.paint(darkGray, Escape(py.Str(key))) + ":\n")
			p.line(indent, darkGray, "----------")
			if list, ok := v.Get(key).(*py.List); ok {
				p.rows(list.Items, indent+4)
			} else {
				p.table(v.Get(key), indent+4)
			}
		}
	}
}

// cellsOf returns the rows of a table, with a heading if they are maps.
func cellsOf(items []py.Value) (rows [][]string) {
	if first, ok := items[0].(*py.Dict); ok {
		rows = append(rows, nil)
		for _, key := range sorted(first.Keys()) {
			rows[0] = append(rows[0], py.Str(py.CallMethod(strings.ReplaceAll(py.Str(key), "_", " "), "title")))
		}
	}
	for _, item := range items {
		var cells []string
		switch row := item.(type) {
		case string:
			cells = []string{row}
		case *py.Dict:
			for _, key := range sorted(row.Keys()) {
				cells = append(cells, py.Str(row.Get(key)))
			}
		default:
			for cell := range py.Each(row) {
				cells = append(cells, py.NeedText(cell))
			}
		}
		if cells == nil {
			panic(py.Raise(py.TypeError, "a row is empty"))
		}
		rows = append(rows, cells)
	}
	return rows
}

func breakCell(text string) []string {
	var b strings.Builder
	column := 0
	for i, word := range strings.Split(text, " ") {
		first, _, _ := strings.Cut(word, "\n")
		if i > 0 && column+utf8.RuneCountInString(first) >= cellWidth {
			word = "\n" + word
		} else if i > 0 {
			word = " " + word
		}
		b.WriteString(word)
		if at := strings.LastIndexByte(word, '\n'); at >= 0 {
			column, word = 0, word[at+1:]
		}
		column += utf8.RuneCountInString(word)
	}
	return strings.Split(hang(b.String(), 0), "\n")
}

// rows follows Salt in showing as many columns as the shortest row has, and as many lines of a row as its shortest cell has.
func (p *page) rows(items []py.Value, indent int) {
	if len(items) == 0 || slices.ContainsFunc(items, func(item py.Value) bool { return py.TypeName(item) != py.TypeName(items[0]) }) {
		return
	}
	rows := cellsOf(items)
	widths := make([]int, len(slices.MinFunc(rows, func(a, b []string) int { return len(a) - len(b) })))
	broken, lines := make([][][]string, len(rows)), 0
	for i, row := range rows {
		for _, cell := range row {
			broken[i] = append(broken[i], breakCell(cell))
		}
		height := len(slices.MinFunc(broken[i], func(a, b []string) int { return len(a) - len(b) }))
		for column := range widths {
			broken[i][column] = broken[i][column][:height]
			for _, line := range broken[i][column] {
				widths[column] = max(widths[column], utf8.RuneCountInString(line))
			}
		}
		lines += height + 1
	}
	whole := 1
	for _, width := range widths {
		whole += width + 3
	}
	py.CheckSize(py.Product(whole, lines)) // one long cell would otherwise pad every row
	p.line(indent, gray, strings.Repeat("-", whole))
	for _, row := range broken {
		for at := range row[0] {
			cells := make([]string, len(widths))
			for column, width := range widths {
				cells[column] = py.Str(py.CallMethod(row[column][at], "center", int64(width)))
			}
			p.line(indent, white, "| "+strings.Join(cells, " | ")+" |")
		}
		p.line(indent, gray, strings.Repeat("-", whole))
	}
}
