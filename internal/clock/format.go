// Package clock reads and writes times as Salt's users write them: in the formats of Python's strftime, and freely.
package clock

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"
)

// ISO is Salt's usual format.
const ISO = "%Y-%m-%dT%H:%M:%S"

// layouts are Go's for the directives.
var layouts = map[byte]string{
	'Y': "2006", 'y': "06", 'm': "01", 'd': "02", 'e': "_2", 'j': "002", 'H': "15", 'I': "03", 'M': "04", 'S': "05", 'p': "PM",
	'a': "Mon", 'A': "Monday", 'b': "Jan", 'B': "January", 'c': "Mon Jan _2 15:04:05 2006", 'x': "01/02/06", 'D': "01/02/06",
	'X': "15:04:05", 'T': "15:04:05", 'R': "15:04", 'F': "2006-01-02",
}

// Format is strftime for a time without a zone, in the C locale. Its error names a directive that is lacking.
func Format(t time.Time, format string) (string, error) {
	if strings.Contains(format, "\x00") || strings.HasSuffix(strings.ReplaceAll(format, "%%", ""), "%") {
		return "", errors.New("a null character, or a % at the end, is not supported")
	}
	var out []byte
	for i := 0; i < len(format); i++ {
		if format[i] != '%' {
			out = append(out, format[i])
			continue
		}
		i++
		switch directive := format[i]; {
		case layouts[directive] != "":
			out = t.AppendFormat(out, layouts[directive])
		case directive == '%':
			out = append(out, '%')
		case directive == 'f':
			out = fmt.Appendf(out, "%06d", t.Nanosecond()/1000)
		case directive == 's':
			out = strconv.AppendInt(out, t.Unix(), 10)
		case directive == 'w':
			out = strconv.AppendInt(out, int64(t.Weekday()), 10)
		case directive != 'z' && directive != 'Z': // which print nothing
			return "", fmt.Errorf("the directive %q is not supported", format[i-1:i+1])
		}
	}
	return string(out), nil
}

// Parse is strptime for the directives of dates and times of day. The result is a reading of the clock, in UTC.
func Parse(text, format string) (time.Time, error) {
	lenient := map[byte]string{'m': "1", 'd': "2", 'I': "3", 'M': "4", 'S': "5"}
	var layout []byte
	for i := 0; i < len(format); i++ {
		switch c := format[i]; {
		case c == '%' && i+1 < len(format) && strings.IndexByte("YymdHIMSpaAbB", format[i+1]) >= 0:
			i++
			layout = append(layout, cmp.Or(lenient[format[i]], layouts[format[i]])...)
		case strings.IndexByte("-:/.,T ", c) < 0:
			return time.Time{}, fmt.Errorf("the format %.80q is not supported", format)
		default:
			layout = append(layout, c)
		}
	}
	t, err := time.Parse(string(layout), text)
	if err != nil && strings.Contains(format, "%p") {
		t, err = time.Parse(string(layout), strings.ToUpper(text))
	}
	if err != nil || t.Nanosecond() != 0 {
		return t, fmt.Errorf("%.80q is not a time in the format %.80q", text, format)
	} else if t.Year() == 0 {
		t = t.AddDate(1900, 0, 0)
	}
	return t, nil
}

// Stamp is Python's isoformat.
func Stamp(t time.Time) string {
	return strings.TrimSuffix(t.Format("2006-01-02T15:04:05.000000"), ".000000")
}
