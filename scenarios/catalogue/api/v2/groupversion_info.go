// Package v2 is the newer version of Channel.
// +kubebuilder:object:generate=true
// +groupName=catalogue.example.com
package v2

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// GroupVersion is the group and version of these types.
var GroupVersion = schema.GroupVersion{Group: "catalogue.example.com", Version: "v2"}

// AddToScheme adds these types to a scheme.
func AddToScheme(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(GroupVersion, &Channel{}, &ChannelList{})
	metav1.AddToGroupVersion(scheme, GroupVersion)
	return nil
}
