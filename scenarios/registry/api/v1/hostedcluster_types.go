package v1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// Infrastructure is where a hosted cluster's machines run.
// +kubebuilder:validation:Enum=AWS;None
type Infrastructure string

// These are the values of Infrastructure.
const (
	AWS Infrastructure = "AWS"
	// None means no cloud provider, and so no object storage for the image registry.
	None Infrastructure = "None"
)

// HostedClusterSpec describes a cluster whose control plane runs in another.
type HostedClusterSpec struct {
	Infrastructure Infrastructure `json:"infrastructure"`
	// HighlyAvailable runs two replicas of each component.
	HighlyAvailable bool   `json:"highlyAvailable,omitempty"`
	Proxy           *Proxy `json:"proxy,omitempty"`
}

// Proxy is how components reach the outside.
type Proxy struct {
	// +kubebuilder:validation:MinLength=1
	URL string `json:"url"`
	// Except lists the hosts that are reached directly.
	Except []string `json:"except,omitempty"`
}

// +kubebuilder:object:root=true

// HostedCluster is a cluster whose components an operator configures.
type HostedCluster struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec HostedClusterSpec `json:"spec"`
}

// +kubebuilder:object:root=true

// HostedClusterList is a list of HostedClusters.
type HostedClusterList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []HostedCluster `json:"items"`
}
