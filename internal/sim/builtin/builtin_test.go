package builtin_test

import (
	"strconv"
	"testing"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/kubesettle/kubesettle/internal/gen/kubegen"
	"github.com/kubesettle/kubesettle/internal/sim/builtin"
	"github.com/kubesettle/kubesettle/internal/sim/controller"
)

// listReader is a controller.Reader that can only list.
type listReader struct {
	controller.Reader
	objects []client.Object
}

func (s listReader) List(schema.GroupKind, string) []client.Object { return s.objects }

func clone[T client.Object](object T) T { return object.DeepCopyObject().(T) }

func decode[T any](t *testing.T, text string) *T {
	t.Helper()
	value := new(T)
	if err := yaml.UnmarshalStrict([]byte(text), value); err != nil {
		t.Fatal(err)
	}
	return value
}

func create[T client.Object](t testing.TB, object T, others ...client.Object) T {
	t.Helper()
	builtin.Default(object)
	if err := builtin.PrepareCreate(object, listReader{objects: others}); err != nil {
		t.Fatal(err)
	}
	return object
}

func update[T client.Object](t testing.TB, old T, subresource string, change func(T)) T {
	t.Helper()
	object := clone(old)
	change(object)
	builtin.Default(object)
	if err := builtin.PrepareUpdate(object, old, subresource, listReader{objects: []client.Object{old}}); err != nil {
		t.Fatal(err)
	}
	return object
}

func expect[V any](t *testing.T, what string, got, want V) {
	t.Helper()
	if !equality.Semantic.DeepEqual(got, want) {
		t.Errorf("%s (-want +got):\n%s", what, cmp.Diff(want, got))
	}
}

func forGenerated(t *testing.T, check func(t *testing.T, g kubegen.Gen, kind kubegen.Kind, object client.Object)) {
	for _, kind := range kubegen.Kinds() {
		t.Run(kind.Kind, func(t *testing.T) {
			for seed := uint64(0); seed < 30 && !t.Failed(); seed++ {
				g := kubegen.Gen{Source: kubegen.Seeded(seed), Gated: true}
				check(t, g, kind, g.Object(kind, "shop", "seed-"+strconv.FormatUint(seed, 10)))
			}
		})
	}
}

// The API server applies defaults again after every admission plugin, so a second call must change nothing.
func TestDefaultIsIdempotent(t *testing.T) {
	forGenerated(t, func(t *testing.T, _ kubegen.Gen, _ kubegen.Kind, object client.Object) {
		builtin.Default(object)
		again := clone(object)
		builtin.Default(again)
		expect(t, object.GetName(), again, object)
	})
}

// If an unchanged update altered the object, a controller that writes back what it read would be wrongly reported as looping.
func TestWritingBackChangesNothing(t *testing.T) {
	forGenerated(t, func(t *testing.T, g kubegen.Gen, kind kubegen.Kind, object client.Object) {
		old := create(t, object)
		builtin.Default(old)
		for _, subresource := range append(kind.Subresources(), "") {
			expect(t, object.GetName()+" "+subresource, update(t, old, subresource, func(client.Object) {}), old)
		}
	})
}

// PrepareUpdate must not modify the old object, because every reader of the store shares it.
func TestUpdateLeavesTheOldObjectAlone(t *testing.T) {
	forGenerated(t, func(t *testing.T, g kubegen.Gen, kind kubegen.Kind, object client.Object) {
		old := create(t, object)
		before := clone(old)
		for _, subresource := range append(kind.Subresources(), "") {
			next := g.Update(kind, old, subresource)
			builtin.Default(next)
			if err := builtin.PrepareUpdate(next, old, subresource, listReader{}); err != nil {
				t.Fatal(err)
			}
			expect(t, object.GetName()+" "+subresource, old, before)
		}
	})
}

func TestOtherObjectsAreLeftAlone(t *testing.T) {
	custom := &unstructured.Unstructured{Object: map[string]any{"kind": "Widget", "status": "kept"}}
	expect(t, "created", create(t, clone(custom)), custom)
	expect(t, "dropped", builtin.DropUnknown(custom), nil)
}

func TestDropUnknownNamesWhatItDrops(t *testing.T) {
	job := decode[batchv1.CronJob](t, `spec: {jobTemplate: {spec: {template: {spec: {schedulingGroup: {},
    volumes: [{name: a}, {name: b, projected: {sources: [{podCertificate: {signerName: s, userAnnotations: {k: v}}}]}}]}}}}}`)
	expect(t, "paths", builtin.DropUnknown(job), []string{
		"spec.jobTemplate.spec.template.spec.schedulingGroup",
		"spec.jobTemplate.spec.template.spec.volumes[1].projected.sources[0].podCertificate.userAnnotations",
	})
	expect(t, "rest", job, decode[batchv1.CronJob](t, `spec: {jobTemplate: {spec: {template: {spec: {
    volumes: [{name: a}, {name: b, projected: {sources: [{podCertificate: {signerName: s}}]}}]}}}}}`))
}

func BenchmarkUpdateDeployment(b *testing.B) {
	g := kubegen.Gen{Source: kubegen.Seeded(1)}
	old := create(b, &appsv1.Deployment{Spec: appsv1.DeploymentSpec{Template: g.PodTemplateSpec()}})
	object := clone(old)
	for b.Loop() {
		builtin.DropUnknown(object)
		builtin.Default(object)
		if err := builtin.PrepareUpdate(object, old, "", listReader{}); err != nil {
			b.Fatal(err)
		}
	}
}
