//go:build linux

package main

import (
	"fmt"
	"html"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Units. Only a rate is better when it is higher.
const (
	wall  = "ms"
	cpu   = "ms CPU"
	micro = "µs CPU"
	mib   = "MiB"
	kib   = "KiB"
	rate  = "/s"
)

// A work is one row of the results.
type work struct {
	name, unit string
	// goal is the ratio to Salt that the project aims for, if it has set one.
	goal float64
}

type row struct {
	work
	// samples has each subject's figures, sorted.
	samples map[string][]float64
}

func (r *row) median(subject string) (value float64, measured bool) {
	all := r.samples[subject]
	if len(all) == 0 {
		return 0, false
	}
	return (all[(len(all)-1)/2] + all[len(all)/2]) / 2, true
}

// cell has the median, and half the distance between the extremes as a share of it.
func (r *row) cell(subject string) string {
	value, measured := r.median(subject)
	if all := r.samples[subject]; len(all) > 1 && value != 0 {
		return fmt.Sprintf("%s ±%.0f%%", figure(value), 50*(all[len(all)-1]-all[0])/math.Abs(value))
	} else if measured {
		return figure(value)
	}
	return ""
}

type table struct {
	subjects []string
	rows     []*row
}

func ms(d time.Duration) float64 { return d.Seconds() * 1000 }

func (t *table) add(w work, subject string, value float64) {
	fmt.Fprintf(os.Stderr, "  %s: %s %s\n", w.name, figure(value), w.unit)
	i := slices.IndexFunc(t.rows, func(r *row) bool { return r.work == w })
	if i < 0 {
		i, t.rows = len(t.rows), append(t.rows, &row{w, map[string][]float64{}})
	}
	t.rows[i].samples[subject] = append(t.rows[i].samples[subject], value)
	slices.Sort(t.rows[i].samples[subject])
}

// beaten reports whether another release of Salt is better than the subject in each row from the first on.
func (t *table) beaten(subject string, first int) bool {
	return subject != ours && !slices.ContainsFunc(t.rows[first:], func(r *row) bool {
		own, measured := r.median(subject)
		return measured && !slices.ContainsFunc(t.subjects, func(other string) bool {
			value, measured := r.median(other)
			return measured && other != ours && value != own && value > own == (r.unit == rate)
		})
	})
}

// ratio says how many times better we are than the better Salt release, or is zero.
func (r *row) ratio() (ratio float64) {
	for subject := range r.samples {
		if own, measured := r.median(ours); measured && subject != ours {
			value, _ := r.median(subject)
			against := value / own
			if r.unit == rate {
				against = 1 / against
			}
			if ratio == 0 || against < ratio {
				ratio = against
			}
		}
	}
	return ratio
}

// figure keeps three significant digits.
func figure(value float64) string {
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(value, 'g', 3, 64), 64)
	return strconv.FormatFloat(rounded, 'f', -1, 64)
}

func times(ratio float64) string {
	if ratio == 0 {
		return ""
	}
	return figure(ratio) + "×"
}

// markdown prints the rows that have a goal, and then the others.
func (t *table) markdown() string {
	var out strings.Builder
	for _, aimed := range []bool{true, false} {
		columns := slices.Concat([]string{"Work", "Unit"}, t.subjects, []string{"Ratio"})
		if aimed {
			columns = append(columns, "Goal")
		}
		header := fmt.Sprintf("| %s |\n|---|---|%s\n", strings.Join(columns, " | "), strings.Repeat("--:|", len(columns)-2))
		for _, r := range t.rows {
			if r.goal > 0 != aimed {
				continue
			}
			cells := []string{r.name, r.unit}
			for _, subject := range t.subjects {
				cells = append(cells, r.cell(subject))
			}
			cells = append(cells, times(r.ratio()), times(r.goal))[:len(columns)]
			fmt.Fprintf(&out, "%s| %s |\n", header, strings.Join(cells, " | "))
			header = ""
		}
		out.WriteString("\n")
	}
	return out.String()
}

// svg draws a bar for each row that has a goal, on a logarithmic scale.
func (t *table) svg() string {
	const left, decade, line, top = 300, 150, 26, 50
	x := func(ratio float64) float64 { return left + decade*math.Log10(min(max(ratio, 1), 1000)) }
	rows := slices.DeleteFunc(slices.Clone(t.rows), func(r *row) bool { return r.goal == 0 || r.ratio() == 0 })
	bottom := top + line*len(rows)
	var out strings.Builder
	fmt.Fprintf(&out, `<svg xmlns="http://www.w3.org/2000/svg" width="820" height="%d" font-family="sans-serif" font-size="13">`+"\n", bottom+30)
	out.WriteString(`<rect width="100%" height="100%" fill="white"/>` + "\n")
	fmt.Fprintf(&out, `<text x="%d" y="26" font-weight="bold">Times better than the better Salt release (the mark is the goal)</text>`+"\n", left)
	for ratio := 1.0; ratio <= 1000; ratio *= 10 {
		fmt.Fprintf(&out, `<path d="M%.0f %dV%d" stroke="#ccc"/><text x="%.0[1]f" y="%[4]d" text-anchor="middle">%s</text>`+"\n", x(ratio), top-6, bottom, bottom+18, times(ratio))
	}
	for i, r := range rows {
		y, colour := top+i*line, "#2a7ab0"
		if r.ratio() < r.goal {
			colour = "#d98324"
		}
		fmt.Fprintf(&out, `<text x="%d" y="%d" text-anchor="end">%s</text>`, left-10, y+13, html.EscapeString(r.name))
		fmt.Fprintf(&out, `<rect x="%d" y="%d" width="%.0f" height="17" fill="%s"/>`, left, y, x(r.ratio())-left, colour)
		fmt.Fprintf(&out, `<path d="M%.0f %dv21" stroke="black" stroke-width="2"/>`, x(r.goal), y-2)
		fmt.Fprintf(&out, `<text x="%.0f" y="%d">%s</text>`+"\n", x(max(r.ratio(), r.goal))+6, y+13, times(r.ratio()))
	}
	return out.String() + "</svg>\n"
}
