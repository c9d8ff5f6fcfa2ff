package fuzz_test

import (
	"context"
	"fmt"
	"log"

	"github.com/kubesettle/kubesettle/fuzz"
)

func ExampleRun() {
	scenario := siteScenario(loopsWithTLS) // a harness.Scenario that converges as it is
	result, err := fuzz.Run(context.Background(), scenario, fuzz.FailFast(), fuzz.Pin("spec.secretName"), fuzz.Values("spec.workers", 1, 2))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(result.Verdict, result.Findings[0].Type)
	fmt.Println(result.Search.Trigger)
	// Output:
	// diverged churn
	// objects:
	// - object: Site shop/docs
	//   patch:
	//     spec:
	//       tls: true
}
