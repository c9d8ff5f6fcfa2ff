// Package v1 is the API of the tablet operator.
// +kubebuilder:object:generate=true
// +groupName=tablets.example.com
package v1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// GroupVersion is the group and version of these types.
var GroupVersion = schema.GroupVersion{Group: "tablets.example.com", Version: "v1"}

// AddToScheme adds these types to a scheme.
func AddToScheme(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(GroupVersion, &Tablet{}, &TabletList{})
	metav1.AddToGroupVersion(scheme, GroupVersion)
	return nil
}
