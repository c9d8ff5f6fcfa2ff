package v1

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// UpdateStrategy says who restarts a Pod that has a pending change.
// +kubebuilder:validation:Enum=Immediate;External
type UpdateStrategy string

// The update strategies.
const (
	// Immediate lets the operator restart Pods, one at a time.
	Immediate UpdateStrategy = "Immediate"
	// External leaves restarts to an administrator.
	External UpdateStrategy = "External"
)

// TabletSpec describes the servers of one database shard.
type TabletSpec struct {
	// +kubebuilder:validation:Pattern=`^[a-z0-9][a-z0-9./:-]*$`
	Image string `json:"image"`
	// +kubebuilder:default=1
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=3
	Replicas *int32 `json:"replicas,omitempty"`
	// +kubebuilder:default=Immediate
	UpdateStrategy UpdateStrategy `json:"updateStrategy,omitempty"`

	ImagePullSecrets []corev1.LocalObjectReference `json:"imagePullSecrets,omitempty"`
	// +optional
	Resources   corev1.ResourceRequirements `json:"resources,omitzero"`
	Env         []corev1.EnvVar             `json:"env,omitempty"`
	Tolerations []corev1.Toleration         `json:"tolerations,omitempty"`
	// ExtraFlags are passed to the server as --key=value.
	ExtraFlags map[string]string `json:"extraFlags,omitempty"`
}

// TabletStatus is what the operator last saw.
type TabletStatus struct {
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// PendingChanges maps a Pod's name to the change that awaits its restart.
	PendingChanges map[string]string `json:"pendingChanges,omitempty"`
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// +kubebuilder:object:root=true
// +kubebuilder:subresource:status

// Tablet is a set of database server Pods with stable names.
type Tablet struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec TabletSpec `json:"spec"`
	// +optional
	Status TabletStatus `json:"status,omitzero"`
}

// +kubebuilder:object:root=true

// TabletList is a list of Tablets.
type TabletList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []Tablet `json:"items"`
}
