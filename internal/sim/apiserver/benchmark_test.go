package apiserver

import (
	"strconv"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/kubesettle/kubesettle/admission"
	"github.com/kubesettle/kubesettle/internal/trace"
)

func benchmarkOptions() Options {
	return Options{Admission: admission.Stock(), Record: func(*trace.Write) {}}
}

func BenchmarkNewWithCRD(b *testing.B) {
	definition := parseDefinition(widgetDefinition)
	start := func() { must(must(New(benchmarkOptions())).Client(trace.Origin{}).Create(definition, "")) }
	start()
	for b.Loop() {
		start()
	}
}

func benchmarkGetUpdate[T client.Object](b *testing.B, c client.Client, object T, change func(object T, round int)) {
	check := func(err error) {
		if err != nil {
			b.Fatal(err)
		}
	}
	check(c.Create(b.Context(), object))
	b.ReportAllocs()
	for round := 0; b.Loop(); round++ {
		check(c.Get(b.Context(), client.ObjectKeyFromObject(object), object))
		change(object, round)
		check(c.Update(b.Context(), object))
	}
}

func BenchmarkDeploymentGetUpdate(b *testing.B) {
	// Benchmark two edits. Changing the image is slower, because managedFields must be searched for a field inside a list item.
	for _, edit := range []struct {
		name   string
		change func(*appsv1.Deployment, int)
	}{
		{"replicas", func(d *appsv1.Deployment, round int) { d.Spec.Replicas = new(int32(round)) }},
		{"image", func(d *appsv1.Deployment, round int) {
			d.Spec.Template.Spec.Containers[0].Image = "app:" + strconv.Itoa(round)
		}},
	} {
		b.Run(edit.name+"/simulator", func(b *testing.B) {
			benchmarkGetUpdate(b, newFixture(b, benchmarkOptions()).controllerClient(), deployment("web"), edit.change)
		})
		b.Run(edit.name+"/fake", func(b *testing.B) {
			benchmarkGetUpdate(b, fake.NewClientBuilder().Build(), deployment("web"), edit.change)
		})
	}
}

func BenchmarkLeaseRenewal(b *testing.B) {
	lease := &coordinationv1.Lease{ObjectMeta: named("leader")}
	benchmarkGetUpdate(b, newFixture(b, benchmarkOptions()).controllerClient(), lease, func(lease *coordinationv1.Lease, round int) {
		lease.Spec.RenewTime = &metav1.MicroTime{Time: time.Unix(int64(round), 0)}
	})
}

func BenchmarkCustomResourceGetUpdate(b *testing.B) {
	object := &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": "example.com/v1", "kind": "Widget", "metadata": map[string]any{"namespace": "default", "name": "a"},
	}}
	benchmarkGetUpdate(b, withWidgets(b, benchmarkOptions()).controllerClient(), object, func(object *unstructured.Unstructured, round int) {
		object.Object["spec"] = map[string]any{"color": strconv.Itoa(round)}
	})
}
