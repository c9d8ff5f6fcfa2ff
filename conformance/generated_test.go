package conformance_test

import (
	"bytes"
	"cmp"
	"flag"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/rest"

	"github.com/kubesettle/kubesettle/conformance/internal/compare"
	"github.com/kubesettle/kubesettle/conformance/internal/servers"
	"github.com/kubesettle/kubesettle/internal/builtin"
	"github.com/kubesettle/kubesettle/internal/kubegen"
	"github.com/kubesettle/kubesettle/internal/reference"
)

var (
	objectsPerKind = flag.Int("generated.objects", 100, "objects of each kind that TestGenerated sends")
	firstSeed      = flag.Uint64("generated.seed", 0, "seed of the first object of each kind")
)

// TestGenerated takes generated objects of every kind through the same writes
// on both servers, and compares every answer whole.
func TestGenerated(t *testing.T) {
	real := realEndpoint(t)
	real.mustCreate(t, "/apis/storage.k8s.io/v1/storageclasses", simulatedStorageClass)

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
			for i := range uint64(*objectsPerKind) {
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

// TestGeneratedObjectsSettleInTheSimulator is the part that needs no real server.
func TestGeneratedObjectsSettleInTheSimulator(t *testing.T) {
	simulated := endpointFor(t, servers.Simulator(t))
	for _, kind := range kubegen.Kinds() {
		simulated.addNamespace(t, namespaceFor(kind))
		for seed := range uint64(4) {
			steps := runSequence(t, simulated, kind, seed)
			for i, step := range steps {
				if step.valid && step.answer.Refused() {
					t.Errorf("%s, seed %d, %s: %s", kind.Kind, seed, step.name, step.answer.Message)
				} else if step.name == writeBack {
					for _, difference := range compare.Diff(steps[i-1].answer.Body, step.answer.Body) {
						t.Errorf("%s, seed %d: writing back changed %s", kind.Kind, seed, difference.Path)
					}
				}
			}
		}
	}
}

var listIndex = regexp.MustCompile(`\[\d+\]`)

// compareSequences reports the first step that differs, since the later ones
// follow from it, and each place once.
func compareSequences(t *testing.T, kind kubegen.Kind, seed uint64, real, simulated []exchange, reported sets.Set[string]) {
	t.Helper()
	for i := range min(len(real), len(simulated)) {
		differences := compare.Answers(real[i].answer, simulated[i].answer)
		if kind.Kind == "CSINode" {
			differences = slices.DeleteFunc(differences, isEmptyStatus)
		}
		if real[i].valid && real[i].answer.Refused() {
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

// isEmptyStatus marks a deliberate difference: the newer Go type of CSINode has
// a status, and cannot leave it out of its JSON.
func isEmptyStatus(difference compare.Difference) bool {
	status, ok := difference.Simulated.(map[string]any)
	return difference.Path == "status" && ok && len(status) == 0
}

// namespaceFor keeps generated quotas and limits away from other kinds.
func namespaceFor(kind kubegen.Kind) string {
	group, _, _ := strings.Cut(kind.Group, ".")
	return kind.Resource + "-" + group + kind.Version
}

// simulatedStorageClass is the default class that the simulator starts with.
const simulatedStorageClass = `{"provisioner": "kubesettle.io/simulated", "allowVolumeExpansion": true,
	"metadata": {"name": "standard", "annotations": {"storageclass.kubernetes.io/is-default-class": "true"}}}`

// endpoint is either server.
type endpoint struct {
	host      string
	transport http.RoundTripper
}

func endpointFor(t *testing.T, config *rest.Config) endpoint {
	t.Helper()
	transport, err := rest.TransportFor(config)
	if err != nil {
		t.Fatal(err)
	}
	return endpoint{strings.TrimSuffix(config.Host, "/"), transport}
}

func realEndpoint(t *testing.T) endpoint {
	t.Helper()
	// Without its controller, nothing but the test writes to a FlowSchema.
	config := reference.StartForTest(t, reference.Options{Flags: map[string]string{
		"enable-priority-and-fairness": "false", "service-cluster-ip-range": builtin.ServiceCIDR,
	}}).Config
	// A CertificateSigningRequest records who sent it.
	config.Impersonate = rest.ImpersonationConfig{UserName: "kubesettle", Groups: []string{"system:masters"}}
	return endpointFor(t, config)
}

func (e endpoint) send(t *testing.T, method, path, contentType string, body []byte) (int, []byte) {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), method, e.host+path, bytes.NewReader(body))
	if err != nil {
		t.Fatal(err)
	}
	request.Header = http.Header{"Content-Type": {contentType}, "Accept": {runtime.ContentTypeJSON}, "User-Agent": {"creator"}}
	response, err := e.transport.RoundTrip(request)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if err != nil {
		t.Fatal(err)
	}
	return response.StatusCode, answer
}

func (e endpoint) mustCreate(t *testing.T, path, body string) {
	t.Helper()
	if code, answer := e.send(t, http.MethodPost, path, runtime.ContentTypeJSON, []byte(body)); code != http.StatusCreated {
		t.Fatalf("POST %s: %s", path, answer)
	}
}

func (e endpoint) addNamespace(t *testing.T, name string) {
	t.Helper()
	e.mustCreate(t, "/api/v1/namespaces", `{"metadata": {"name": "`+name+`"}}`)
	e.mustCreate(t, "/api/v1/namespaces/"+name+"/serviceaccounts", `{"metadata": {"name": "default"}}`)
}
