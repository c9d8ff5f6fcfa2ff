// Package v1 is the API of the hosted cluster and image registry operators.
// +kubebuilder:object:generate=true
// +groupName=registry.example.com
package v1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// GroupVersion is the group and version of these types.
var GroupVersion = schema.GroupVersion{Group: "registry.example.com", Version: "v1"}

// AddToScheme adds these types to a scheme.
func AddToScheme(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(GroupVersion, &HostedCluster{}, &HostedClusterList{}, &RegistryConfig{}, &RegistryConfigList{})
	metav1.AddToGroupVersion(scheme, GroupVersion)
	return nil
}
