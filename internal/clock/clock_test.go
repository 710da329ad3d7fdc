package clock

import (
	"testing"
	"time"
)

var noon = time.Date(2027, 1, 2, 12, 0, 0, 0, time.UTC) // of a Saturday

func TestNextTimes(t *testing.T) {
	for text, want := range map[string]string{
		"*/15 * * * *": "2027-01-02T12:15:00", "0 3 29 2 *": "2028-02-29T03:00:00", "0 0 L * *": "2027-01-31T00:00:00", "0 0 * * fri#2": "2027-01-08T00:00:00",
		"0 0 20 * mon": "2027-01-04T00:00:00", "@yearly": "2028-01-01T00:00:00", "0 0 30 2 *": "0001-01-01T00:00:00",
		"5:00pm": "2027-01-02T17:00:00", "9am": "2027-01-03T09:00:00", "Saturday 11:00": "2027-01-09T11:00:00", "Jan 1": "2028-01-01T00:00:00",
		"2026-01-01": "0001-01-01T00:00:00",
	} {
		var next time.Time
		if cron, err := ParseCron(text); err == nil {
			next = cron.Next(noon)
		} else if when, err := ParseWhen(text); err == nil {
			next = when.Next(noon)
		} else {
			t.Error(err)
		}
		if Stamp(next) != want {
			t.Errorf("%s: %v, want %s", text, next, want)
		}
	}
}

func FuzzTimes(f *testing.F) {
	for _, text := range []string{"1-5/2,7 * L jan sun-tue *", "* * * * 5#2", "Monday, Nov 29th 2027 5:00 pm", "2027-01-02T03:04:05"} {
		f.Add(text, ISO)
	}
	f.Fuzz(func(t *testing.T, text, format string) {
		later := func(next time.Time) {
			if !next.IsZero() && !next.After(noon) {
				t.Errorf("%q comes next at %v", text, next)
			}
		}
		if cron, err := ParseCron(text); err == nil {
			later(cron.Next(noon))
		}
		if when, err := ParseWhen(text); err == nil {
			later(when.Next(noon))
		}
		_, _ = Format(noon, format)
		if exact, err := Parse(text, format); err == nil && !At(exact).On(noon).Equal(exact) {
			t.Errorf("%v becomes %v", exact, At(exact).On(noon))
		}
	})
}
