package clock

import (
	"cmp"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"
)

// Reading returns what a clock in t's zone shows, as that time in UTC. It jumps when summer time begins and ends.
func Reading(t time.Time) time.Time {
	_, offset := t.Zone()
	return t.UTC().Add(time.Duration(offset) * time.Second)
}

// When is a time as people write it, such as "5:00pm", "Monday 9am" or "2027-11-29 16:00". It is read as
// Python's dateutil reads it, which takes what is left out from the present day. So most of them recur.
type When struct {
	// Those of the date are 0 if they are left out. The weekday is -1 then.
	year, month, day, weekday int
	time                      time.Duration
}

var whenForms = sync.OnceValue(func() [4]*regexp.Regexp {
	const months = `(jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)`
	return [...]*regexp.Regexp{
		regexp.MustCompile(`(?:^| |t)(\d\d?)(?::(\d\d)(?::(\d\d))?(?: ?([ap])m)?| ?([ap])m)(?: |$)`),
		regexp.MustCompile(`(?:^| )(sun|mon|tue|wed|thu|fri|sat|(?:sun|mon|tues|wednes|thurs|fri|satur)day)(?: |$)`),
		regexp.MustCompile(`^(?:(\d{4})[-/](\d\d?)[-/](\d\d?)|(\d\d?)/(\d\d?)/(\d{4}))$`),
		regexp.MustCompile(`^(?:` + months + ` (\d\d?)(?:st|nd|rd|th)?|(\d\d?)(?:st|nd|rd|th)? ` + months + `)(?: (\d{4}))?$`),
	}
})

// ParseWhen takes a time of day, a weekday and a date, any of which may be left out. It takes no zone.
func ParseWhen(text string) (When, error) {
	forms, w, valid := whenForms(), When{weekday: -1}, len(text) < 100 && strings.Trim(text, " ,") != ""
	number := func(digits ...string) int { n, _ := strconv.Atoi(cmp.Or(digits...)); return n }
	rest := strings.Join(strings.Fields(strings.ToLower(strings.ReplaceAll(text, ", ", " "))), " ")
	take := func(form *regexp.Regexp) []string {
		found := form.FindStringSubmatch(rest)
		if found != nil {
			rest = strings.TrimSpace(strings.Replace(rest, found[0], " ", 1))
		}
		return found
	}
	if t := take(forms[0]); t != nil {
		hour, half := number(t[1]), cmp.Or(t[4], t[5])
		if valid = valid && hour < 24 && number(t[2]) < 60 && number(t[3]) < 60 && (half == "" || hour <= 12); half != "" {
			hour = hour%12 + 12*strings.Index("ap", half)
		}
		w.time = time.Duration(hour*3600+number(t[2])*60+number(t[3])) * time.Second
	}
	if d := take(forms[1]); d != nil {
		w.weekday = strings.Index(dayNames, d[1][:3]) / 4
	}
	dated := true
	if d := take(forms[2]); d != nil {
		w.year, w.month, w.day = number(d[1], d[6]), number(d[2], d[4]), number(d[3], d[5])
		valid = valid && w.year >= 100
	} else if d = take(forms[3]); d != nil {
		w.year, w.month, w.day = number(d[5]), strings.Index(monthNames, cmp.Or(d[1], d[4])[:3])/4+1, number(d[2], d[3])
	} else {
		dated = false
	}
	if date := time.Date(cmp.Or(w.year, 2001), time.Month(w.month), w.day, 0, 0, 0, 0, time.UTC); !valid || rest != "" || dated && (date.Day() != w.day || int(date.Month()) != w.month) {
		return w, fmt.Errorf("%.80q is not a time such as 5:00pm, Monday 9:30 or 2027-11-29 16:00", text)
	}
	return w, nil
}

// On returns the time as it is meant on the day of a reading.
func (w When) On(reading time.Time) time.Time {
	date := reading.Truncate(24 * time.Hour)
	if w.day != 0 {
		date = time.Date(cmp.Or(w.year, reading.Year()), time.Month(w.month), w.day, 0, 0, 0, 0, time.UTC)
	} else if w.weekday >= 0 {
		date = date.AddDate(0, 0, (w.weekday+7-int(date.Weekday()))%7)
	}
	return date.Add(w.time)
}

// Next is as [Cron.Next].
func (w When) Next(after time.Time) time.Time {
	for _, day := range []time.Time{after, after.AddDate(0, 0, 1), time.Date(after.Year()+1, 1, 1, 0, 0, 0, 0, time.UTC)} {
		if t := w.On(day); t.After(after) {
			return t
		}
	}
	return time.Time{}
}

// At returns the When of one reading.
func At(reading time.Time) When {
	return When{reading.Year(), int(reading.Month()), reading.Day(), -1, reading.Sub(reading.Truncate(24 * time.Hour))}
}
