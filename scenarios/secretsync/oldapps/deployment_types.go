// Package oldapps is apps/v1 as an operator sees it when it was built against a k8s.io/api from
// before seccompProfile. A build can hold only one version of that module, so these types embed the
// current ones, and override each field on the path to seccompProfile.
// +kubebuilder:object:generate=true
// +kubebuilder:skip
package oldapps

import (
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// +kubebuilder:object:root=true

// Deployment is an apps/v1 Deployment.
type Deployment struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec   DeploymentSpec          `json:"spec"`
	Status appsv1.DeploymentStatus `json:"status"`
}

// DeploymentSpec is the current appsv1.DeploymentSpec, with a Template that lacks seccompProfile.
type DeploymentSpec struct {
	appsv1.DeploymentSpec `json:",inline"`
	Template              PodTemplateSpec `json:"template"`
}

// PodTemplateSpec is like corev1.PodTemplateSpec, with a Spec that lacks seccompProfile.
type PodTemplateSpec struct {
	Metadata metav1.ObjectMeta `json:"metadata"`
	Spec     PodSpec           `json:"spec"`
}

// PodSpec is the current corev1.PodSpec, with a SecurityContext that lacks seccompProfile.
type PodSpec struct {
	corev1.PodSpec  `json:",inline"`
	SecurityContext *PodSecurityContext `json:"securityContext,omitempty"`
}

// PodSecurityContext has the fields of Kubernetes 1.18, so no seccompProfile.
type PodSecurityContext struct {
	SELinuxOptions      *corev1.SELinuxOptions                `json:"seLinuxOptions,omitempty"`
	WindowsOptions      *corev1.WindowsSecurityContextOptions `json:"windowsOptions,omitempty"`
	RunAsUser           *int64                                `json:"runAsUser,omitempty"`
	RunAsGroup          *int64                                `json:"runAsGroup,omitempty"`
	RunAsNonRoot        *bool                                 `json:"runAsNonRoot,omitempty"`
	SupplementalGroups  []int64                               `json:"supplementalGroups,omitempty"`
	FSGroup             *int64                                `json:"fsGroup,omitempty"`
	FSGroupChangePolicy *corev1.PodFSGroupChangePolicy        `json:"fsGroupChangePolicy,omitempty"`
	Sysctls             []corev1.Sysctl                       `json:"sysctls,omitempty"`
}

// NewClient returns a client that reads and writes Deployments through these types.
func NewClient(mgr ctrl.Manager) (client.Client, error) {
	scheme := runtime.NewScheme()
	scheme.AddKnownTypes(appsv1.SchemeGroupVersion, &Deployment{})
	metav1.AddToGroupVersion(scheme, appsv1.SchemeGroupVersion)

	config := rest.CopyConfig(mgr.GetConfig())
	config.ContentType = runtime.ContentTypeJSON // these types have no protobuf form
	return client.New(config, client.Options{Scheme: scheme, Mapper: mgr.GetRESTMapper(), HTTPClient: mgr.GetHTTPClient()})
}
