package conformance_test

import (
	"flag"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/kubesettle/kubesettle/conformance/internal/compare"
	"github.com/kubesettle/kubesettle/conformance/internal/servers"
)

var (
	recordAnswers = flag.Bool("record", false, "store the real server's answers to the written requests")
	showWording   = flag.Bool("wording", false, "list the errors that the simulator words differently")
)

// TestWrittenRequests sends the scripts in testdata/requests to the simulator, and compares its answers with
// those recorded from a real API server.
func TestWrittenRequests(t *testing.T) {
	var figures struct{ requests, deliberate, refusals, sameWording int }
	for _, s := range loadScripts(t) {
		t.Run(s.namespace(), func(t *testing.T) {
			want := s.recorded(t)
			// In a synctest bubble, waiting for a watch event that never comes takes no real time.
			synctest.Test(t, func(t *testing.T) {
				for i, got := range runScript(t, endpointFor(t, servers.Simulator(t)), s) {
					figures.requests++
					if checkStep(t, s.steps[i], want[i], got) {
						figures.deliberate++
					}
					if !want[i].Refused() {
						continue
					}
					if figures.refusals++; want[i].Message == got.Message {
						figures.sameWording++
					} else if *showWording {
						t.Logf("%s:\nreal      %s\nsimulated %s", s.steps[i].location, want[i].Message, got.Message)
					}
				}
			})
		})
	}
	t.Logf("%d requests, %d of them with a deliberate difference; %d refusals, %d of them in the same words",
		figures.requests, figures.deliberate, figures.refusals, figures.sameWording)
}

// checkStep compares the real and the simulated answer to a step, except at the paths in the step's "differs"
// option, which differ on purpose. It reports whether the step has that option. A listed path that no longer
// differs fails the test, so that the list stays true.
func checkStep(t *testing.T, step scriptStep, real, simulated compare.Answer) (deliberate bool) {
	t.Helper()
	differences := compare.Answers(real, simulated)
	marks, deliberate := parseRequest(step.text).options["differs"]
	for path := range strings.FieldsFuncSeq(marks, func(r rune) bool { return r == ',' }) {
		before := len(differences)
		differences = slices.DeleteFunc(differences, func(d compare.Difference) bool { return strings.HasPrefix(d.Path, path) })
		if len(differences) == before {
			t.Errorf("%s: %s no longer differs", step.location, path)
		}
	}
	for _, difference := range differences[:min(len(differences), 4)] {
		t.Errorf("%s: %s", step.location, difference)
	}
	return deliberate
}

// checkRecordings checks that the real server still gives the recorded answers.
func checkRecordings(t *testing.T, real endpoint) {
	for _, s := range loadScripts(t) {
		t.Run(s.namespace(), func(t *testing.T) {
			t.Parallel()
			answers := runScript(t, real, s)
			if *recordAnswers {
				s.record(t, answers)
			}
			for i, recorded := range s.recorded(t) {
				for _, difference := range compare.Answers(answers[i], recorded) {
					t.Errorf("%s: the recording is out of date, with %s", s.steps[i].location, strings.Replace(difference.String(), ", simulated ", ", recorded ", 1))
				}
			}
		})
	}
}
