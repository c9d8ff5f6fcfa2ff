package kubegen_test

import (
	"reflect"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/kubesettle/kubesettle/internal/gen/kubegen"
)

type zeros struct{}

func (zeros) Intn(int) int { return 0 }

func generator(seed uint64) kubegen.Gen { return kubegen.Gen{Source: kubegen.Seeded(seed)} }

func TestEqualSeedsGiveEqualObjects(t *testing.T) {
	for _, kind := range kubegen.Kinds() {
		for seed := range uint64(10) {
			first, second := generator(seed).Object(kind, "shop", "a"), generator(seed).Object(kind, "shop", "a")
			if !reflect.DeepEqual(first, second) {
				t.Errorf("%s, seed %d: %s", kind.Kind, seed, cmp.Diff(first, second))
			}
		}
	}
}

func TestObjectsHaveTheirKindAndScope(t *testing.T) {
	for _, kind := range kubegen.Kinds() {
		object := generator(1).Object(kind, "shop", "a")
		registered, _, err := scheme.Scheme.ObjectKinds(object)
		if err != nil || registered[0] != kind.GroupVersionKind || object.GetObjectKind().GroupVersionKind() != registered[0] {
			t.Errorf("%s is registered as %v, %v", kind.GroupVersionKind, registered, err)
		}
		if got := object.GetNamespace() == "shop"; got != kind.Namespaced {
			t.Errorf("%s has namespace %q", kind.Kind, object.GetNamespace())
		}
	}
}

func TestUpdateChangesACopy(t *testing.T) {
	for _, kind := range kubegen.Kinds() {
		for _, subresource := range append(kind.Subresources(), "") {
			changed := false
			for seed := range uint64(20) {
				stored := generator(seed).Object(kind, "shop", "a")
				before := stored.DeepCopyObject()
				updated := generator(seed+100).Update(kind, stored, subresource)
				if !reflect.DeepEqual(stored, before) {
					t.Fatalf("%s %q, seed %d: Update changed its argument", kind.Kind, subresource, seed)
				}
				changed = changed || !reflect.DeepEqual(stored, updated)
			}
			if !changed {
				t.Errorf("%s %q: no update changed anything", kind.Kind, subresource)
			}
		}
	}
}

// To minimise a failing case, package specgen moves its random choices towards 0. That works only if 0 gives the simplest value.
func TestZeroChoicesGiveTheSimplestValue(t *testing.T) {
	g := kubegen.Gen{Source: zeros{}, Gated: true}
	for _, c := range []struct{ got, want any }{
		{g.PodTemplateSpec(), corev1.PodTemplateSpec{Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "main-0", Image: "example.com/app:1.0"}}}}},
		{g.ResourceRequirements(), corev1.ResourceRequirements{}},
		{g.SecurityContext(), corev1.SecurityContext{}},
		{g.PodSecurityContext(), corev1.PodSecurityContext{}},
		{g.Affinity(), corev1.Affinity{}},
		{g.LabelSelector(), metav1.LabelSelector{}},
		{g.EnvVar(0), corev1.EnvVar{Name: "VAR_0"}},
		{g.Toleration(), corev1.Toleration{Key: "dedicated", Operator: corev1.TolerationOpExists}},
		{g.Volume(0), corev1.Volume{Name: "volume-0", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}}},
		{g.ServiceSpec(), corev1.ServiceSpec{Ports: []corev1.ServicePort{{Name: "port-0", Port: 80}}}},
	} {
		if diff := cmp.Diff(c.want, c.got); diff != "" {
			t.Errorf("%T: %s", c.want, diff)
		}
	}
}

func TestEveryVolumeSourceIsGenerated(t *testing.T) {
	g := kubegen.Gen{Source: kubegen.Seeded(1), Gated: true}
	seen := sets.New[string]()
	for range 2000 {
		for source, value := range reflect.ValueOf(g.Volume(0).VolumeSource).Fields() {
			if !value.IsNil() {
				seen.Insert(source.Name)
			}
		}
	}
	for source := range reflect.TypeFor[corev1.VolumeSource]().Fields() {
		if !seen.Has(source.Name) {
			t.Errorf("no volume had the source %s", source.Name)
		}
	}
}
