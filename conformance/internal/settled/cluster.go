package settled

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// apiVersions lists the kinds whose objects are compared, with the apiVersion of each.
var apiVersions = map[string]string{
	"Namespace": "v1", "Pod": "v1", "ConfigMap": "v1", "Secret": "v1", "ServiceAccount": "v1", "Service": "v1", "Endpoints": "v1",
	"PersistentVolume": "v1", "PersistentVolumeClaim": "v1", "ReplicationController": "v1",
	"Deployment": "apps/v1", "ReplicaSet": "apps/v1", "StatefulSet": "apps/v1", "DaemonSet": "apps/v1", "ControllerRevision": "apps/v1",
	"Job": "batch/v1", "CronJob": "batch/v1", "EndpointSlice": "discovery.k8s.io/v1", "PodDisruptionBudget": "policy/v1",
	"HorizontalPodAutoscaler": "autoscaling/v2", "ResourceQuota": "v1", "ClusterRole": "rbac.authorization.k8s.io/v1",
}

func listOf(kind string) *unstructured.UnstructuredList {
	return &unstructured.UnstructuredList{Object: map[string]any{"apiVersion": apiVersions[kind], "kind": kind + "List"}}
}

// Cluster is a real or a simulated cluster, accessed only through its API.
type Cluster struct{ client client.Client }

// Connect returns a Cluster for the config. It gives a real server the Nodes and the
// StorageClass that the simulator starts with.
func Connect(ctx context.Context, config *rest.Config) (*Cluster, error) {
	config = rest.CopyConfig(config)
	config.QPS, config.WarningHandler = -1, rest.NoWarnings{}
	c, err := client.New(config, client.Options{})
	if err != nil {
		return nil, err
	}
	class := &storagev1.StorageClass{
		ObjectMeta:  metav1.ObjectMeta{Name: "standard", Annotations: map[string]string{"storageclass.kubernetes.io/is-default-class": "true"}},
		Provisioner: "kubesettle.io/simulated",
	}
	if err := c.Create(ctx, class); err != nil {
		return &Cluster{c}, client.IgnoreAlreadyExists(err)
	}
	for i := range 3 {
		node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("node-", i+1)}}
		node.Labels = map[string]string{corev1.LabelHostname: node.Name, corev1.LabelTopologyZone: fmt.Sprint("zone-", i+1)}
		if err := c.Create(ctx, node); err != nil {
			return nil, err
		}
		node.Spec.Taints = nil // Admission has tainted the new Node as not ready.
		if err := c.Update(ctx, node); err != nil {
			return nil, err
		}
	}
	return &Cluster{c}, nil
}

// RunStep runs one step of a case.
func (c *Cluster) RunStep(ctx context.Context, of Case, step int) error {
	if err := of.Steps[step](ctx, caseClient{c.client, of.Name}); err != nil {
		return fmt.Errorf("%s, step %d: %w", of.Name, step, err)
	}
	return nil
}

// States returns the objects that each test case now has in the cluster, keyed by the case's name.
func (c *Cluster) States(ctx context.Context) (map[string]State, error) {
	byCase := map[string][]unstructured.Unstructured{}
	for _, kind := range slices.Sorted(maps.Keys(apiVersions)) {
		list := listOf(kind)
		if err := c.client.List(ctx, list); err != nil {
			return nil, err
		}
		for _, object := range list.Items {
			name := object.GetNamespace()
			if name == "" {
				name, _, _ = strings.Cut(object.GetName(), ".")
			}
			byCase[name] = append(byCase[name], object)
		}
	}
	states := map[string]State{}
	for name, objects := range byCase {
		states[name] = stateOf(objects)
	}
	return states, nil
}
