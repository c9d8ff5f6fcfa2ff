package admission

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesettle/kubesettle/internal/sim/controller"
)

// staticCluster is the unchanging cluster that a Chain's admission plugins read. It holds copies of Chain.Objects, with defaults applied.
type staticCluster struct {
	objects []client.Object
	crds    []*apiextensionsv1.CustomResourceDefinition
}

func newStaticCluster(objects []client.Object) (*staticCluster, error) {
	c := &staticCluster{}
	// Load the CRDs first, wherever they are listed. Their errors are reported by the second loop.
	for _, object := range objects {
		_, loaded, _ := c.load(object)
		if definition, ok := loaded.(*apiextensionsv1.CustomResourceDefinition); ok {
			c.crds = append(c.crds, definition)
		}
	}
	for i, object := range objects {
		_, loaded, err := c.load(object)
		if err != nil {
			return nil, fmt.Errorf("Chain.Objects[%d]: %w", i, err)
		}
		c.objects = append(c.objects, loaded)
	}
	slices.SortStableFunc(c.objects, func(a, b client.Object) int {
		return cmp.Or(cmp.Compare(a.GetNamespace(), b.GetNamespace()), cmp.Compare(a.GetName(), b.GetName()))
	})
	return c, nil
}

// load returns the defaulting and validation rules for an object's kind, and a pruned and defaulted copy of the object.
func (c *staticCluster) load(object client.Object) (kindRules, client.Object, error) {
	rules, working, err := rulesAndCopy(object, c.crds)
	if err != nil {
		return rules, nil, err
	}
	return rules, working, rules.pruneAndDefault(working)
}

func (c *staticCluster) Get(kind schema.GroupKind, namespace, name string) client.Object {
	for _, object := range c.List(kind, namespace) {
		if object.GetName() == name && object.GetNamespace() == namespace {
			return object
		}
	}
	metadata := metav1.ObjectMeta{Namespace: namespace, Name: name}
	switch {
	case kind == namespaceKind:
		metadata.Labels = map[string]string{corev1.LabelMetadataName: name}
		return &corev1.Namespace{ObjectMeta: metadata}
	case kind == serviceAccountKind && name == defaultServiceAccount:
		return &corev1.ServiceAccount{ObjectMeta: metadata}
	}
	return nil
}

func (c *staticCluster) List(kind schema.GroupKind, namespace string) []client.Object {
	return slices.DeleteFunc(slices.Clone(c.objects), func(object client.Object) bool {
		return object.GetObjectKind().GroupVersionKind().GroupKind() != kind || namespace != "" && object.GetNamespace() != namespace
	})
}

// Dependents and Kinds exist only to implement controller.Reader. No create or update rule calls them.
func (*staticCluster) Dependents(types.UID) []client.Object { return nil }
func (*staticCluster) Kinds() []controller.KindInfo         { return nil }
