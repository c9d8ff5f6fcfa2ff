package catalogue

import (
	"context"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/kubesettle/kubesettle/harness"
	"github.com/kubesettle/kubesettle/harness/platform"
	"github.com/kubesettle/kubesettle/reports"
	"github.com/kubesettle/kubesettle/scenarios"
	v1 "github.com/kubesettle/kubesettle/scenarios/catalogue/api/v1"
	"github.com/kubesettle/kubesettle/scenarios/internal/fixture"
)

// In these loops, another controller writes to an object after the operator does, and the operator undoes that write.

// emptiedPullSecrets is an operator that clears a ServiceAccount's pull secrets every 16 minutes. Each
// time, OpenShift makes new pull secrets for the account, and the old ones pile up.
func emptiedPullSecrets() scenarios.Loop {
	reconcile := func(ctx context.Context, r reconciler, app *v1.App) (ctrl.Result, error) {
		desired := &corev1.ServiceAccount{ObjectMeta: childOf(app)}
		return ctrl.Result{RequeueAfter: 16 * time.Minute}, ensure(ctx, r, desired, func(live *corev1.ServiceAccount) error {
			before := live.DeepCopy()
			live.Labels = desired.Labels
			if !r.Fixed {
				live.Secrets, live.ImagePullSecrets = desired.Secrets, desired.ImagePullSecrets
			}
			if equality.Semantic.DeepEqual(before, live) {
				return nil
			}
			return r.Update(ctx, live)
		})
	}
	return scenarios.Loop{
		Name:      "emptied-pull-secrets",
		Report:    "stacklok/toolhive#3622",
		Base:      operator{Reconcile: reconcile}.scenario,
		Trigger:   scenarios.On(platform.OpenShift415()),
		Done:      fixture.Expect("the account has one pull secret", "web", func(a *corev1.ServiceAccount) bool { return len(a.ImagePullSecrets) == 1 }),
		Want:      scenarios.Want{Finding: reports.Fight, Kind: "ServiceAccount", Field: "imagePullSecrets", Mentions: []string{"openshift", "a leak: Secret shop/web-"}},
		LongTimer: true,
	}
}

// resetCABundle is an operator that asks OpenShift to inject a CA bundle into a ConfigMap, and then keeps emptying it.
func resetCABundle() scenarios.Loop {
	reconcile := func(ctx context.Context, r reconciler, app *v1.App) (ctrl.Result, error) {
		bundle := &corev1.ConfigMap{ObjectMeta: childOf(app)}
		desired := bundle.DeepCopy()
		_, err := controllerutil.CreateOrUpdate(ctx, r, bundle, func() error {
			metav1.SetMetaDataAnnotation(&bundle.ObjectMeta, "service.beta.openshift.io/inject-cabundle", "true")
			if !r.Fixed {
				bundle.Data = desired.Data
			}
			return nil
		})
		return ctrl.Result{}, err
	}
	return scenarios.Loop{
		Name:    "reset-ca-bundle",
		Report:  "grafana/tempo-operator#818",
		Base:    operator{Reconcile: reconcile, Owns: kinds(&corev1.ConfigMap{})}.scenario,
		Trigger: scenarios.On(platform.OpenShift()),
		Done:    fixture.Expect("the ConfigMap holds the CA", "web", func(c *corev1.ConfigMap) bool { return c.Data["service-ca.crt"] != "" }),
		Want:    scenarios.Want{Finding: reports.Fight, Kind: "ConfigMap", Field: "data[service-ca.crt]", Mentions: []string{"service-ca"}},
	}
}

// finalizersOverwritten is an operator that overwrites its App's list of finalizers, and so removes a backup agent's finalizer.
func finalizersOverwritten() scenarios.Loop {
	const own, agents = "catalogue.example.com/cleanup", "backup.example.com/snapshot"
	reconcile := func(ctx context.Context, r reconciler, app *v1.App) (ctrl.Result, error) {
		before := slices.Clone(app.Finalizers)
		switch {
		case app.DeletionTimestamp != nil:
			controllerutil.RemoveFinalizer(app, own)
		case r.Fixed:
			controllerutil.AddFinalizer(app, own)
		default:
			app.Finalizers = []string{own}
		}
		if slices.Equal(before, app.Finalizers) {
			return ctrl.Result{}, nil
		}
		return ctrl.Result{}, r.Update(ctx, app)
	}
	return scenarios.Loop{
		Name:    "finalizers-overwritten",
		Report:  "kubestellar/kubestellar#2489",
		Base:    operator{Reconcile: reconcile, SeesDeletion: true}.scenario,
		Trigger: scenarios.On(platform.Writer("backup-agent", func(app *v1.App) { controllerutil.AddFinalizer(app, agents) })),
		Done:    fixture.Expect("the App has both finalizers", "web", func(app *v1.App) bool { return containsAll(app.Finalizers, []string{own, agents}) }),
		Want:    scenarios.Want{Finding: reports.Fight, Kind: "App", Field: "metadata.finalizers", Mentions: []string{"backup-agent"}},
	}
}

