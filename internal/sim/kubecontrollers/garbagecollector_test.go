package kubecontrollers

import (
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesettle/kubesettle/internal/slicesx"
	"github.com/kubesettle/kubesettle/internal/trace"
)

func TestEachPropagationPolicyRemovesInItsOwnOrder(t *testing.T) {
	for policy, want := range map[metav1.DeletionPropagation][]string{
		metav1.DeletePropagationBackground: {"Deployment", "ReplicaSet", "Pod"},
		metav1.DeletePropagationForeground: {"Pod", "ReplicaSet", "Deployment"},
		metav1.DeletePropagationOrphan:     {"Deployment"},
	} {
		inCluster(t, func(c *testCluster) {
			web := c.addDeployment("v1", "")
			c.settle()
			c.must(deleteWithOptions(c, web, propagation(policy), ""))
			c.settle()
			var removed []string
			for _, w := range slicesx.Filter(c.writes, (*trace.Write).Removed) {
				removed = append(removed, w.Key.Kind.Kind)
			}
			expect(c, string(policy), removed, want)
		})
	}
}

func (c *testCluster) addOwned(name, apiVersion string, owner client.Object) *corev1.ConfigMap {
	return c.add("{apiVersion: v1, kind: ConfigMap, metadata: {name: %s, ownerReferences: [{apiVersion: %s, kind: %s, name: %s, uid: %s, blockOwnerDeletion: true}]}}",
		name, apiVersion, kindOf(owner).Kind, owner.GetName(), owner.GetUID()).(*corev1.ConfigMap)
}

func TestAnOwnerIsFoundInEveryServedVersionAndNoOther(t *testing.T) {
	inCluster(t, func(c *testCluster) {
		const schema = "schema: {openAPIV3Schema: {type: object}}"
		c.add(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: widgets.example.com},
spec: {group: example.com, scope: Namespaced, names: {kind: Widget, plural: widgets}, versions: [
{name: v1, served: true, storage: true, %[1]s}, {name: v2, served: true, storage: false, %[1]s}, {name: v3, served: false, storage: false, %[1]s}]}}`, schema)
		widget := c.add("{apiVersion: example.com/v1, kind: Widget, metadata: {name: w}}")
		for _, version := range []string{"v1", "v2", "v3"} {
			c.addOwned(version, "example.com/"+version, widget)
		}
		c.settle()
		expect(c, "with the owner", c.names(configMapKind), []string{rootCAName, "v1", "v2", "v3"})
		c.must(deleteObject(c, widget, ""))
		c.settle()
		expect(c, "without it", c.names(configMapKind), []string{rootCAName, "v3"})
		expect(c, "the reason", c.writes[len(c.writes)-1].Reason, "ownerReferences[0] names Widget w, which does not exist in namespace default")
	})
}

func TestAnOwnerInAnotherNamespaceCountsAsGone(t *testing.T) {
	inCluster(t, func(c *testCluster) {
		c.addOwned("copy", "v1", c.Get(configMapKind, metav1.NamespaceSystem, rootCAName))
		c.settle()
		expect(c, "ConfigMaps", c.names(configMapKind), []string{rootCAName})
		if !slices.ContainsFunc(c.writes, func(w *trace.Write) bool { return w.Removed() && strings.HasPrefix(w.Reason, "ownerReferences[0]") }) {
			c.Error("no deletion names the reference")
		}
	})
}

func TestAForegroundDeletionGetsThroughACycle(t *testing.T) {
	inCluster(t, func(c *testCluster) {
		a := c.add("{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}").(*corev1.ConfigMap)
		b := c.addOwned("b", "v1", a)
		mustUpdate(c, a, func(a *corev1.ConfigMap) { a.OwnerReferences = controllerRef(b) })
		c.must(deleteWithOptions(c, a, propagation(metav1.DeletePropagationForeground), ""))
		c.settle()
		expect(c, "ConfigMaps", c.names(configMapKind), []string{rootCAName})
	})
}
