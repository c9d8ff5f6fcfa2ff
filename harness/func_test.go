package harness_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/kubesettle/kubesettle/harness"
	"github.com/kubesettle/kubesettle/reports"
)

// annotator returns a scenario whose candidate is a plain client-go program. On each watch event of a Service, the
// program calls edit and updates the Service.
func annotator(edit func(*corev1.Service)) harness.Scenario {
	run := func(ctx context.Context, config *rest.Config) error {
		clients := kubernetes.NewForConfigOrDie(config)
		sync := func(object any) {
			service := object.(*corev1.Service).DeepCopy()
			edit(service)
			_, _ = clients.CoreV1().Services("shop").Update(ctx, service, metav1.UpdateOptions{})
		}
		factory := informers.NewSharedInformerFactoryWithOptions(clients, 0, informers.WithNamespace("shop"))
		_, err := factory.Core().V1().Services().Informer().AddEventHandler(cache.ResourceEventHandlerFuncs{
			AddFunc: sync, UpdateFunc: func(_, object any) { sync(object) },
		})
		factory.Start(ctx.Done())
		<-ctx.Done()
		return err
	}
	return harness.Scenario{
		Objects: []client.Object{&corev1.Service{
			ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "web"}, Spec: corev1.ServiceSpec{Ports: []corev1.ServicePort{{Port: 80}}},
		}},
		Candidates: []harness.Candidate{harness.Func("annotator", run)},
	}
}

func TestAClientGoProgramIsJudgedWithoutSeeingItsReconciles(t *testing.T) {
	t.Parallel()
	expect(t, annotator(func(s *corev1.Service) { s.Annotations = map[string]string{"seen": "yes"} }), reports.Converged, "Service (1)")
	expect(t, annotator(func(s *corev1.Service) { s.Annotations = map[string]string{"seen": now()} }), reports.Diverged, "churn on Service shop/web", "func_test.go:")
	expect(t, annotator(func(s *corev1.Service) { s.Spec.SessionAffinity = "" }), reports.Converged, "WARNING  futile", "spec.sessionAffinity")
	if result := expect(t, annotator(func(s *corev1.Service) { s.Namespace = "" }), reports.Converged); len(result.Warnings) > 0 {
		t.Error("a namespace that only the URL gives was taken for a change")
	}
}

func TestAProgramThatWritesNothingIsInconclusive(t *testing.T) {
	t.Parallel()
	idle := harness.Func("idle", func(ctx context.Context, _ *rest.Config) error { <-ctx.Done(); return nil })
	expect(t, scenario(idle), reports.Inconclusive, "no candidate reconciled")
}

func TestLeaderElectionIsQuietAndSurvivesARestart(t *testing.T) {
	t.Parallel()
	elected := harness.WithManagerOptions(func(o *manager.Options) {
		o.LeaderElection, o.LeaderElectionID = true, "op"
		o.HealthProbeBindAddress, o.Metrics.BindAddress = "127.0.0.1:-1", "127.0.0.1:-1" // invalid ports, so the run fails unless the harness turns these servers off
	})
	s := scenario(operator("op", setsFixedConfig, harness.For(widget("")), elected))
	s.Limits.Horizon = 10 * time.Minute
	if result := expect(t, s, reports.Converged); result.Progress.Passes < 66 {
		t.Errorf("only %d reconciles ran", result.Progress.Passes)
	}
}

func TestTheRealClockLetsACandidateUseSockets(t *testing.T) {
	t.Parallel()
	application := httptest.NewServer(http.NotFoundHandler())
	defer application.Close()
	s := scenario(operator("op", func(r widgetReconcile) error {
		response, err := application.Client().Get(application.URL)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		return r.setConfig("answer", response.Status)
	}))
	s.RealClock, s.Limits = true, harness.Limits{Horizon: time.Second, Timeout: time.Minute, ForcedPasses: 8}
	s.Steps = []harness.Step{assertConfig("answer", "404 Not Found")}
	expect(t, s, reports.Converged, "real time")
}
