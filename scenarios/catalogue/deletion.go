package catalogue

import (
	"context"
	"errors"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesettle/kubesettle/harness"
	"github.com/kubesettle/kubesettle/harness/platform"
	"github.com/kubesettle/kubesettle/reports"
	"github.com/kubesettle/kubesettle/scenarios"
	v1 "github.com/kubesettle/kubesettle/scenarios/catalogue/api/v1"
	"github.com/kubesettle/kubesettle/scenarios/internal/fixture"
)

// In these loops, an object is deleted or fails, or a request is refused.

// ignoredDeletion is an operator that ignores its App's deletionTimestamp. It recreates the
// children as the garbage collector deletes them, so a foreground deletion never finishes.
func ignoredDeletion() scenarios.Loop {
	reconcile := func(ctx context.Context, r reconciler, app *v1.App) (ctrl.Result, error) {
		if r.Fixed && app.DeletionTimestamp != nil {
			return ctrl.Result{}, nil
		}
		return ctrl.Result{}, errors.Join(
			ensure(ctx, r, newConfigMap(app), nil),
			ensure(ctx, r, newService(app), nil),
			ensure(ctx, r, newStatefulSet(app), nil))
	}
	children := kinds(&corev1.ConfigMap{}, &corev1.Service{}, &appsv1.StatefulSet{})
	return scenarios.Loop{
		Name:    "ignored-deletion",
		Report:  "ClickHouse/clickhouse-operator#309",
		Base:    operator{Reconcile: reconcile, Owns: children, SeesDeletion: true}.scenario,
		Trigger: scenarios.Then(harness.Delete(webApp(), client.PropagationPolicy(metav1.DeletePropagationForeground))),
		Done:    fixture.ExpectCount("the App is gone", 0, &v1.AppList{}),
		Want:    scenarios.Want{Finding: reports.Recreate, Mentions: []string{"ownerReferences", "deletionTimestamp"}},
	}
}

func podsOf(ctx context.Context, r reconciler, app *v1.App) ([]corev1.Pod, error) {
	var pods corev1.PodList
	err := r.List(ctx, &pods, client.InNamespace(app.Namespace), client.MatchingLabels(labelsOf(app)))
	return pods.Items, err
}

// duplicateBehindCache is an operator that creates a Pod with a generated name whenever its cache shows none, so a
// stale cache causes duplicates. They stop once the cache catches up, so the report has a note and no finding.
func duplicateBehindCache() scenarios.Loop {
	reconcile := func(ctx context.Context, r reconciler, app *v1.App) (ctrl.Result, error) {
		if pods, err := podsOf(ctx, r, app); err != nil || len(pods) > 0 {
			return ctrl.Result{}, err
		}
		pod := newPod(app)
		if !r.Fixed {
			pod.Name, pod.GenerateName = "", app.Name+"-"
		}
		return ctrl.Result{RequeueAfter: time.Second}, client.IgnoreAlreadyExists(r.Create(ctx, pod))
	}
	return scenarios.Loop{
		Name:    "duplicate-behind-cache",
		Report:  "scylladb/scylla-operator#2492",
		Base:    operator{Reconcile: reconcile, Owns: kinds(&corev1.Pod{})}.scenario,
		Trigger: func(s *harness.Scenario) { s.Faults.CacheLag = 2 * time.Second },
		Done:    fixture.ExpectCount("there is one Pod", 1, &corev1.PodList{}),
		Want:    scenarios.Want{Note: "made a duplicate, Pod shop/web-"},
	}
}