// rancherAnnotation is an operator that assigns a Service's whole map of annotations, which drops the one that Rancher adds.
func rancherAnnotation() scenarios.Loop {
	const publicEndpoints = "field.cattle.io/publicEndpoints"
	reconcile := func(ctx context.Context, r reconciler, app *v1.App) (ctrl.Result, error) {
		service := newService(app)
		service.Spec.Type = corev1.ServiceTypeNodePort
		_, err := controllerutil.CreateOrUpdate(ctx, r, service, func() error {
			if r.Fixed {
				metav1.SetMetaDataAnnotation(&service.ObjectMeta, "prometheus.io/scrape", "true")
			} else {
				service.Annotations = map[string]string{"prometheus.io/scrape": "true"}
			}
			return nil
		})
		return ctrl.Result{}, err
	}
	return scenarios.Loop{
		Name:    "rancher-annotation",
		Report:  "argoproj/argo-rollouts#1070",
		Base:    operator{Reconcile: reconcile, Owns: kinds(&corev1.Service{})}.scenario,
		Trigger: scenarios.On(platform.Rancher()),
		Done: fixture.Expect("the Service has both annotations", "web", func(s *corev1.Service) bool {
			return s.Annotations["prometheus.io/scrape"] == "true" && s.Annotations[publicEndpoints] != ""
		}),
		Want: scenarios.Want{Finding: reports.Fight, Kind: "Service", Field: "metadata.annotations[" + publicEndpoints + "]", Mentions: []string{"rancher"}},
	}
}

// replicasUnderAutoscaler is an operator that sets a Deployment's replicas to nil, to leave them to
// the HorizontalPodAutoscaler. The API server defaults nil to 1, so the two fight.
func replicasUnderAutoscaler() scenarios.Loop {
	reconcile := func(ctx context.Context, r reconciler, app *v1.App) (ctrl.Result, error) {
		deployment, scaling := newDeployment(app), app.Spec.Autoscaling
		_, err := controllerutil.CreateOrUpdate(ctx, r, deployment, func() error {
			if scaling == nil {
				deployment.Spec.Replicas = app.Spec.Replicas
			} else if !r.Fixed {
				deployment.Spec.Replicas = nil
			}
			return nil
		})
		if err != nil {
			return ctrl.Result{}, err
		}
		autoscaler := &autoscalingv2.HorizontalPodAutoscaler{ObjectMeta: childOf(app)}
		if scaling == nil {
			return ctrl.Result{}, client.IgnoreNotFound(r.Delete(ctx, autoscaler))
		}
		autoscaler.Spec.ScaleTargetRef = autoscalingv2.CrossVersionObjectReference{APIVersion: "apps/v1", Kind: "Deployment", Name: app.Name}
		autoscaler.Spec.MinReplicas, autoscaler.Spec.MaxReplicas = &scaling.Min, scaling.Max
		return ctrl.Result{}, ensure(ctx, r, autoscaler, nil)
	}
	return scenarios.Loop{
		Name:   "replicas-under-autoscaler",
		Report: "defilantech/LLMKube#484",
		Base: func(fixed bool) harness.Scenario {
			s := operator{Reconcile: reconcile, Owns: kinds(&appsv1.Deployment{})}.scenario(fixed)
			s.Platform = []platform.Behavior{platform.Autoscaler()}
			return s
		},
		Trigger: scenarios.With(func(app *v1.App) { app.Spec.Autoscaling = &v1.Autoscaling{Min: 2, Max: 3} }),
		Done:    deploymentAvailable(3),
		Want:    scenarios.Want{Finding: reports.Fight, Kind: "Deployment", Field: "spec.replicas", Mentions: []string{"autoscaler"}},
	}
}

// aggregatedRules is an operator that keeps clearing the rules of an aggregated ClusterRole, which
// Kubernetes keeps filling in from other ClusterRoles.
func aggregatedRules() scenarios.Loop {
	member := map[string]string{"catalogue.example.com/aggregate-to-web": "true"}
	reconcile := func(ctx context.Context, r reconciler, app *v1.App) (ctrl.Result, error) {
		manifest := &rbacv1.ClusterRole{
			ObjectMeta:      metav1.ObjectMeta{Name: app.Name},
			AggregationRule: &rbacv1.AggregationRule{ClusterRoleSelectors: []metav1.LabelSelector{{MatchLabels: member}}},
		}
		role := manifest.DeepCopy()
		_, err := controllerutil.CreateOrUpdate(ctx, r, role, func() error {
			role.AggregationRule = manifest.AggregationRule
			if !r.Fixed {
				role.Rules = manifest.Rules
			}
			return nil
		})
		return ctrl.Result{}, err
	}
	return scenarios.Loop{
		Name:   "aggregated-rules",
		Report: "openshift/library-go#1623",
		Base:   operator{Reconcile: reconcile, Watches: kinds(&rbacv1.ClusterRole{})}.scenario,
		Trigger: scenarios.Then(harness.Apply(&rbacv1.ClusterRole{
			ObjectMeta: metav1.ObjectMeta{Name: "pod-reader", Labels: member},
			Rules:      []rbacv1.PolicyRule{{APIGroups: []string{""}, Resources: []string{"pods"}, Verbs: []string{"get"}}},
		})),
		Done: fixture.Expect("the role has its member's rule", "web", func(role *rbacv1.ClusterRole) bool { return len(role.Rules) == 1 }),
		Want: scenarios.Want{Finding: reports.Fight, Kind: "ClusterRole", Field: "rules", Mentions: []string{"aggregation"}},
	}
}
