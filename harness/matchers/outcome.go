package matchers

import (
	"context"
	"fmt"
	"slices"

	"github.com/kubesettle/kubesettle/harness"
	"github.com/kubesettle/kubesettle/reports"
)

// outcome holds the results of the scenario, result or suite that was given to Expect.
type outcome struct {
	reports.Suite
	report string
}

func outcomeOf(actual any) (outcome, error) {
	switch actual := actual.(type) {
	case harness.Scenario:
		result, err := harness.Run(context.Background(), actual)
		if err != nil {
			return outcome{}, fmt.Errorf("the scenario could not run: %w", err)
		}
		return outcomeOf(result)
	case reports.Result:
		return outcome{reports.Suite{Results: []*reports.Result{&actual}}, actual.String()}, nil
	case reports.Suite:
		actual.Results = slices.DeleteFunc(slices.Clone(actual.Results), func(r *reports.Result) bool { return r == nil })
		return outcome{actual, actual.String()}, nil
	case *harness.Scenario:
		return outcomeOfPointer(actual)
	case *reports.Result:
		return outcomeOfPointer(actual)
	case *reports.Suite:
		return outcomeOfPointer(actual)
	}
	return outcome{}, fmt.Errorf("expected a harness.Scenario, a *reports.Result or a *reports.Suite, and got %T", actual)
}

func outcomeOfPointer[T any](pointer *T) (outcome, error) {
	if pointer == nil {
		return outcome{}, fmt.Errorf("the %T is nil", pointer)
	}
	return outcomeOf(*pointer)
}
