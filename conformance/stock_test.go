package conformance_test

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"flag"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kubesettle/kubesettle/conformance/internal/settled"
	"github.com/kubesettle/kubesettle/internal/envtest/binaries"
	"github.com/kubesettle/kubesettle/internal/files/atomicfile"
	"github.com/kubesettle/kubesettle/internal/sim/builtin"
)

var recordStock = flag.Bool("record-stock", false, "store the states in which kube-controller-manager leaves the stock cases")

const (
	stockRecording = "testdata/stock.json.gz"
	// kube-controller-manager gives no sign of having settled, so a state counts as final once it has stopped changing for a
	// while. The wait is short if the state equals the simulator's, and long if it does not.
	stableTimeIfEqual     = 2 * time.Second
	stableTimeIfDifferent = 40 * time.Second
	stockTimeout          = 3 * time.Minute
)

func TestStockControllersSettleAsRecorded(t *testing.T) {
	t.Parallel()
	cases := settled.Cases()
	compareStock(t, cases, readStockRecording(t), simulateStock(t, cases))
}

func TestLiveStockControllers(t *testing.T) {
	binaries.SkipUnlessLive(t, binaries.ControllerManagerProgram)
	cases := settled.Cases()
	simulated := simulateStock(t, cases)
	real := stockStates{}
	// kube-controller-manager's controllers race with each other, so a case that differs gets a second run.
	unsettled := slices.Clone(cases)
	for attempt := 0; attempt < 2 && len(unsettled) > 0 && !t.Failed(); attempt++ {
		t.Run("real", func(t *testing.T) { maps.Copy(real, runStockLive(t, unsettled, simulated)) })
		unsettled = slices.DeleteFunc(unsettled, func(c settled.Case) bool {
			return slices.EqualFunc(real[c.Name], simulated[c.Name], maps.Equal)
		})
		for _, c := range unsettled {
			t.Logf("%s differed in run %d", c.Name, attempt+1)
		}
	}
	compareStock(t, cases, real, simulated)
	if *recordStock {
		writeStockRecording(t, real)
	}
}

func startRealStock(t *testing.T) (*settled.Cluster, *binaries.ControllerManager) {
	plane := binaries.StartForTest(t, binaries.Options{Flags: map[string]string{"service-cluster-ip-range": builtin.ServiceCIDR}})
	api, err := settled.Connect(t.Context(), plane.Config)
	if err != nil {
		t.Fatal(err)
	}
	manager, err := plane.StartControllerManager(binaries.ControllerManagerOptions{Flags: map[string]string{
		"pvclaimbinder-sync-period": "2s", "horizontal-pod-autoscaler-sync-period": "1s",
	}})
	if err != nil {
		t.Fatal(err)
	}
	return api, manager
}

// liveStockCase tracks one case on the real cluster. A case takes its next step as soon as the previous one has settled.
type liveStockCase struct {
	settled.Case
	last                 settled.State
	stepStarted, changed time.Time
}

func runStockLive(t *testing.T, cases []settled.Case, expected stockStates) stockStates {
	api, manager := startRealStock(t)
	states := stockStates{}
	var running []*liveStockCase
	take := func(c *liveStockCase) (done bool) {
		step := len(states[c.Name])
		if step == len(c.Steps) {
			return true
		}
		if err := api.RunStep(t.Context(), c.Case, step); err != nil {
			t.Log(err) // The case gets no state for this step, so the comparison fails.
			return true
		}
		c.stepStarted, c.changed = time.Now(), time.Now()
		return false
	}
	for _, c := range cases {
		running = append(running, &liveStockCase{Case: c})
	}
	for running = slices.DeleteFunc(running, take); len(running) > 0; {
		runStockKubelet(t, api)
		asked := time.Now()
		now, err := api.States(t.Context())
		if err = errors.Join(err, manager.Err()); err != nil {
			t.Fatal(err)
		}
		running = slices.DeleteFunc(running, func(c *liveStockCase) bool {
			if !maps.Equal(now[c.Name], c.last) {
				c.last, c.changed = now[c.Name], time.Now()
			}
			unchangedFor, agrees := asked.Sub(c.changed), maps.Equal(c.last, expected[c.Name][len(states[c.Name])])
			if (!agrees || unchangedFor < stableTimeIfEqual) && unchangedFor < stableTimeIfDifferent && time.Since(c.stepStarted) < stockTimeout {
				return false
			}
			states[c.Name] = append(states[c.Name], c.last)
			return take(c)
		})
	}
	return states
}

func runStockKubelet(t *testing.T, api *settled.Cluster) {
	for range 5 {
		if _, err := api.RunKubelet(t.Context()); err != nil {
			t.Fatal(err)
		}
		time.Sleep(200 * time.Millisecond)
	}
}

func compareStock(t *testing.T, cases []settled.Case, real, simulated stockStates) {
	var steps, objects int
	for _, c := range cases {
		if len(real[c.Name]) != len(c.Steps) {
			t.Errorf("%s has %d steps and %d real states; if it has changed, run TestLiveStockControllers with -record-stock", c.Name, len(c.Steps), len(real[c.Name]))
			continue
		}
		for step, state := range real[c.Name] {
			if differences := state.Diff(simulated[c.Name][step]); len(differences) > 0 {
				t.Errorf("%s, step %d:\n%s", c.Name, step, strings.Join(differences, "\n"))
				break
			}
			steps, objects = steps+1, objects+len(state)
		}
	}
	t.Logf("%d cases: %d settled states, of %d objects in all, agree", len(cases), steps, objects)
}

type stockFile struct {
	Version int         `json:"version"`
	States  stockStates `json:"states"`
}

func readStockRecording(t *testing.T) stockStates {
	data, err := os.ReadFile(stockRecording)
	if err != nil {
		t.Fatal(err)
	}
	text, err := gzip.NewReader(bytes.NewReader(data))
	if err != nil {
		t.Fatal(err)
	}
	var file stockFile
	if err := json.NewDecoder(text).Decode(&file); err != nil || file.Version != 1 {
		t.Fatalf("%s is of version %d: %v", stockRecording, file.Version, err)
	}
	return file.States
}

func writeStockRecording(t *testing.T, states stockStates) {
	var data bytes.Buffer
	text := gzip.NewWriter(&data)
	err := errors.Join(json.NewEncoder(text).Encode(stockFile{1, states}), text.Close())
	if err = errors.Join(err, atomicfile.Write(stockRecording, data.Bytes(), 0o644)); err != nil {
		t.Fatal(err)
	}
}
