package host

import (
	"context"
	"strconv"
	"strings"

	"github.com/saltwire/saltwire/minion/internal/function"
	"github.com/saltwire/saltwire/minion/internal/proc"
	"github.com/saltwire/saltwire/minion/internal/values"
	"github.com/saltwire/saltwire/payload"
)

// number is a word as a whole number, else as a fraction, else as it is.
func number(word string) payload.Raw {
	if n, err := strconv.ParseUint(word, 10, 63); err == nil {
		return payload.AppendInt(nil, int64(n))
	}
	var value any = word
	if n, err := strconv.ParseUint(word, 10, 64); err == nil {
		value = n
	} else if f, err := strconv.ParseFloat(word, 64); err == nil {
		value = f
	}
	raw, _ := payload.Marshal(value) // numbers and texts always encode
	return raw
}

// numbers names words in their order. Spaces separate the names, of which "-" skips a word.
func numbers(names string, words []string) *payload.Builder {
	var named payload.Builder
	for i, name := range strings.Fields(names) {
		if i < len(words) && name != "-" {
			named.Raw(name, number(words[i]))
		}
	}
	return &named
}

// A report is one of the functions of status that turn a file of /proc into a map.
type report struct {
	fun, file, doc string
	// line adds what one line says. The words of the line before it may be nil.
	line func(into *payload.Builder, line string, words, before []string)
}

func (r report) parse(text string) payload.Raw {
	var all payload.Builder
	var before []string
	for line := range strings.Lines(text) {
		if words := strings.Fields(line); len(words) > 0 {
			r.line(&all, line, append(words, "")[:max(2, len(words))], before)
			before = words
		}
	}
	if r.fun == "cpuinfo" { // in which the last processor counts
		return values.Overlay(all.Build())
	}
	return all.Build()
}

func (r report) read(context.Context, function.None) (payload.Raw, error) {
	text, err := proc.Read(r.file)
	return r.parse(text), err
}

func reports() []report {
	return []report{
		{"cpustats", "stat", "Returns the counters of the processors.", func(into *payload.Builder, _ string, words, _ []string) {
			switch list := map[string]string{"intr": "irqs", "softirq": "softirqs"}[words[0]]; {
			case words[0] == "cpu":
				into.Raw("cpu", numbers("user nice system idle iowait irq softirq steal", words[1:]).Build())
			case list != "":
				var counts []payload.Raw
				for _, word := range words[2:] {
					counts = append(counts, number(word))
				}
				into.Raw(words[0], numbers("total", words[1:]).Raw(list, payload.List(counts...)).Build())
			default:
				into.Raw(words[0], number(words[1]))
			}
		}},
		{"meminfo", "meminfo", "Returns the use of the memory.", func(into *payload.Builder, _ string, words, _ []string) {
			entry := new(payload.Builder).Text("value", words[1])
			if len(words) > 2 {
				entry.Text("unit", words[2])
			}
			into.Raw(strings.ReplaceAll(words[0], ":", ""), entry.Build())
		}},
		{"cpuinfo", "cpuinfo", "Describes the last processor.", func(into *payload.Builder, line string, _, _ []string) {
			parts := append(strings.Split(line, ":"), "")
			if name := strings.TrimSpace(parts[0]); name == "flags" {
				into.Raw(name, payload.Texts(strings.Fields(parts[1])))
			} else {
				into.Text(name, strings.TrimSpace(parts[1]))
			}
		}},
		{"diskstats", "diskstats", "Returns the counters of the disks.", func(into *payload.Builder, _ string, words, _ []string) {
			const names = `major minor device reads_issued reads_merged sectors_read ms_spent_reading writes_completed writes_merged
				sectors_written ms_spent_writing io_in_progress ms_spent_in_io weighted_ms_spent_in_io`
			if len(words) > 2 {
				into.Raw(words[2], numbers(names, words).Build())
			}
		}},
		{"vmstats", "vmstat", "Returns the counters of the virtual memory.", func(into *payload.Builder, _ string, words, _ []string) {
			into.Raw(words[0], number(words[1]))
		}},
		{"netstats", "net/netstat", "Returns the counters of the protocols.", func(into *payload.Builder, _ string, words, before []string) {
			if len(before) > 1 && before[0] == words[0] { // Salt leaves out the last column
				into.Raw(strings.ReplaceAll(words[0], ":", ""), numbers(strings.Join(before[1:len(before)-1], " "), words[1:]).Build())
			}
		}},
		{"netdev", "net/dev", "Returns the counters of the network interfaces.", func(into *payload.Builder, line string, _, _ []string) {
			const names = `rx_bytes rx_packets rx_errs rx_drop rx_fifo rx_frame rx_compressed rx_multicast
				tx_bytes tx_packets tx_errs tx_drop tx_fifo tx_colls tx_carrier tx_compressed`
			if name, counts, ok := strings.Cut(line, ":"); ok {
				into.Raw(strings.TrimSpace(name), numbers(names, strings.Fields(counts)).Text("iface", strings.TrimSpace(name)).Build())
			}
		}},
	}
}
