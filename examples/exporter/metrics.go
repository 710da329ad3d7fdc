package main

import (
	"regexp"
	"strconv"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/saltwire/saltwire/event"
	"github.com/saltwire/saltwire/job"
)

// maxLabels bounds the names that become labels, since minions choose some of them.
const maxLabels = 1000

var plainName = regexp.MustCompile(`^[\w./-]{1,80}$`)

// metrics never holds an argument, a result or a minion's id.
type metrics struct {
	jobs, returns, states, signIns, keys *prometheus.CounterVec
	durations                            *prometheus.HistogramVec
	present                              *prometheus.GaugeVec
	probes, starts, gaps                 prometheus.Counter
	labels                               map[string]bool
}

func newMetrics(registry prometheus.Registerer, connected func() bool) *metrics {
	auto := promauto.With(registry)
	auto.NewGaugeFunc(prometheus.GaugeOpts{Name: "salt_bus_up", Help: "1 while the master's events can be read, and else 0."}, func() float64 {
		if connected() {
			return 1
		}
		return 0
	})
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return auto.NewCounterVec(prometheus.CounterOpts{Name: "salt_" + name + "_total", Help: help}, labels)
	}
	return &metrics{
		jobs:    counter("jobs", "Jobs published, probes aside.", "function"),
		returns: counter("returns", "Returns of minions.", "function", "success"),
		states:  counter("states", "States that ran, by result: succeeded, pending or failed.", "sls", "result"),
		signIns: counter("sign_ins", "Attempts of minions to sign in.", "action"),
		keys:    counter("key_changes", "Keys that were accepted, rejected or deleted.", "action"),
		probes:  counter("probes", "Publishes of saltutil.find_job.").WithLabelValues(),
		starts:  counter("minion_starts", "Connects of minions and syndics.").WithLabelValues(),
		gaps:    counter("event_gaps", "Times that events were missed.").WithLabelValues(),
		durations: auto.NewHistogramVec(prometheus.HistogramOpts{
			Name: "salt_return_duration_seconds", Help: "Time from a job's jid to a return.", Buckets: prometheus.ExponentialBuckets(0.01, 4, 10),
		}, []string{"function"}),
		present: auto.NewGaugeVec(prometheus.GaugeOpts{Name: "salt_minions_present", Help: "Connected minions. It needs presence_events."}, nil),
		labels:  map[string]bool{},
	}
}

func (m *metrics) label(name string) string {
	if !m.labels[name] && (len(m.labels) >= maxLabels || !plainName.MatchString(name)) {
		return "other"
	}
	m.labels[name] = true
	return name
}

func (m *metrics) observe(e event.Event) {
	typed, _ := event.Parse(e) // a malformed event stays untyped
	switch e := typed.(type) {
	case event.JobNew:
		for _, call := range e.Job.Calls {
			if call.Fun == "saltutil.find_job" {
				m.probes.Inc()
			} else {
				m.jobs.WithLabelValues(m.label(call.Fun)).Inc()
			}
		}
	case event.JobReturn:
		if e.Return.Fun != "saltutil.find_job" {
			m.observeReturn(e)
		}
	case event.Auth:
		m.signIns.WithLabelValues(m.label(string(e.Action))).Inc()
	case event.Key:
		m.keys.WithLabelValues(m.label(string(e.Action))).Inc()
	case event.Start:
		m.starts.Inc()
	case event.Presence:
		if !e.Change {
			m.present.WithLabelValues().Set(float64(len(e.Present)))
		}
	}
}

func (m *metrics) observeReturn(e event.JobReturn) {
	fun := m.label(e.Return.Fun)
	m.returns.WithLabelValues(fun, strconv.FormatBool(e.Return.Success)).Inc()
	began, timed := job.IDTime(e.Return.JID)
	if ended, stamped := e.Time(); timed && stamped && !ended.Before(began) {
		m.durations.WithLabelValues(fun).Observe(ended.Sub(began).Seconds())
	}
	var run job.StateRun
	if run.UnmarshalPayload(e.Return.Value) != nil {
		return
	}
	for _, s := range run.States {
		result := "succeeded"
		if s.Failed {
			result = "failed"
		} else if s.Pending {
			result = "pending"
		}
		m.states.WithLabelValues(m.label(s.SLS), result).Inc()
	}
}
