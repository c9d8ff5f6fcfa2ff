package reports_test

import (
	"fmt"
	"log"
	"os"
	"time"

	"github.com/kubesettle/kubesettle/reports"
)

func fight() *reports.Result {
	web := reports.Object{Kind: "Deployment", Namespace: "shop", Name: "web"}
	scale := func(writer, from, to string) reports.Write {
		return reports.Write{
			Writer: reports.Writer{Name: writer}, Verb: "update", Object: web, Stored: true,
			Changes: []reports.Change{{Path: "spec.replicas", Old: from, New: to}},
		}
	}
	return &reports.Result{Name: "web", Platform: []string{"autoscaler"}, Verdict: reports.Diverged, Findings: []reports.Finding{{
		Type: reports.Fight, Object: web, Turns: 25, Duration: 6 * time.Minute, Fingerprint: "90be44f1",
		Cycle: []reports.Write{scale("operator", "5", "2"), scale("autoscaler", "2", "5")},
	}}}
}

func ExampleResult_Write() {
	if err := fight().Write(os.Stdout, reports.Text); err != nil {
		log.Fatal(err)
	}
	// Output:
	// DIVERGED  fight over Deployment shop/web (25 times in 6m of cluster time)
	//
	//   1  operator    update
	//        ~ spec.replicas: 5 -> 2
	//   2  autoscaler  update
	//        ~ spec.replicas: 2 -> 5
	//   then 1 again
}

// Test processes that run in parallel can each Save their results into the same folder. Load then merges all those results.
func ExampleLoad() {
	dir, err := os.MkdirTemp("", "reports")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)
	for _, result := range []*reports.Result{fight(), {Name: "web", Verdict: reports.Converged}} {
		if err := result.Save(dir); err != nil {
			log.Fatal(err)
		}
	}

	suite, err := reports.Load(dir)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(len(suite.Results), suite.Verdict())
	// Output: 2 diverged
}

func ExampleBaseline_Filter() {
	suite := &reports.Suite{Results: []*reports.Result{fight()}}
	baseline := suite.Baseline()
	fmt.Println(baseline.Filter(suite))
	// Output:
	// NO NEW FINDINGS  1 run: 1 known
	//
	//   Scenario  Platform    Verdict  Summary
	//   web       autoscaler  known    fight over Deployment shop/web (25 times in 6m of cluster time)
}
