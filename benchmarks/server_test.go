//go:build unix

package benchmarks

import (
	"strconv"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/kubesettle/kubesettle/internal/files/manifest"
	"github.com/kubesettle/kubesettle/internal/run/engine"
	"github.com/kubesettle/kubesettle/internal/sim/apiserver"
	"github.com/kubesettle/kubesettle/internal/sim/controller"
	"github.com/kubesettle/kubesettle/internal/trace"
)

// BenchmarkStart starts the server, lets Kubernetes' own controllers create
// the default objects, and installs a CRD from its file.
func BenchmarkStart(b *testing.B) {
	envtest := envtestStartTime(b)
	start := func() {
		var runner *controller.Runner
		options := engine.ServerOptions(nil, nil, nil)
		options.Record = func(w *trace.Write) {
			runner.Observe(controller.Event{Old: w.Before, New: w.After, Revision: w.Revision})
		}
		server, err := apiserver.New(options)
		mustSucceed(b, err)
		for runner = engine.NewRunner(server, nil, 0); runner.Step(); {
		}
		documents, err := manifest.Load(appCRD)
		mustSucceed(b, err)
		if !server.Preinstall(trace.Origin{}, documents[0].Object) {
			b.Fatal("the CRD was not installed")
		}
		server.Close()
	}
	start()
	for b.Loop() {
		start()
	}
	each := b.Elapsed() / time.Duration(b.N)
	report(b, "ms/start", milliseconds(each))
	report(b, "ms/envtest", milliseconds(envtest))
	report(b, "x-envtest", float64(envtest)/float64(each))
}

func BenchmarkGetUpdate(b *testing.B) {
	for _, edit := range []struct {
		name   string
		change func(*appsv1.Deployment, int)
	}{
		{"replicas", func(d *appsv1.Deployment, round int) { d.Spec.Replicas = new(int32(round)) }},
		{"image", func(d *appsv1.Deployment, round int) {
			d.Spec.Template.Spec.Containers[0].Image = "app:" + strconv.Itoa(round)
		}},
		{"label", func(d *appsv1.Deployment, round int) {
			d.Labels = map[string]string{"round-" + strconv.Itoa(round): "yes"}
		}},
	} {
		b.Run(edit.name, func(b *testing.B) {
			options := engine.ServerOptions(nil, nil, nil)
			options.Record = func(*trace.Write) {}
			server, err := apiserver.New(options)
			mustSucceed(b, err)
			simulated, err := engine.NewClient(server, apiserver.Scheme(), func(note string) { b.Error(note) })
			mustSucceed(b, err)

			clients := []client.Client{simulated, fake.NewClientBuilder().Build()}
			var spent [2]time.Duration
			for _, c := range clients {
				mustSucceed(b, c.Create(b.Context(), deployment()))
			}
			// Alternate between the simulator's client and controller-runtime's fake client. The batches are long, so that Go's garbage
			// collection is mostly timed against the client that made the garbage.
			const batchSize = 200
			for round := 0; b.Loop(); round += batchSize {
				for side, c := range clients {
					spent[side] += cpuTimed(func() {
						for i := range batchSize {
							d := new(appsv1.Deployment)
							mustSucceed(b, c.Get(b.Context(), client.ObjectKey{Namespace: "default", Name: "web"}, d))
							edit.change(d, round+i)
							mustSucceed(b, c.Update(b.Context(), d))
						}
					})
				}
			}
			report(b, "ms/simulator", milliseconds(spent[0])/float64(b.N*batchSize))
			report(b, "ms/fake", milliseconds(spent[1])/float64(b.N*batchSize))
			report(b, "x-fake", float64(spent[1])/float64(spent[0]))
		})
	}
}

func deployment() *appsv1.Deployment {
	labels := map[string]string{"app": "web"}
	return &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "web"},
		Spec: appsv1.DeploymentSpec{
			Selector: &metav1.LabelSelector{MatchLabels: labels},
			Template: corev1.PodTemplateSpec{
				ObjectMeta: metav1.ObjectMeta{Labels: labels},
				Spec: corev1.PodSpec{Containers: []corev1.Container{{
					Name: "web", Image: "app:1", Ports: []corev1.ContainerPort{{ContainerPort: 8080}},
					Env: []corev1.EnvVar{{Name: "MODE", Value: "fast"}},
				}}},
			},
		},
	}
}