// failedPodsReplaced is an operator that creates a new Pod as soon as the last has failed, on a
// Node where every Pod fails. The fixed version gives up after three Pods.
func failedPodsReplaced() scenarios.Loop {
	const backoffLimit = 3
	reconcile := func(ctx context.Context, r reconciler, app *v1.App) (ctrl.Result, error) {
		pods, err := podsOf(ctx, r, app)
		if err != nil || slices.ContainsFunc(pods, func(pod corev1.Pod) bool { return pod.Status.Phase != corev1.PodFailed }) {
			return ctrl.Result{}, err
		}
		if r.Fixed && len(pods) >= backoffLimit {
			app.Status.Phase = "Failed"
			return ctrl.Result{}, r.Status().Update(ctx, app)
		}
		pod := newPod(app)
		pod.Name, pod.GenerateName = "", app.Name+"-"
		return ctrl.Result{}, r.Create(ctx, pod)
	}
	return scenarios.Loop{
		Name:    "failed-pods-replaced",
		Report:  "kubernetes/kubernetes#72593",
		Base:    operator{Reconcile: reconcile, Owns: kinds(&corev1.Pod{})}.scenario,
		Trigger: scenarios.On(platform.KubeletFailing()),
		Done:    phaseIs("Failed"),
		Want:    scenarios.Want{Finding: reports.Growth, Kind: "Pod"},
	}
}

// immutableField is an operator that keeps trying to update a StatefulSet's immutable podManagementPolicy.
// The fixed version recreates the StatefulSet, and orphans the Pods for the new one to adopt.
func immutableField() scenarios.Loop {
	reconcile := func(ctx context.Context, r reconciler, app *v1.App) (ctrl.Result, error) {
		return ctrl.Result{}, ensure(ctx, r, newStatefulSet(app), func(live *appsv1.StatefulSet) error {
			if live.Spec.PodManagementPolicy == app.Spec.PodManagementPolicy {
				return nil
			}
			if r.Fixed {
				return r.Delete(ctx, live, client.Preconditions{UID: &live.UID}, client.PropagationPolicy(metav1.DeletePropagationOrphan))
			}
			live.Spec.PodManagementPolicy = app.Spec.PodManagementPolicy
			return r.Update(ctx, live)
		})
	}
	return scenarios.Loop{
		Name:    "immutable-field",
		Report:  "open-telemetry/opentelemetry-operator#5550",
		Base:    operator{Reconcile: reconcile, Owns: kinds(&appsv1.StatefulSet{})}.scenario,
		Trigger: scenarios.Then(harness.Patch(webApp(), `{"spec": {"podManagementPolicy": "Parallel"}}`)),
		Done: fixture.Expect("the StatefulSet is parallel and ready", "web", func(s *appsv1.StatefulSet) bool {
			return s.Spec.PodManagementPolicy == appsv1.ParallelPodManagement && s.Status.ReadyReplicas == 1
		}),
		Want: scenarios.Want{Finding: reports.Stuck, Kind: "StatefulSet", Field: "spec.podManagementPolicy"},
	}
}

// deniedCreate is an operator that retries, with no delay, to create a Pod that admission denies.
// The fixed version reports the denial in the App's status, and waits for the spec to change.
func deniedCreate() scenarios.Loop {
	reconcile := func(ctx context.Context, r reconciler, app *v1.App) (ctrl.Result, error) {
		if app.Status.Phase == "Denied" && app.Status.ObservedGeneration == app.Generation {
			return ctrl.Result{}, nil
		}
		pod := newPod(app)
		pod.Spec.HostNetwork = app.Spec.HostNetwork
		err := ensure(ctx, r, pod, nil)
		if !apierrors.IsForbidden(err) {
			return ctrl.Result{}, err
		}
		if !r.Fixed {
			return ctrl.Result{RequeueAfter: time.Nanosecond}, nil
		}
		app.Status.Phase, app.Status.ObservedGeneration = "Denied", app.Generation
		return ctrl.Result{}, r.Status().Update(ctx, app)
	}
	return scenarios.Loop{
		Name:   "denied-create",
		Report: "kubernetes/kubernetes#30626",
		Base: func(fixed bool) harness.Scenario {
			namespace := &corev1.Namespace{}
			namespace.Name, namespace.Labels = fixture.Namespace, map[string]string{"pod-security.kubernetes.io/enforce": "baseline"}
			s := operator{Reconcile: reconcile, Owns: kinds(&corev1.Pod{})}.scenario(fixed)
			s.Objects = []client.Object{namespace, webApp()}
			return s
		},
		Trigger: scenarios.With(func(app *v1.App) { app.Spec.HostNetwork = true }),
		Done:    phaseIs("Denied"),
		Want:    scenarios.Want{Finding: reports.Stuck, Kind: "Pod", Mentions: []string{"PodSecurity"}},
	}
}
