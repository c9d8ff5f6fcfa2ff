package apiserver

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubesettle/kubesettle/internal/trace"
)

func TestFastPathAgreesWithTheFieldManager(t *testing.T) {
	if testing.Short() {
		t.Skip("slow; make test SLOW=1 runs it")
	}
	shared := []string{
		`{}`, `{"metadata":{"labels":{"a":"v%d"}}}`, `{"metadata":{"labels":{"a":null}}}`,
		`{"metadata":{"labels":{"a":null,"k%d":"v"}}}`, `{"metadata":{"labels":null}}`, `{"metadata":{"labels":{}}}`,
		`{"metadata":{"annotations":{"a":"","k%d":"v"}}}`, `{"metadata":{"annotations":null,"labels":{"a":"v%d"}}}`,
		`{"metadata":{"labels":{"k%d":"w"}},"spec":{"replicas":%d,"size":%d}}`, `{"metadata":{"finalizers":["example.com/f%d"]}}`,
	}
	for _, test := range []struct {
		kind    schema.GroupKind
		path    string
		patches []string
	}{
		{schema.GroupKind{Group: "apps", Kind: "Deployment"}, deployments, []string{
			`{"spec":{"replicas":%d}}`, `{"spec":{"minReadySeconds":%d}}`, `{"status":{"replicas":%d}}`,
			`{"spec":{"template":{"spec":{"nodeSelector":{"atomic":"v%d"}}}}}`,
			`{"spec":{"template":{"spec":{"containers":[{"name":"app","image":"app:%d"}]}}}}`,
			`{"spec":{"template":{"spec":{"containers":[{"name":"app%d","image":"app:1"}]}}}}`,
			`{"spec":{"template":{"spec":{"containers":[{"name":"app","image":"app:1","env":[{"name":"A","value":"v%d"},{"name":"A","value":"b"}]}]}}}}`,
			`{"spec":{"template":{"spec":{"containers":[{"name":"app","image":"app:1","args":["a%d"],"ports":[{"containerPort":80,"name":"p%d"}]}]}}}}`,
			`{"spec":{"template":{"spec":{"tolerations":[{"key":"atomic","value":"v%d"}]}}}}`,
		}},
		{schema.GroupKind{Group: "example.com", Kind: "Widget"}, widgets, []string{
			`{"spec":{"size":%d}}`, `{"spec":{"color":"c%d"}}`, `{"spec":{"tags":["t%d"]}}`, `{"status":{"size":%d}}`,
		}},
	} {
		synctest.Test(t, func(t *testing.T) {
			f := withWidgets(t, Options{})
			f.create(deployment("a"))
			f.expect(201, "POST", widgets, widget("a", "{}"))
			random, patches, shortcuts := rand.New(rand.NewPCG(1, 2)), append(test.patches, shared...), 0
			for range 800 {
				time.Sleep(time.Duration(random.IntN(2)) * time.Second)
				r := &request{
					server: f.Server, ctx: f.context, endpoint: f.storageEndpoint(test.kind), namespace: "default", name: "a",
					manager: []string{"one", "one", "two", "three"}[random.IntN(4)], subresource: []string{"", "", "status"}[random.IntN(3)],
					patchType: types.MergePatchType,
					patch:     []byte(strings.ReplaceAll(patches[random.IntN(len(patches))], "%d", fmt.Sprint(random.IntN(4)))),
				}
				if random.IntN(10) == 0 {
					f.do("PATCH", test.path+"/a?fieldManager=applier&force=true", fmt.Sprintf("{apiVersion: %s, kind: %s, metadata: {name: a, labels: {k%d: v}}}",
						r.endpoint.Kind.GroupVersion(), test.kind.Kind, random.IntN(4)), applyPatchType)
				}
				if checkFastPath(t, r) {
					shortcuts++
				}
				must(r.handlePatch())
			}
			if shortcuts < 150 {
				t.Errorf("%s: only %d updates took the shortcut", test.path, shortcuts)
			}
		})
	}
}

// checkFastPath computes a patch's managedFields twice: with Kubernetes' field manager, and with the simulator's shortcut for simple
// updates (the fast path). It fails the test if the two differ, and reports whether the fast path could handle the patch.
func checkFastPath(t *testing.T, r *request) bool {
	fast, full := must(r.newAttempt(trace.Patch)), must(r.newAttempt(trace.Patch))
	asked, _, err := r.patchedObject(r.endpoint, fast.old)
	if err != nil {
		t.Fatal(err)
	}
	must(r.endpoint.rules.prune(asked))
	r.endpoint.rules.setDefaults(asked)
	fast.object, full.object = asked, clone(asked)
	if !fast.tryManagedFieldsFastPath() {
		return false
	}
	full.runFieldManager()
	if diff := cmp.Diff(string(must(marshalJSON(full.object))), string(must(marshalJSON(fast.object)))); diff != "" {
		t.Fatalf("%s by %s on %q (-field manager +shortcut):\n%s", r.patch, r.manager, r.subresource, diff)
	}
	return true
}
