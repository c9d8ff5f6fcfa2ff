package clientgo_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	applycorev1 "k8s.io/client-go/applyconfigurations/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/client-go/rest"
	clienttesting "k8s.io/client-go/testing"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesettle/kubesettle/harness"
	"github.com/kubesettle/kubesettle/harness/clientgo"
	"github.com/kubesettle/kubesettle/reports"
	vaultv1 "github.com/kubesettle/kubesettle/scenarios/secretsync/api/v1"
)

const vaultCRDs = "../../scenarios/secretsync/config/crd/bases"

func objectMeta(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: "shop", Name: name}
}

func scenario(sync syncFunc, services ...string) harness.Scenario {
	s := harness.Scenario{Candidates: []harness.Candidate{harness.Func("services", func(ctx context.Context, config *rest.Config) error {
		clients := fake.NewClientset()
		panicOnError(clientgo.Connect(config, &clients.Fake, nil))
		return runServiceController(ctx, clients, sync)
	})}}
	for _, name := range services {
		s.Objects = append(s.Objects, &corev1.Service{ObjectMeta: objectMeta(name), Spec: corev1.ServiceSpec{Ports: []corev1.ServicePort{{Port: 80}}}})
	}
	return s
}

func expectVerdict(t *testing.T, s harness.Scenario, verdict reports.Verdict, texts ...string) []clienttesting.Action {
	t.Helper()
	result, actions, err := clientgo.Run(t.Context(), s)
	if err != nil {
		t.Fatal(err)
	}
	if result.Verdict != verdict {
		t.Fatalf("want %s, got:\n%s", verdict, result)
	}
	for _, text := range texts {
		if !strings.Contains(result.String(), text) {
			t.Errorf("the report lacks %q:\n%s", text, result)
		}
	}
	return actions
}

func TestALoopIsReportedAtTheControllersOwnLine(t *testing.T) {
	t.Parallel()
	expectVerdict(t, scenario(annotate(func() string { return time.Now().String() }), "web"), reports.Diverged, "churn on Service shop/web", "controller_test.go:")
}

func TestAWriteOfDefaultsThatTheTrackerHidesIsAWarning(t *testing.T) {
	t.Parallel()
	expectVerdict(t, scenario(func(ctx context.Context, clients kubernetes.Interface, service *corev1.Service) (err error) {
		if want := []corev1.ServicePort{{Port: 80}}; !cmp.Equal(service.Spec.Ports, want) {
			service.Spec.Ports = want
			_, err = clients.CoreV1().Services("shop").Update(ctx, service, metav1.UpdateOptions{})
		}
		return err
	}, "web"), reports.Converged, "WARNING  futile", "protocol", "verdict_test.go:")
}

func TestAnEditReachesTheInformer(t *testing.T) {
	t.Parallel()
	s := scenario(annotate(func() string { return "yes" }), "web")
	s.Steps = []harness.Step{harness.Patch(s.Objects[0], `{"metadata":{"annotations":null}}`)}
	if actions := expectVerdict(t, s, reports.Converged); len(actions) != 2 {
		t.Errorf("want an update at the start and one after the edit, got %v", actions)
	}
}

// Two workers share one client-go Fake, and make so many requests that the harness pauses one of them. The paused request must not hold
// the Fake's mutex. Otherwise the other worker would block on the mutex, and virtual time could not advance.
func TestWorkersThatShareAFakeDoNotStopTheClock(t *testing.T) {
	t.Parallel()
	settle := annotate(func() string { return "yes" })
	s := scenario(func(ctx context.Context, clients kubernetes.Interface, service *corev1.Service) error {
		for i := 0; i < 500 && service.Annotations["seen"] == ""; i++ {
			if _, err := clients.CoreV1().Services("shop").Get(ctx, service.Name, metav1.GetOptions{}); err != nil {
				return err
			}
		}
		return settle(ctx, clients, service)
	}, "a", "b")
	expectVerdict(t, s, reports.Converged, "Service (2)")
}

func TestRunGivesEachWriteAsItsAction(t *testing.T) {
	t.Parallel()
	settings := &corev1.ConfigMap{ObjectMeta: objectMeta("settings"), Data: map[string]string{"a": "1"}}
	item := &vaultv1.VaultItem{ObjectMeta: objectMeta("db"), Spec: vaultv1.VaultItemSpec{Path: "db"}}
	const patch = `{"data":{"a":"2"}}`
	run := func(ctx context.Context, config *rest.Config) error {
		clients := fake.NewClientset()
		panicOnError(clientgo.Connect(config, &clients.Fake, vaultScheme()))
		if _, err := vaultItems(&clients.Fake).Get(ctx, "db", metav1.GetOptions{}); err != nil {
			maps := clients.CoreV1().ConfigMaps("shop")
			must(vaultItems(&clients.Fake).Create(ctx, item, metav1.CreateOptions{}))
			must(maps.Create(ctx, settings, metav1.CreateOptions{}))
			must(maps.Update(ctx, settings, metav1.UpdateOptions{}))
			must(maps.Patch(ctx, "settings", types.MergePatchType, []byte(patch), metav1.PatchOptions{}))
			must(maps.Apply(ctx, applycorev1.ConfigMap("settings", "shop"), metav1.ApplyOptions{FieldManager: "test"}))
			panicOnError(maps.Delete(ctx, "settings", metav1.DeleteOptions{}))
		}
		<-ctx.Done()
		return nil
	}
	got := expectVerdict(t, harness.Scenario{
		Scheme: vaultScheme(), CRDs: []string{vaultCRDs}, Candidates: []harness.Candidate{harness.Func("once", run)},
		Objects: []client.Object{&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "shop"}}},
	}, reports.Converged)
	maps := corev1.SchemeGroupVersion.WithResource("configmaps")
	applied := fmt.Sprintf(`{"kind":"ConfigMap","apiVersion":"v1","metadata":{"name":%q,"namespace":"shop"}}`, "settings")
	want := []clienttesting.Action{
		clienttesting.NewCreateAction(vaultResource, "shop", item),
		clienttesting.NewCreateAction(maps, "shop", settings),
		clienttesting.NewUpdateAction(maps, "shop", settings),
		clienttesting.NewPatchAction(maps, "shop", "settings", types.MergePatchType, []byte(patch)),
		clienttesting.NewPatchAction(maps, "shop", "settings", types.ApplyPatchType, []byte(applied)),
		clienttesting.NewDeleteAction(maps, "shop", "settings"),
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}
