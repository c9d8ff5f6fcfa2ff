package v1

import (
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// AppSpec describes a web application. Each operator reads the fields that it needs.
type AppSpec struct {
	// +kubebuilder:validation:Pattern=`^[a-z0-9][a-z0-9./:-]*$`
	Image string `json:"image"`
	// +kubebuilder:default=1
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=50
	Replicas *int32 `json:"replicas,omitempty"`
	// Autoscaling takes the place of Replicas.
	Autoscaling *Autoscaling `json:"autoscaling,omitempty"`
	// CPU is the request of each Pod, such as "500m".
	// +kubebuilder:validation:Pattern=`^[1-9][0-9]{0,3}m$|^[1-8](\.[0-9])?$`
	CPU string `json:"cpu,omitempty"`
	// HealthPath turns on a readiness probe.
	// +kubebuilder:validation:Pattern=`^/[a-z/]*$`
	HealthPath string `json:"healthPath,omitempty"`
	// Scratch maps the name of each scratch volume to where it is mounted.
	// +kubebuilder:validation:MaxProperties=4
	Scratch     map[string]string `json:"scratch,omitempty"`
	HostNetwork bool              `json:"hostNetwork,omitempty"`
	// MaxUnavailable is how many Pods an update may take down at once.
	// +kubebuilder:validation:Minimum=1
	MaxUnavailable *int32 `json:"maxUnavailable,omitempty"`
	// +kubebuilder:default=OrderedReady
	// +kubebuilder:validation:Enum=OrderedReady;Parallel
	PodManagementPolicy appsv1.PodManagementPolicyType `json:"podManagementPolicy,omitempty"`
}

// Autoscaling bounds the number of replicas.
// +kubebuilder:validation:XValidation:rule="self.min <= self.max",message="min must not exceed max"
type Autoscaling struct {
	// +kubebuilder:validation:Minimum=1
	Min int32 `json:"min"`
	// +kubebuilder:validation:Maximum=10
	Max int32 `json:"max"`
}

// AppStatus is what the operator last saw.
type AppStatus struct {
	ObservedGeneration int64        `json:"observedGeneration,omitempty"`
	Phase              string       `json:"phase,omitempty"`
	LastSyncTime       *metav1.Time `json:"lastSyncTime,omitempty"`
	// SchemaVersion counts the database migrations that have run.
	SchemaVersion int32    `json:"schemaVersion,omitempty"`
	FailedPods    []string `json:"failedPods,omitempty"`
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// +kubebuilder:object:root=true
// +kubebuilder:subresource:status

// App is a web application.
type App struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec AppSpec `json:"spec"`
	// +optional
	Status AppStatus `json:"status,omitzero"`
}

// +kubebuilder:object:root=true

// AppList is a list of Apps.
type AppList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []App `json:"items"`
}
