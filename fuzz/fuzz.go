// Package fuzz searches for the spec, the cluster and the schedule that make a
// controller loop.
package fuzz

import (
	"context"
	"errors"
	"testing"

	"github.com/kubesettle/kubesettle/harness"
	"github.com/kubesettle/kubesettle/reports"
)

var errUnbuilt = errors.New("the search is not built yet")

// Check runs a bounded, seeded search, and fails t unless it finds nothing.
func Check(t harness.TB, base harness.Scenario, options ...Option) *reports.Result {
	t.Fatalf("kubesettle: %v", errUnbuilt)
	return nil
}

// Run searches, and returns the shrunk failure or else a Converged summary.
func Run(ctx context.Context, base harness.Scenario, options ...Option) (*reports.Result, error) {
	_, err := gather(options)
	return nil, errors.Join(err, errUnbuilt)
}

// Target makes f a target for go test -fuzz.
func Target(f *testing.F, base harness.Scenario, options ...Option) { f.Skip(errUnbuilt) }
