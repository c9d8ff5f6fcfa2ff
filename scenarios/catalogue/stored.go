package catalogue

import (
	"cmp"
	"context"
	"reflect"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/kubesettle/kubesettle/harness"
	"github.com/kubesettle/kubesettle/reports"
	"github.com/kubesettle/kubesettle/scenarios"
	v1 "github.com/kubesettle/kubesettle/scenarios/catalogue/api/v1"
	"github.com/kubesettle/kubesettle/scenarios/internal/fixture"
)

// In these loops, the server stores something other than what was sent.

// probeDefaults is an operator that compares its readiness probe with the stored one, to which the API server has added defaults.
func probeDefaults() scenarios.Loop {
	reconcile := func(ctx context.Context, r reconciler, app *v1.App) (ctrl.Result, error) {
		var probe *corev1.Probe
		if app.Spec.HealthPath != "" {
			probe = &corev1.Probe{}
			probe.HTTPGet = &corev1.HTTPGetAction{Path: app.Spec.HealthPath, Port: intstr.FromInt32(8080)}
			if r.Fixed {
				probe.HTTPGet.Scheme = corev1.URISchemeHTTP
				probe.TimeoutSeconds, probe.PeriodSeconds, probe.SuccessThreshold, probe.FailureThreshold = 1, 10, 1, 3
			}
		}
		desired := newDeployment(app)
		appContainer(&desired.Spec.Template.Spec).ReadinessProbe = probe
		return ctrl.Result{}, ensure(ctx, r, desired, func(live *appsv1.Deployment) error {
			container := appContainer(&live.Spec.Template.Spec)
			if equality.Semantic.DeepEqual(container.ReadinessProbe, probe) {
				return nil
			}
			container.ReadinessProbe = probe
			return r.Update(ctx, live)
		})
	}
	return scenarios.Loop{
		Name:    "probe-defaults",
		Report:  "envoyproxy/gateway#1594, knative/serving#13204",
		Base:    operator{Reconcile: reconcile, Owns: kinds(&appsv1.Deployment{})}.scenario,
		Trigger: scenarios.With(func(app *v1.App) { app.Spec.HealthPath = "/healthz" }),
		Done:    deploymentAvailable(1),
		Want:    scenarios.Want{Finding: reports.Futile, Warning: true, Kind: "Deployment", Field: "spec.template.spec.containers[name=app].readinessProbe"},
	}
}

// wholeSpec is an operator that assigns a Deployment's whole spec in CreateOrUpdate, which wipes every default.
func wholeSpec() scenarios.Loop {
	reconcile := func(ctx context.Context, r reconciler, app *v1.App) (ctrl.Result, error) {
		deployment := newDeployment(app)
		_, err := controllerutil.CreateOrUpdate(ctx, r, deployment, func() error {
			if r.Fixed {
				appContainer(&deployment.Spec.Template.Spec).Image = app.Spec.Image
			} else {
				deployment.Spec = newDeployment(app).Spec
			}
			return nil
		})
		return ctrl.Result{}, err
	}
	return scenarios.Loop{
		Name:   "whole-spec",
		Report: "kubernetes-sigs/controller-runtime#2733",
		Base:   operator{Reconcile: reconcile, Owns: kinds(&appsv1.Deployment{})}.scenario,
		Done:   deploymentAvailable(1),
		Want:   scenarios.Want{Finding: reports.Futile, Warning: true, Kind: "Deployment", Field: "spec.progressDeadlineSeconds"},
	}
}

// schemaDefault is an operator that compares a custom resource with its manifest, and updates it if they differ.
// They always differ, because the manifest leaves out a field that the CRD's schema defaults.
func schemaDefault() scenarios.Loop {
	reconcile := func(ctx context.Context, r reconciler, app *v1.App) (ctrl.Result, error) {
		manifest := &v1.Monitor{ObjectMeta: childOf(app), Spec: v1.MonitorSpec{Target: app.Name}}
		return ctrl.Result{}, ensure(ctx, r, manifest, func(live *v1.Monitor) error {
			if live.Spec == manifest.Spec || r.Fixed && equality.Semantic.DeepDerivative(manifest.Spec, live.Spec) {
				return nil
			}
			live.Spec = manifest.Spec
			return r.Update(ctx, live)
		})
	}
	return scenarios.Loop{
		Name:   "schema-default",
		Report: "openshift/cluster-version-operator#862",
		Base: func(fixed bool) harness.Scenario {
			s := operator{Reconcile: reconcile, Owns: kinds(&v1.Monitor{})}.scenario(fixed)
			s.CRDs = append(s.CRDs, crd("bases", "monitors"))
			return s
		},
		Done: fixture.Expect("the App is monitored", "web", func(m *v1.Monitor) bool { return m.Spec == v1.MonitorSpec{Target: "web", Interval: "30s"} }),
		Want: scenarios.Want{Finding: reports.Futile, Kind: "Monitor", Field: "spec.interval"},
	}
}

// prunedStatusField is an operator whose outdated CRD lacks status.observedGeneration. The API server
// prunes that field, so the operator never sees that it is done. The fix is to regenerate the CRD.
func prunedStatusField() scenarios.Loop {
	reconcile := func(ctx context.Context, r reconciler, app *v1.App) (ctrl.Result, error) {
		if app.Status.ObservedGeneration == app.Generation {
			return ctrl.Result{}, nil
		}
		app.Status.ObservedGeneration = app.Generation
		app.Status.LastSyncTime = new(metav1.Now())
		return ctrl.Result{}, r.Status().Update(ctx, app)
	}
	return scenarios.Loop{
		Name:   "pruned-status-field",
		Report: "elewa-git/opencrane#72",
		Base: func(fixed bool) harness.Scenario {
			s := operator{Reconcile: reconcile}.scenario(fixed)
			if !fixed {
				s.CRDs = []string{crd("stale", "apps")}
			}
			return s
		},
		Done: fixture.Expect("the App is synced", "web", func(app *v1.App) bool { return app.Status.ObservedGeneration == app.Generation }),
		Want: scenarios.Want{Finding: reports.Churn, Kind: "App", Field: "status.lastSyncTime", Mentions: []string{"status.observedGeneration"}},
	}
}

