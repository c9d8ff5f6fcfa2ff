package admission

import (
	"errors"
	"fmt"
	"slices"

	authorizationv1 "k8s.io/api/authorization/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesettle/kubesettle/internal/sim/controller"
)

// OwnerReferencesPermissionEnforcement is the admission plugin of that name, which is off by default in Kubernetes and on in OpenShift.
// Changing an object's ownerReferences then needs permission to delete the object, and setting blockOwnerDeletion needs permission to update
// the owner's finalizers. A candidate is exempt if no roles are bound to its ServiceAccount.
func OwnerReferencesPermissionEnforcement() Plugin {
	return &builtinPlugin{name: "OwnerReferencesPermissionEnforcement", handles: changesOwners, validate: checkOwnerPermissions}
}

func ownersOf(object client.Object) []metav1.OwnerReference {
	if object == nil {
		return nil
	}
	return object.GetOwnerReferences()
}

func changesOwners(request *Request) bool {
	podStatus := request.Kind.GroupKind() == podKind && request.Subresource == "status"
	return request.Authorizer != nil && request.Object != nil && !podStatus && !equality.Semantic.DeepEqual(ownersOf(request.Object), ownersOf(request.Old))
}

func checkOwnerPermissions(request *Request) error {
	if request.Operation != Create && !request.Authorizer.Require(authorizationv1.ResourceAttributes{
		Verb: "delete", Group: request.Resource.Group, Resource: request.Resource.Resource, Subresource: request.Subresource, Namespace: request.Namespace, Name: request.Name,
	}) {
		return errors.New("cannot set an ownerRef on a resource you can't delete: , <nil>")
	}
	blocks := func(owner metav1.OwnerReference) bool { return ptr.Deref(owner.BlockOwnerDeletion, false) }
	for _, owner := range ownersOf(request.Object) {
		blocked := slices.ContainsFunc(ownersOf(request.Old), func(old metav1.OwnerReference) bool { return old.UID == owner.UID && blocks(old) })
		if blocks(owner) && !blocked {
			if err := checkFinalizersPermission(request, owner); err != nil {
				return err
			}
		}
	}
	return nil
}

func checkFinalizersPermission(request *Request, owner metav1.OwnerReference) error {
	access := authorizationv1.ResourceAttributes{Verb: "update", Group: "*", Resource: "*", Subresource: "finalizers"}
	cluster, inRun := request.Cluster.(controller.Reader)
	if !inRun || request.Allows(request.User, access) {
		return nil
	}
	kind, kinds := schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind), cluster.Kinds()
	i := slices.IndexFunc(kinds, func(info controller.KindInfo) bool { return info.Kind.GroupKind() == kind.GroupKind() })
	if i < 0 {
		return fmt.Errorf("cannot set blockOwnerDeletion in this case because cannot find RESTMapping for APIVersion %s Kind %s: %w",
			owner.APIVersion, owner.Kind, &meta.NoKindMatchError{GroupKind: kind.GroupKind(), SearchedVersions: []string{kind.Version}})
	}
	access.Group, access.Resource, access.Name = kind.Group, kinds[i].Resource, owner.Name
	if kinds[i].Namespaced {
		access.Namespace = request.Namespace
	}
	if !request.Authorizer.Require(access) {
		return errors.New("cannot set blockOwnerDeletion if an ownerReference refers to a resource you can't set finalizers on: , <nil>")
	}
	return nil
}
