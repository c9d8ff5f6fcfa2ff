package conformance_test

import (
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/client-go/rest"

	"github.com/kubesettle/kubesettle/admission"
	"github.com/kubesettle/kubesettle/conformance/internal/settled"
	"github.com/kubesettle/kubesettle/internal/sim/apiserver"
	"github.com/kubesettle/kubesettle/internal/sim/controller"
	"github.com/kubesettle/kubesettle/internal/sim/kubecontrollers"
	"github.com/kubesettle/kubesettle/internal/trace"
)

// stockStates holds, by case name, the state in which Kubernetes' own controllers settled after each step.
type stockStates map[string][]settled.State

// simulatedTimePerStep is how long the simulator runs after each step. It is long enough for a Job's first retry, and far too
// short for the timers that the cases are not meant to trigger.
const simulatedTimePerStep = 15 * time.Second

// simulateStock runs every case on the simulated Kubernetes controllers. After each step it
// makes them all sync again, and fails if any of them still writes.
func simulateStock(t *testing.T, cases []settled.Case) stockStates {
	states := stockStates{}
	synctest.Test(t, func(t *testing.T) {
		s := startStockSimulation(t)
		for step := 0; len(stockCasesAt(cases, step)) > 0; step++ {
			for _, c := range stockCasesAt(cases, step) {
				if err := s.api.RunStep(t.Context(), c, step); err != nil {
					t.Fatal(err)
				}
			}
			s.runFor(simulatedTimePerStep)
			s.expectNoMoreWrites(step)
			now, err := s.api.States(t.Context())
			if err != nil {
				t.Fatal(err)
			}
			for _, c := range stockCasesAt(cases, step) {
				states[c.Name] = append(states[c.Name], now[c.Name])
			}
		}
	})
	return states
}

func stockCasesAt(cases []settled.Case, step int) (remaining []settled.Case) {
	for _, c := range cases {
		if step < len(c.Steps) {
			remaining = append(remaining, c)
		}
	}
	return remaining
}

type stockSimulation struct {
	t      *testing.T
	reader controller.Reader
	api    *settled.Cluster
	runner *controller.Runner
	writes []*trace.Write
}

func startStockSimulation(t *testing.T) *stockSimulation {
	s := &stockSimulation{t: t}
	server, err := apiserver.New(apiserver.Options{Admission: admission.Stock(), Record: func(w *trace.Write) {
		s.writes = append(s.writes, w)
		if w.Stored() {
			s.runner.Observe(controller.Event{Old: w.Before, New: w.After, Revision: w.Revision})
		}
	}})
	if err != nil {
		t.Fatal(err)
	}
	s.reader, s.runner = server.Reader(), controller.NewRunner(server.Reader(), server.Client)
	s.runner.Add(trace.Stock, kubecontrollers.Controllers()...)
	if s.api, err = settled.Connect(t.Context(), &rest.Config{Host: "http://simulator.invalid", Transport: server}); err != nil {
		t.Fatal(err)
	}
	s.resyncAll()
	return s
}

func (s *stockSimulation) runFor(duration time.Duration) {
	for end := time.Now().Add(duration); time.Now().Before(end); {
		for s.runner.Step() {
		}
		busy, err := s.api.RunKubelet(s.t.Context())
		if err != nil {
			s.t.Fatal(err)
		}
		if busy {
			time.Sleep(100 * time.Millisecond)
		} else {
			time.Sleep(time.Second)
		}
	}
}

func (s *stockSimulation) resyncAll() {
	for _, kind := range s.reader.Kinds() {
		for _, object := range s.reader.List(kind.Kind.GroupKind(), "") {
			s.runner.Observe(controller.Event{New: object})
		}
	}
	for s.runner.Step() {
	}
}

func (s *stockSimulation) expectNoMoreWrites(step int) {
	s.writes = nil
	s.resyncAll()
	for _, w := range s.writes {
		if w.RefusedBy == "" { // A controller is right to retry a write that admission refused.
			s.t.Errorf("after step %d had settled, %s still wrote to %s: %s", step, w.Actor.Name, w.Key, w.Reason)
		}
	}
}
