package serve

import (
	"net/http"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

// metrics have a registry of their own, so that a program may have several servers.
type metrics struct {
	http.Handler
	requests, reloads  *prometheus.CounterVec
	instances          prometheus.Counter
	seconds, batchSize prometheus.Histogram
	waiting, version   prometheus.Gauge
}

func newMetrics() *metrics {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	with := promauto.With(prometheus.WrapRegistererWithPrefix("graphtrain_", registry))
	return &metrics{
		Handler: promhttp.HandlerFor(registry, promhttp.HandlerOpts{}),
		requests: with.NewCounterVec(prometheus.CounterOpts{Name: "requests_total", Help: "Requests, by HTTP status."},
			[]string{"code"}),
		reloads: with.NewCounterVec(prometheus.CounterOpts{Name: "reloads_total", Help: "New versions, loaded or failed."},
			[]string{"result"}),
		instances: with.NewCounter(prometheus.CounterOpts{Name: "instances_total", Help: "Instances that were answered."}),
		seconds: with.NewHistogram(prometheus.HistogramOpts{
			Name: "request_duration_seconds", Help: "The time to answer a prediction.", Buckets: prometheus.ExponentialBuckets(0.0005, 2, 16),
		}),
		batchSize: with.NewHistogram(prometheus.HistogramOpts{
			Name: "batch_size", Help: "Instances that were computed together.", Buckets: prometheus.ExponentialBuckets(1, 2, 8),
		}),
		waiting: with.NewGauge(prometheus.GaugeOpts{Name: "requests_waiting", Help: "Predictions that wait for their answers."}),
		version: with.NewGauge(prometheus.GaugeOpts{Name: "model_version", Help: "The version that is served."}),
	}
}

func (m *metrics) count(status int, isPrediction bool, took time.Duration) {
	if m.requests.WithLabelValues(strconv.Itoa(status)).Inc(); isPrediction && status == http.StatusOK {
		m.seconds.Observe(took.Seconds())
	}
}
