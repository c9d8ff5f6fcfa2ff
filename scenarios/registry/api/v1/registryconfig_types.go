package v1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// Managed is the managementState in which the operator creates and removes the registry's storage.
const Managed = "Managed"

// RegistryConfigSpec configures an image registry.
type RegistryConfigSpec struct {
	// +kubebuilder:validation:Minimum=0
	Replicas int32  `json:"replicas"`
	Proxy    *Proxy `json:"proxy,omitempty"`
	// +optional
	Storage Storage `json:"storage"`
}

// Storage is where the registry keeps images.
type Storage struct {
	EmptyDir *EmptyDirStorage `json:"emptyDir,omitempty"`
	S3       *S3Storage       `json:"s3,omitempty"`
	// +kubebuilder:validation:Enum=Managed;Unmanaged
	ManagementState string `json:"managementState,omitempty"`
}

// EmptyDirStorage lasts only as long as the registry's Pod.
type EmptyDirStorage struct{}

// S3Storage is a bucket.
type S3Storage struct {
	Bucket string `json:"bucket"`
}

// RegistryConfigStatus is what the registry's operator last saw.
type RegistryConfigStatus struct {
	StorageManaged bool `json:"storageManaged,omitempty"`
}

// +kubebuilder:object:root=true
// +kubebuilder:subresource:status

// RegistryConfig is the configuration of one cluster's image registry.
type RegistryConfig struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec RegistryConfigSpec `json:"spec"`
	// +optional
	Status RegistryConfigStatus `json:"status,omitzero"`
}

// +kubebuilder:object:root=true

// RegistryConfigList is a list of RegistryConfigs.
type RegistryConfigList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []RegistryConfig `json:"items"`
}
