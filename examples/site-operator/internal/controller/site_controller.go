// Package controller runs Sites.
package controller

import (
	"context"
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	appsapply "k8s.io/client-go/applyconfigurations/apps/v1"
	coreapply "k8s.io/client-go/applyconfigurations/core/v1"
	metaapply "k8s.io/client-go/applyconfigurations/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	webv1 "example.com/site-operator/api/v1"
)

const fieldOwner = client.FieldOwner("site-operator")

// SiteReconciler keeps a Deployment and a Service for each Site.
type SiteReconciler struct {
	client.Client
}

// +kubebuilder:rbac:groups=web.example.com,resources=sites,verbs=get;list;watch
// +kubebuilder:rbac:groups=web.example.com,resources=sites/status,verbs=update
// +kubebuilder:rbac:groups=apps,resources=deployments,verbs=get;list;watch;create;patch
// +kubebuilder:rbac:groups="",resources=services,verbs=get;list;watch;create;patch

// Reconcile applies only the fields that a Site decides, and leaves the rest,
// such as replicas and defaults, to whoever else sets them.
func (r *SiteReconciler) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	var site webv1.Site
	if err := r.Get(ctx, req.NamespacedName, &site); err != nil || site.DeletionTimestamp != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	if err := r.Apply(ctx, serviceFor(&site), fieldOwner, client.ForceOwnership); err != nil {
		return ctrl.Result{}, err
	}
	deployment := deploymentFor(&site)
	if err := r.Apply(ctx, deployment, fieldOwner, client.ForceOwnership); err != nil {
		return ctrl.Result{}, err
	}

	available := metav1.Condition{Type: "Available", Status: metav1.ConditionFalse, Reason: "Starting", ObservedGeneration: site.Generation}
	if deployment.Status != nil && deployment.Status.AvailableReplicas != nil && *deployment.Status.AvailableReplicas > 0 {
		available.Status, available.Reason = metav1.ConditionTrue, "Serving"
	}
	if meta.SetStatusCondition(&site.Status.Conditions, available) {
		return ctrl.Result{}, r.Status().Update(ctx, &site)
	}
	return ctrl.Result{}, nil
}

// SetupWithManager wakes the reconciler for Sites and their children.
func (r *SiteReconciler) SetupWithManager(mgr ctrl.Manager) error {
	return ctrl.NewControllerManagedBy(mgr).
		For(&webv1.Site{}).
		Owns(&appsv1.Deployment{}).
		Owns(&corev1.Service{}).
		Complete(r)
}

func deploymentFor(site *webv1.Site) *appsapply.DeploymentApplyConfiguration {
	server := coreapply.Container().WithName("server").WithImage(site.Spec.Image).
		WithPorts(coreapply.ContainerPort().WithName("http").WithContainerPort(site.Spec.Port))
	// Sort the names. In Go's random map order, the Pod template would change from one reconcile to the next.
	for _, name := range slices.Sorted(maps.Keys(site.Spec.Env)) {
		server.WithEnv(coreapply.EnvVar().WithName(name).WithValue(site.Spec.Env[name]))
	}
	return appsapply.Deployment(site.Name, site.Namespace).WithOwnerReferences(ownedBy(site)).
		WithSpec(appsapply.DeploymentSpec().
			WithSelector(metaapply.LabelSelector().WithMatchLabels(labelsFor(site))).
			WithTemplate(coreapply.PodTemplateSpec().WithLabels(labelsFor(site)).WithSpec(coreapply.PodSpec().WithContainers(server))))
}

func serviceFor(site *webv1.Site) *coreapply.ServiceApplyConfiguration {
	return coreapply.Service(site.Name, site.Namespace).WithOwnerReferences(ownedBy(site)).
		WithSpec(coreapply.ServiceSpec().WithSelector(labelsFor(site)).
			WithPorts(coreapply.ServicePort().WithPort(80).WithTargetPort(intstr.FromString("http"))))
}

func labelsFor(site *webv1.Site) map[string]string {
	return map[string]string{"web.example.com/site": site.Name}
}

func ownedBy(site *webv1.Site) *metaapply.OwnerReferenceApplyConfiguration {
	return metaapply.OwnerReference().WithAPIVersion(webv1.GroupVersion.String()).WithKind("Site").
		WithName(site.Name).WithUID(site.UID).WithController(true)
}
