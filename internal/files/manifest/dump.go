package manifest

import (
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// serverMetadata are the metadata fields that only an API server should set. They are removed from a loaded object. If the object had
// any of them, its status is removed too.
var serverMetadata = []string{
	"uid", "resourceVersion", "generation", "creationTimestamp", "deletionTimestamp",
	"deletionGracePeriodSeconds", "managedFields", "selfLink",
}

// stripServerState turns the output of kubectl get back into what someone would apply.
func stripServerState(object *unstructured.Unstructured) {
	metadata, _ := object.Object["metadata"].(map[string]any)
	// Fields that a cluster allocated, such as a clusterIP, are removed only if the object came from a cluster. Only a uid or a
	// resourceVersion proves that, since tools such as controller-gen also write a creationTimestamp and a status into their files.
	served := metadata["uid"] != nil || metadata["resourceVersion"] != nil
	for _, key := range serverMetadata {
		if _, ok := metadata[key]; ok {
			delete(metadata, key)
			delete(object.Object, "status")
		}
	}
	delete(metadata, "ownerReferences")
	prune(metadata, []string{"annotations"}, "kubectl.kubernetes.io/last-applied-configuration")
	if strip := stripAllocatedByKind[object.GroupVersionKind().GroupKind()]; served && strip != nil {
		strip(object.Object)
	}
}

// stripAllocatedByKind is for objects exported from a cluster. Each function removes the fields that the cluster allocated, such as a
// Service's clusterIP.
var stripAllocatedByKind = map[schema.GroupKind]func(object map[string]any){
	{Kind: "Pod"}: func(pod map[string]any) { prune(pod, []string{"spec"}, "nodeName", "ephemeralContainers") },
	{Kind: "Service"}: func(service map[string]any) {
		if address, _, _ := unstructured.NestedString(service, "spec", "clusterIP"); address != "None" {
			prune(service, []string{"spec"}, "clusterIP", "clusterIPs")
		}
	},
	{Kind: "PersistentVolumeClaim"}: func(claim map[string]any) {
		const boundByController = "pv.kubernetes.io/bound-by-controller"
		if _, chosen, _ := unstructured.NestedString(claim, "metadata", "annotations", boundByController); chosen {
			prune(claim, []string{"spec"}, "volumeName")
		}
		prune(claim, []string{"metadata", "annotations"}, boundByController, "pv.kubernetes.io/bind-completed", "volume.kubernetes.io/selected-node")
	},
	{Kind: "PersistentVolume"}: func(volume map[string]any) { prune(volume, []string{"spec", "claimRef"}, "uid", "resourceVersion") },
	{Group: "apps", Kind: "Deployment"}: func(deployment map[string]any) {
		prune(deployment, []string{"metadata", "annotations"}, "deployment.kubernetes.io/revision")
	},
	// The server refuses a Job whose generated selector names another UID.
	{Group: "batch", Kind: "Job"}: func(job map[string]any) {
		if manual, _, _ := unstructured.NestedBool(job, "spec", "manualSelector"); manual {
			return
		}
		prune(job, []string{"spec"}, "selector")
		for _, labels := range [][]string{{"metadata", "labels"}, {"spec", "template", "metadata", "labels"}} {
			prune(job, labels, "controller-uid", "batch.kubernetes.io/controller-uid")
		}
	},
}

// prune removes keys from the map at path. If that leaves the map empty, it removes the map too.
func prune(object map[string]any, path []string, keys ...string) {
	value, _, _ := unstructured.NestedFieldNoCopy(object, path...)
	fields, _ := value.(map[string]any)
	if len(fields) == 0 {
		return
	}
	for key := range fields {
		if slices.Contains(keys, key) {
			delete(fields, key)
		}
	}
	if len(fields) == 0 {
		unstructured.RemoveNestedField(object, path...)
	}
}
