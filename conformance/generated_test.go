package conformance_test

import (
	"cmp"
	"flag"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubesettle/kubesettle/conformance/internal/compare"
	"github.com/kubesettle/kubesettle/conformance/internal/servers"
	"github.com/kubesettle/kubesettle/internal/gen/kubegen"
)

var (
	objectsPerKind = flag.Int("generated.objects", 90, "objects of each kind that the live test sends")
	firstSeed      = flag.Uint64("generated.seed", 0, "seed of the first object of each kind")
)

// compareGenerated generates objects of every kind, and sends the same series of writes for each to the real API server and the
// simulator. It compares the responses in full.
func compareGenerated(t *testing.T, real endpoint) {
	perKind := *objectsPerKind
	if testing.Short() {
		perKind = min(perKind, 10)
	}
	var objects, requests, refusals atomic.Int64
	t.Cleanup(func() {
		t.Logf("%d objects, %d requests to each server, %d of them refused", objects.Load(), requests.Load(), refusals.Load())
	})
	for _, kind := range kubegen.Kinds() {
		t.Run(kind.Kind+"."+kind.Version+"."+cmp.Or(kind.Group, "core"), func(t *testing.T) {
			t.Parallel()
			simulated := endpointFor(t, servers.Simulator(t))
			real.addNamespace(t, namespaceFor(kind))
			simulated.addNamespace(t, namespaceFor(kind))
			reported := sets.New[string]()
			for i := range uint64(perKind) {
				want, got := runSequence(t, real, kind, *firstSeed+i), runSequence(t, simulated, kind, *firstSeed+i)
				compareSequences(t, kind, *firstSeed+i, want, got, reported)
				objects.Add(1)
				for _, step := range want {
					requests.Add(1)
					if step.answer.Refused() {
						refusals.Add(1)
					}
				}
			}
		})
	}
}

// TestGeneratedObjectsSettleInTheSimulator needs no real server. It checks that the simulator accepts
// the valid writes, and that writing back what was read changes nothing.
func TestGeneratedObjectsSettleInTheSimulator(t *testing.T) {
	simulated := endpointFor(t, servers.Simulator(t))
	for _, kind := range kubegen.Kinds() {
		simulated.addNamespace(t, namespaceFor(kind))
		for seed := range uint64(4) {
			steps := runSequence(t, simulated, kind, seed)
			for i, step := range steps {
				if step.mustSucceed && step.answer.Refused() {
					t.Errorf("%s, seed %d, %s: %s", kind.Kind, seed, step.name, step.answer.Message)
				} else if step.name == noOpUpdate {
					for _, difference := range compare.Diff(steps[i-1].answer.Body, step.answer.Body) {
						// For these kinds the first update does raise the resourceVersion: it stores a default
						// that the server had only added on read.
						if implied := i == 1 && (kind.Kind == "Job" || kind.Kind == "PersistentVolumeClaim"); !implied || difference.Path != "metadata.resourceVersion" {
							t.Errorf("%s, seed %d: writing back changed %s", kind.Kind, seed, difference.Path)
						}
					}
				}
			}
		}
	}
}

var listIndex = regexp.MustCompile(`\[\d+\]`)

// compareSequences compares how the real server and the simulator answered the same series of requests. It stops at the first request whose
// answers differ, since later differences follow from that one. A field is reported only once for each type of request.
func compareSequences(t *testing.T, kind kubegen.Kind, seed uint64, real, simulated []exchange, reported sets.Set[string]) {
	t.Helper()
	for i := range min(len(real), len(simulated)) {
		differences := compare.Answers(real[i].answer, simulated[i].answer)
		if kind.Kind == "CSINode" {
			differences = slices.DeleteFunc(differences, isFromNewerType)
		}
		if real[i].mustSucceed && real[i].answer.Refused() {
			differences = []compare.Difference{{Path: "validity", Real: real[i].answer.Message, Simulated: simulated[i].answer.Summary()}}
		}
		for _, difference := range differences {
			if place := real[i].name + listIndex.ReplaceAllString(difference.Path, ""); !reported.Has(place) {
				reported.Insert(place)
				t.Errorf("%s, seed %d, %s: %s", kind.Kind, seed, real[i].name, difference)
			}
		}
		if len(differences) > 0 {
			return
		}
	}
}

// isFromNewerType reports whether a difference is expected because k8s.io/api is newer than the real server:
// a CSINode has an empty status, and a ResourceSlice leaves out devices where the real server sends null.
func isFromNewerType(difference compare.Difference) bool {
	status, ok := difference.Simulated.(map[string]any)
	return difference.Path == "status" && ok && len(status) == 0 || difference.Path == "spec.devices" && difference.Real == nil ||
		strings.HasSuffix(difference.Path, "f:spec.f:devices")
}

// namespaceFor gives each kind its own namespace, so that generated ResourceQuotas and
// LimitRanges do not affect other kinds.
func namespaceFor(kind kubegen.Kind) string {
	group, _, _ := strings.Cut(kind.Group, ".")
	return kind.Resource + "-" + group + kind.Version
}
