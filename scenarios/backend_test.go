package scenarios_test

import (
	"flag"
	"sync"
	"testing"

	"github.com/kubesettle/kubesettle/harness"
	"github.com/kubesettle/kubesettle/internal/envtest/binaries"
	"github.com/kubesettle/kubesettle/scenarios"
	"github.com/kubesettle/kubesettle/scenarios/catalogue"
)

var planes = flag.Int("planes", 3, "run this many real control planes at once")

// liveCase is a scenario to run on a real kube-apiserver. check is the same check that the scenario passes on the simulator.
type liveCase struct {
	name     string
	scenario harness.Scenario
	check    func(*testing.T, harness.Scenario)
}

func TestLiveThreeLoops(t *testing.T) {
	loops := scenarios.Loops()
	if testing.Short() {
		loops = []scenarios.Loop{scenarios.PullSecrets(), scenarios.Autopilot2021(), scenarios.WipedDefault()}
	}
	runLive(t, liveCases(loops))
}

func TestLiveCatalogue(t *testing.T) {
	if testing.Short() {
		t.Skip("starts a control plane for each of its scenarios")
	}
	cases := liveCases(catalogue.Loops())
	for _, lookAlike := range catalogue.LookAlikes() {
		if !lookAlike.LongTimer {
			cases = append(cases, liveCase{lookAlike.Name, lookAlike.Scenario, converges})
		}
	}
	runLive(t, cases)
}

func liveCases(loops []scenarios.Loop) (cases []liveCase) {
	for _, loop := range loops {
		if loop.LongTimer {
			continue
		}
		broken := func(t *testing.T, s harness.Scenario) {
			if loop.Want.Finding == "" {
				checkNote(t, harness.Check(t, s), loop.Want)
			} else {
				s.Strict = loop.Want.Warning
				checkFinding(t, run(t, s), loop.Want)
			}
		}
		fixed := func(t *testing.T, s harness.Scenario) {
			if result := harness.Check(t, s); loop.Want.Finding == "" && hasNote(result, loop.Want) {
				t.Errorf("the fix has not removed the note:\n%s", result)
			}
		}
		cases = append(cases, liveCase{loop.Name + "/broken", loop.Broken(), broken}, liveCase{loop.Name + "/fixed", loop.Fixed(), fixed})
	}
	return cases
}

// runLive runs each case on a real control plane of its own. The cases mostly wait, so more of them run at once than
// t.Parallel would allow.
func runLive(t *testing.T, cases []liveCase) {
	binaries.SkipUnlessLive(t, binaries.APIServerProgram, binaries.EtcdProgram)
	var running sync.WaitGroup
	slots := make(chan struct{}, max(*planes, 1))
	for _, c := range cases {
		slots <- struct{}{}
		running.Go(func() {
			defer func() { <-slots }()
			c.scenario.Backend = harness.Envtest
			t.Run(c.name, func(t *testing.T) { c.check(t, c.scenario) })
		})
	}
	running.Wait()
}