// gatedField is an operator that keeps setting a StatefulSet's maxUnavailable, which the API server drops
// while its feature gate is off. The fixed version compares with an annotation that records what it sent.
func gatedField() scenarios.Loop {
	const sentAnnotation = "catalogue.example.com/max-unavailable"
	reconcile := func(ctx context.Context, r reconciler, app *v1.App) (ctrl.Result, error) {
		desired := newStatefulSet(app)
		rolling := &appsv1.RollingUpdateStatefulSetStrategy{Partition: new(int32(0))}
		if app.Spec.MaxUnavailable != nil {
			rolling.MaxUnavailable = new(intstr.FromInt32(*app.Spec.MaxUnavailable))
		}
		desired.Spec.UpdateStrategy = appsv1.StatefulSetUpdateStrategy{Type: appsv1.RollingUpdateStatefulSetStrategyType, RollingUpdate: rolling}
		return ctrl.Result{}, ensure(ctx, r, desired, func(live *appsv1.StatefulSet) error {
			if r.Fixed {
				if live.Annotations[sentAnnotation] == rolling.MaxUnavailable.String() {
					return nil
				}
				metav1.SetMetaDataAnnotation(&live.ObjectMeta, sentAnnotation, rolling.MaxUnavailable.String())
			} else if equality.Semantic.DeepEqual(live.Spec.UpdateStrategy, desired.Spec.UpdateStrategy) {
				return nil
			}
			live.Spec.UpdateStrategy = desired.Spec.UpdateStrategy
			return r.Update(ctx, live)
		})
	}
	return scenarios.Loop{
		Name:    "gated-field",
		Report:  "minio/operator#1702",
		Base:    operator{Reconcile: reconcile, Owns: kinds(&appsv1.StatefulSet{})}.scenario,
		Trigger: scenarios.With(func(app *v1.App) { app.Spec.MaxUnavailable = new(int32(2)) }),
		Done:    fixture.Expect("the StatefulSet is ready", "web", func(s *appsv1.StatefulSet) bool { return s.Status.ReadyReplicas == 1 }),
		Want:    scenarios.Want{Finding: reports.Futile, Kind: "StatefulSet", Field: "spec.updateStrategy.rollingUpdate.maxUnavailable"},
	}
}

// quantityAsText is an operator that compares the CPU request "1000m" as text with the stored form,
// "1". They always differ, so it restarts its StatefulSet at each periodic reconcile.
func quantityAsText() scenarios.Loop {
	const restartedAt = "catalogue.example.com/restarted-at"
	reconcile := func(ctx context.Context, r reconciler, app *v1.App) (ctrl.Result, error) {
		text := cmp.Or(app.Spec.CPU, "500m")
		cpu, err := resource.ParseQuantity(text)
		if err != nil {
			return ctrl.Result{}, err
		}
		desired := newStatefulSet(app)
		requests := corev1.ResourceList{corev1.ResourceCPU: cpu}
		appContainer(&desired.Spec.Template.Spec).Resources.Requests = requests
		return ctrl.Result{RequeueAfter: 2 * time.Minute}, ensure(ctx, r, desired, func(live *appsv1.StatefulSet) error {
			resources := &appContainer(&live.Spec.Template.Spec).Resources
			if resources.Requests.Cpu().String() == text || r.Fixed && resources.Requests.Cpu().Equal(cpu) {
				return nil
			}
			resources.Requests = requests
			metav1.SetMetaDataAnnotation(&live.Spec.Template.ObjectMeta, restartedAt, time.Now().Format(time.RFC3339))
			return r.Update(ctx, live)
		})
	}
	return scenarios.Loop{
		Name:    "quantity-as-text",
		Report:  "strimzi/strimzi-kafka-operator#648",
		Base:    operator{Reconcile: reconcile}.scenario,
		Trigger: scenarios.With(func(app *v1.App) { app.Spec.CPU = "1000m" }),
		Done: fixture.Expect("the Pod has one CPU", "web-0", func(pod *corev1.Pod) bool {
			return appContainer(&pod.Spec).Resources.Requests.Cpu().MilliValue() == 1000
		}),
		Want:      scenarios.Want{Finding: reports.Churn, Kind: "StatefulSet", Field: "spec.template.metadata.annotations[" + restartedAt + "]"},
		LongTimer: true,
	}
}

// emptyVersusNil is an operator that compares an empty status list with the nil that it reads back, and so updates
// in every reconcile. The update changes nothing that is stored, so the report has a note and no finding.
func emptyVersusNil() scenarios.Loop {
	reconcile := func(ctx context.Context, r reconciler, app *v1.App) (ctrl.Result, error) {
		status := v1.AppStatus{Phase: "Running", FailedPods: []string{}}
		if reflect.DeepEqual(app.Status, status) || r.Fixed && equality.Semantic.DeepEqual(app.Status, status) {
			return ctrl.Result{}, nil
		}
		app.Status = status
		return ctrl.Result{}, r.Status().Update(ctx, app)
	}
	return scenarios.Loop{
		Name:   "empty-versus-nil",
		Report: "elastic/cloud-on-k8s#5532",
		Base:   operator{Reconcile: reconcile}.scenario,
		Done:   phaseIs("Running"),
		Want:   scenarios.Want{Note: "its status update of App shop/web stores nothing"},
	}
}
