package candidate

import (
	"errors"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
)

// maxSetups limits how often a candidate's setup function is retried. Setup fails if it registers a Prometheus metric that is left over from
// an earlier start. Each failure reveals only one such metric to unregister, so many retries may be needed.
const maxSetups = 256

// registeredBySetup holds the Prometheus collectors that candidates' setup functions have registered, keyed by
// description. A setup function expects a new process with an empty registry, so they are unregistered before each start.
var registeredBySetup sync.Map

// withFreshMetrics calls a candidate's setup function. If that fails because an earlier start registered the same
// Prometheus metric, it unregisters the metric and tries again.
func withFreshMetrics(setup func() error) (err error) {
	for range maxSetups {
		registeredBySetup.Range(func(_, collector any) bool {
			metrics.Registry.Unregister(collector.(prometheus.Collector))
			prometheus.Unregister(collector.(prometheus.Collector))
			return true
		})
		err = protect(setup)
		taken, ok := errors.AsType[prometheus.AlreadyRegisteredError](err)
		if !ok {
			break
		}
		registeredBySetup.Store(describe(taken.ExistingCollector), taken.ExistingCollector)
	}
	return err
}

func describe(collector prometheus.Collector) (text string) {
	descriptions := make(chan *prometheus.Desc)
	go func() {
		defer close(descriptions)
		collector.Describe(descriptions)
	}()
	for description := range descriptions {
		text += description.String()
	}
	return text
}
