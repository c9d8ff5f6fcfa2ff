package v1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// ChannelSpec describes a message topic.
type ChannelSpec struct {
	// +kubebuilder:validation:Minimum=1
	NumPartitions int32 `json:"numPartitions"`
}

// ChannelStatus is what the operator last saw.
type ChannelStatus struct {
	Address string `json:"address,omitempty"`
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:storageversion

// Channel is a message topic, in the version that is stored.
type Channel struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec ChannelSpec `json:"spec"`
	// +optional
	Status ChannelStatus `json:"status,omitzero"`
}

// +kubebuilder:object:root=true

// ChannelList is a list of Channels.
type ChannelList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []Channel `json:"items"`
}
