package policies

import (
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/managedfields"
	"k8s.io/client-go/applyconfigurations"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/kubesettle/kubesettle/admission"
)

// typeConverter tells an ApplyConfiguration how the kind's lists merge.
func typeConverter(_ *admission.Request, kind schema.GroupVersionKind) managedfields.TypeConverter {
	if scheme.Scheme.Recognizes(kind) {
		return applyconfigurations.NewTypeConverter(scheme.Scheme)
	}
	return managedfields.NewDeducedTypeConverter()
}
