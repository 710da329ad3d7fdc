//go:build salt

package interop

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/saltwire/saltwire/internal/clock"
	"github.com/saltwire/saltwire/internal/lab/saltlab"
)

func (d dice) cronField(least, most int, names ...string) string {
	value := func() string {
		if n := d.IntN(most - least + 1); n < len(names) && d.oneIn(3) {
			return names[n]
		}
		return fmt.Sprint(least + d.IntN(most-least+1+d.IntN(20)/19))
	}
	if d.oneIn(2) {
		return "*"
	}
	return strings.Join(d.some(2, func() string {
		return d.of(value(), value(), value()+"-"+value(), fmt.Sprint(least, "-", most), "*") + d.of("", "", "", "/1", "/2", "/7")
	}), ",")
}

// TestSchedulesReadTimesAsSaltDoes wants the times of Salt's libraries for all that ours takes.
func TestSchedulesReadTimesAsSaltDoes(t *testing.T) {
	t.Parallel()
	const script = `
import croniter, datetime, dateutil.parser
def answer(case):
    kind, text, now = case[0], case[1], datetime.datetime.fromisoformat(case[2])
    if kind == "when":
        return [dateutil.parser.parse(text, default=now.replace(hour=0, minute=0, second=0)).isoformat()]
    times = croniter.croniter(text, now)
    return [times.get_next(datetime.datetime).isoformat() for _ in range(6)]`
	cases := generate(2500, func(d dice) [3]string {
		now := clock.Stamp(time.Unix(1_800_000_000+d.Int64N(200_000_000), 0).UTC())
		if d.oneIn(2) {
			return [3]string{"cron", strings.Join([]string{
				d.cronField(0, 59), d.cronField(0, 23), d.of(d.cronField(1, 31), d.cronField(1, 31), "*", "L", "1,l"), d.cronField(1, 12, "jan", "FEB", "mar"),
				d.of(d.cronField(0, 7, "sun", "Mon", "tue"), d.cronField(0, 7), "*", "5#2", "sun#5"), d.of("", "", d.cronField(0, 59)),
			}, " "), now}
		}
		parts := []string{
			d.of("", "", "Monday", "fri", "SUNDAY,"),
			d.of("", "", "2028-02-29", "2027/3/4", "3/4/2029", "13/4/2029", "Nov 29", "1st march 2030", "Sept 3, 2028", "feb 30"),
			d.of("", "5:00pm", "12am", "12:30 PM", "0:05", "23:59:59", "9 am", "13:00pm", "24:00", "00:30am"),
		}
		if d.oneIn(3) {
			d.Shuffle(3, func(a, b int) { parts[a], parts[b] = parts[b], parts[a] })
		}
		return [3]string{"when", strings.Join(parts, " "), now}
	})
	taken := map[string]int{}
	for i, want := range askSalt(t, saltlab.Latest, script, cases) {
		var got []string
		kind, text := cases[i][0], cases[i][1]
		now, _ := clock.Parse(cases[i][2], clock.ISO)
		if when, err := clock.ParseWhen(text); kind == "when" && err == nil {
			got = []string{clock.Stamp(when.On(now))}
		} else if cron, err := clock.ParseCron(text); kind == "cron" && err == nil && !cron.Next(now).IsZero() {
			for range 6 {
				now = cron.Next(now)
				got = append(got, clock.Stamp(now))
			}
		} else {
			continue
		}
		if taken[kind]++; !slices.Equal(got, want.Strings()) {
			t.Errorf("%q: %v, and Salt has %v", cases[i], got, want)
		}
	}
	if t.Logf("of %d cases, these are taken: %v", len(cases), taken); min(taken["when"], taken["cron"]) < len(cases)/5 {
		t.Error("too few are")
	}
}
