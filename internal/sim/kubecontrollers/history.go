package kubecontrollers

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesettle/kubesettle/internal/sim/controller"
	"github.com/kubesettle/kubesettle/internal/slicesx"
)

// revisionHistory manages the ControllerRevisions of a StatefulSet or DaemonSet.
type revisionHistory struct {
	writer    controller.Client
	owner     client.Object
	hashLabel string
	revisions []*appsv1.ControllerRevision
	// collisionCount is the owner's status.collisionCount, which ensureRevision may raise.
	collisionCount *int32
}

// templatePatch is the data of a ControllerRevision: a patch that sets the workload's Pod template to that of the revision.
type templatePatch struct {
	Spec struct {
		Template struct {
			Directive string `json:"$patch"`
			corev1.PodTemplateSpec
		} `json:"template"`
	} `json:"spec"`
}

func encodeTemplate(template *corev1.PodTemplateSpec) ([]byte, error) {
	var patch templatePatch
	patch.Spec.Template.Directive, patch.Spec.Template.PodTemplateSpec = "replace", *template
	return json.Marshal(patch)
}

func decodeTemplate(revision *appsv1.ControllerRevision) (*corev1.PodTemplateSpec, error) {
	var patch templatePatch
	if err := json.Unmarshal(revision.Data.Raw, &patch); err != nil {
		return nil, fmt.Errorf("reading ControllerRevision %s: %w", revision.Name, err)
	}
	return &patch.Spec.Template.PodTemplateSpec, nil
}

// ensureRevision returns the ControllerRevision for a Pod template, and creates it if there is none. After a rollback, it
// gives the existing ControllerRevision the highest revision number.
func (h *revisionHistory) ensureRevision(template *corev1.PodTemplateSpec) (*appsv1.ControllerRevision, error) {
	data, err := encodeTemplate(template)
	if err != nil {
		return nil, err
	}
	slices.SortFunc(h.revisions, func(a, b *appsv1.ControllerRevision) int {
		return cmp.Or(cmp.Compare(a.Revision, b.Revision), oldestFirst(a, b))
	})
	number := int64(1)
	for i, revision := range slices.Backward(h.revisions) {
		number = max(number, revision.Revision+1)
		switch {
		case !revisionHasTemplate(revision, data):
		case i == len(h.revisions)-1:
			return revision, nil
		default:
			return updateObject(h.writer, revision, "its template is in use again", func(revision *appsv1.ControllerRevision) { revision.Revision = number })
		}
	}
	return h.createRevision(template, data, number)
}

// revisionHasTemplate reports whether a ControllerRevision holds the same Pod template as data, which comes from encodeTemplate. Different
// bytes may be the same JSON formatted differently, so it then re-encodes the revision's template and compares again.
func revisionHasTemplate(revision *appsv1.ControllerRevision, data []byte) bool {
	if bytes.Equal(revision.Data.Raw, data) {
		return true
	}
	template, err := decodeTemplate(revision)
	if err != nil {
		return false
	}
	stored, err := encodeTemplate(template)
	return err == nil && bytes.Equal(stored, data)
}

func (h *revisionHistory) createRevision(template *corev1.PodTemplateSpec, data []byte, number int64) (*appsv1.ControllerRevision, error) {
	for {
		hash := templateHash(template, h.collisionCount)
		revision := &appsv1.ControllerRevision{
			ObjectMeta: metav1.ObjectMeta{
				Namespace:       h.owner.GetNamespace(),
				Name:            nameWithHash(h.owner.GetName(), hash),
				Labels:          withEntry(template.Labels, h.hashLabel, hash),
				Annotations:     maps.Clone(h.owner.GetAnnotations()),
				OwnerReferences: controllerRef(h.owner),
			},
			Data:     runtime.RawExtension{Raw: data},
			Revision: number,
		}
		taken, ok := getObject[*appsv1.ControllerRevision](h.writer, revisionKind, revision.Namespace, revision.Name)
		if !ok {
			return createObject(h.writer, revision, "no ControllerRevision matches the template")
		}
		if revisionHasTemplate(taken, data) {
			return taken, nil // a deleted workload of the same name left this revision, which is not yet garbage collected
		}
		h.collisionCount = new(ptr.Deref(h.collisionCount, 0) + 1)
	}
}

// trim deletes the oldest unused ControllerRevisions, until at most limit unused ones are left.
func (h *revisionHistory) trim(limit *int32, inUse func(*appsv1.ControllerRevision) bool) error {
	unused := slicesx.Filter(h.revisions, func(revision *appsv1.ControllerRevision) bool { return !inUse(revision) && !isDeleting(revision) })
	if limit == nil || *limit < 0 || len(unused) <= int(*limit) {
		return nil
	}
	for _, revision := range unused[:len(unused)-int(*limit)] {
		if err := deleteObject(h.writer, revision, fmt.Sprintf("revisionHistoryLimit is %d", *limit)); err != nil {
			return err
		}
	}
	return nil
}

func podRevision(pod *corev1.Pod) string { return pod.Labels[appsv1.ControllerRevisionHashLabelKey] }
