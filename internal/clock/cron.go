package clock

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Cron is an expression as Python's croniter reads it: minute, hour, day, month and weekday, and then optionally second.
type Cron struct {
	// Each has a bit for each value.
	minutes, hours, days, months, weekdays, seconds uint64
	// anyDay and anyWeekday say that the field is "*". If neither is, a day counts that matches either.
	anyDay, anyWeekday bool
	// lastDay is "L" among the days. nth has the weekdays that are written like "5#2", by that number.
	lastDay bool
	nth     [6]uint64
}

var cronWords = map[string]string{
	"@yearly": "0 0 1 1 *", "@annually": "0 0 1 1 *", "@monthly": "0 0 1 * *", "@weekly": "0 0 * * 0", "@daily": "0 0 * * *", "@midnight": "0 0 * * *", "@hourly": "0 * * * *",
}

// ParseCron takes lists, ranges, steps, names, "L" and "#".
func ParseCron(expr string) (c Cron, err error) {
	fields := strings.Fields(strings.ToLower(cmp.Or(cronWords[strings.ToLower(expr)], expr)))
	if len(fields) != 5 && len(fields) != 6 {
		return c, fmt.Errorf("%.80q does not have five fields", expr)
	}
	fields = append(fields, "0")
	for i, f := range []cronField{
		{&c.minutes, 0, 59, ""}, {&c.hours, 0, 23, ""}, {&c.days, 1, 31, ""}, {&c.months, 1, 12, monthNames}, {&c.weekdays, 0, 7, dayNames}, {&c.seconds, 0, 59, ""},
	} {
		for item := range strings.SplitSeq(fields[i], ",") {
			weekday, nth, counted := strings.Cut(item, "#")
			switch n, _ := strconv.Atoi(nth); {
			case i == 2 && item == "l":
				c.lastDay = true
			case i == 4 && counted && n >= 1 && n <= 5 && item == fields[i] && fields[2] == "*":
				err = cronField{&c.nth[n], 0, 7, dayNames}.add(weekday)
			default:
				err = f.add(item)
			}
			if err != nil {
				return c, fmt.Errorf("in %.80q, %w", expr, err)
			}
		}
	}
	c.anyDay, c.anyWeekday = slices.Contains(strings.Split(fields[2], ","), "*"), slices.Contains(strings.Split(fields[4], ","), "*")
	return c, nil
}

const monthNames, dayNames = "jan feb mar apr may jun jul aug sep oct nov dec", "sun mon tue wed thu fri sat"

type cronField struct {
	set         *uint64
	least, most int
	names       string
}

func (f cronField) value(word string) (int, error) {
	if i := slices.Index(strings.Fields(f.names), word); i >= 0 {
		return f.least + i, nil
	}
	n, err := strconv.ParseUint(word, 10, 8)
	if err != nil || int(n) < f.least || int(n) > f.most {
		return 0, fmt.Errorf("%.20q is not from %d to %d", word, f.least, f.most)
	}
	return int(n), nil
}

func (f cronField) add(item string) error {
	span, stride, stepped := strings.Cut(item, "/")
	from, to, ranged := strings.Cut(span, "-")
	first, last, step := f.least, f.most, 1
	if f.names == dayNames { // of which 7 is only another name for the first
		last = 6
	}
	var errs [3]error
	if span != "*" {
		if first, errs[0] = f.value(from); ranged {
			last, errs[1] = f.value(to)
		} else if !stepped {
			last = first
		}
	}
	if stepped {
		step, errs[2] = cronField{least: 1, most: 255}.value(stride)
	}
	if f.names == dayNames && ranged && last == 0 && first > 0 {
		last = 7
	}
	if err := cmp.Or(errs[:]...); err != nil {
		return err
	} else if first > last || first == last && (ranged || stepped) || last == 7 && f.names == dayNames && stepped { // which releases of croniter read differently
		return fmt.Errorf("the range %.20q is not supported", item)
	}
	for n := first; n <= last; n += step {
		if f.names == dayNames {
			*f.set |= 1 << (n % 7)
		} else {
			*f.set |= 1 << n
		}
	}
	return nil
}

// EachHour reports whether it runs in all hours of a day.
func (c Cron) EachHour() bool { return c.hours == 1<<24-1 }

func (c Cron) hasDay(t time.Time) bool {
	day := c.days>>t.Day()&1 == 1 || c.lastDay && t.AddDate(0, 0, 1).Day() == 1
	weekday := (c.weekdays|c.nth[(t.Day()+6)/7])>>t.Weekday()&1 == 1
	if c.anyDay || c.anyWeekday {
		return day && weekday
	}
	return day || weekday
}

// Next returns the first reading of the clock after one, or the zero time if none comes within fifty years. Readings are in UTC.
func (c Cron) Next(after time.Time) time.Time {
	for t, end := after.Truncate(time.Second).Add(time.Second), after.AddDate(50, 0, 0); t.Before(end); {
		unit := time.Second
		switch {
		case c.months>>t.Month()&1 == 0 || !c.hasDay(t):
			unit = 24 * time.Hour
		case c.hours>>t.Hour()&1 == 0:
			unit = time.Hour
		case c.minutes>>t.Minute()&1 == 0:
			unit = time.Minute
		case c.seconds>>t.Second()&1 == 1:
			return t
		}
		t = t.Truncate(unit).Add(unit)
	}
	return time.Time{}
}
