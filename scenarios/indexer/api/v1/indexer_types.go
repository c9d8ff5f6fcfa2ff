package v1

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// IndexerSpec describes a search index and its servers.
type IndexerSpec struct {
	// +kubebuilder:validation:Pattern=`^[a-z0-9][a-z0-9./:-]*$`
	Image string `json:"image"`
	// InitialReplicas is the number of servers to start with. Scaling is left to others.
	// +kubebuilder:default=1
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=5
	InitialReplicas *int32 `json:"initialReplicas,omitempty"`
	// Resources apply to the build Job and to each server.
	// +optional
	Resources corev1.ResourceRequirements `json:"resources,omitzero"`
	// +kubebuilder:validation:Enum=debug;info;error
	LogLevel    string              `json:"logLevel,omitempty"`
	Tolerations []corev1.Toleration `json:"tolerations,omitempty"`
}

// +kubebuilder:object:root=true

// Indexer is a search index, built by a Job and served by a Deployment.
type Indexer struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec IndexerSpec `json:"spec"`
}

// +kubebuilder:object:root=true

// IndexerList is a list of Indexers.
type IndexerList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []Indexer `json:"items"`
}
