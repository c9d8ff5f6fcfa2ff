package v1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// VaultItemSpec says what to copy from the vault.
type VaultItemSpec struct {
	// Path locates the item in the vault.
	// +kubebuilder:validation:MinLength=1
	Path string `json:"path"`
	// Fields are the item's fields to copy, each to a key of the Secret.
	// +kubebuilder:default={password}
	// +kubebuilder:validation:MaxItems=8
	// +kubebuilder:validation:items:Pattern=`^[a-z][a-z0-9-]{0,30}$`
	// +listType=set
	Fields []string `json:"fields,omitempty"`
	// Revision pins the item to one revision. The latest is used if it is unset.
	// +kubebuilder:validation:Minimum=1
	Revision *int32 `json:"revision,omitempty"`
}

// +kubebuilder:object:root=true

// VaultItem is an entry of a password vault that Deployments may ask for.
type VaultItem struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec VaultItemSpec `json:"spec"`
}

// +kubebuilder:object:root=true

// VaultItemList is a list of VaultItems.
type VaultItemList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []VaultItem `json:"items"`
}
