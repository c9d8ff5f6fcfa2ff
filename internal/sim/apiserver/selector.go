package apiserver

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesettle/kubesettle/internal/sim/crd"
)

// selector matches objects by label and field selectors. It expects a built-in object in its
// storage version, and a custom resource in the API version of the request.
type selector struct {
	labels labels.Selector
	fields []fieldRequirement
	// readsCustomFields is set if the field selector names a custom resource's field outside metadata, such as spec.color. Each object must
	// then be converted to the request's API version before it is matched.
	readsCustomFields bool
}

type fieldRequirement struct {
	read  fieldReader
	value string
	equal bool
}

type fieldReader func(client.Object) string

func newSelector(e *endpoint, byLabel labels.Selector, byField fields.Selector) (selector, error) {
	s := selector{labels: byLabel}
	for _, requirement := range byField.Requirements() {
		read := e.fieldReader(requirement.Field)
		if read == nil {
			if e.crd == nil && selectableFields[e.Kind.Kind] == nil {
				return s, apierrors.NewBadRequest(fmt.Sprintf(`%q is not a known field selector: only "metadata.name", "metadata.namespace"`, requirement.Field))
			}
			return s, apierrors.NewBadRequest("field label not supported: " + requirement.Field)
		}
		s.fields = append(s.fields, fieldRequirement{read, requirement.Value, requirement.Operator != selection.NotEquals})
		s.readsCustomFields = s.readsCustomFields || e.crd != nil && !strings.HasPrefix(requirement.Field, "metadata.")
	}
	return s, nil
}

func (s selector) matches(object client.Object) bool {
	if !s.labels.Empty() && !s.labels.Matches(labels.Set(object.GetLabels())) {
		return false
	}
	return !slices.ContainsFunc(s.fields, func(test fieldRequirement) bool { return (test.read(object) == test.value) != test.equal })
}

// fieldReader returns the function that reads a field for a field selector, or nil if
// the field cannot be selected on.
func (e *endpoint) fieldReader(name string) fieldReader {
	switch {
	case name == "metadata.name":
		return client.Object.GetName
		// As in kube-apiserver, any namespaced kind can be selected by metadata.namespace. So can a cluster-scoped
		// built-in kind, unless it has its own list of selectable fields, as Node does.
	case name == "metadata.namespace" && (e.Namespaced || e.crd == nil && selectableFields[e.Kind.Kind] == nil):
		return client.Object.GetNamespace
	case e.schema != nil:
		for _, selectable := range e.schema.Version.SelectableFields {
			if selectable.JSONPath == "."+name {
				return customFieldReader(crd.Path(name))
			}
		}
		return nil
	case e.storedKind() == eventKind && e != e.storage:
		if strings.HasPrefix(name, "involvedObject.") {
			return nil
		}
		name = strings.NewReplacer("regarding.", "involvedObject.", "reportingController", "reportingComponent").Replace(name)
	}
	return selectableFields[e.Kind.Kind][name]
}

func customFieldReader(path []string) fieldReader {
	return func(object client.Object) string {
		if value, _, _ := unstructured.NestedFieldNoCopy(asUnstructured(object).Object, path...); value != nil {
			return fmt.Sprint(value)
		}
		return ""
	}
}

func typedReader[T client.Object](read func(T) string) fieldReader {
	return func(object client.Object) string { return read(object.(T)) }
}

var selectableFields = map[string]map[string]fieldReader{
	"Pod": {
		"spec.nodeName":            typedReader(func(p *corev1.Pod) string { return p.Spec.NodeName }),
		"spec.host":                typedReader(func(p *corev1.Pod) string { return p.Spec.NodeName }),
		"status.podIPs":            typedReader(func(*corev1.Pod) string { return "" }), // kube-apiserver accepts this field, but it is always empty
		"spec.restartPolicy":       typedReader(func(p *corev1.Pod) string { return string(p.Spec.RestartPolicy) }),
		"spec.schedulerName":       typedReader(func(p *corev1.Pod) string { return p.Spec.SchedulerName }),
		"spec.serviceAccountName":  typedReader(func(p *corev1.Pod) string { return p.Spec.ServiceAccountName }),
		"spec.hostNetwork":         typedReader(func(p *corev1.Pod) string { return strconv.FormatBool(p.Spec.HostNetwork) }),
		"status.phase":             typedReader(func(p *corev1.Pod) string { return string(p.Status.Phase) }),
		"status.podIP":             typedReader(func(p *corev1.Pod) string { return p.Status.PodIP }),
		"status.nominatedNodeName": typedReader(func(p *corev1.Pod) string { return p.Status.NominatedNodeName }),
	},
	"Event": {
		"involvedObject.kind":            typedReader(func(e *corev1.Event) string { return e.InvolvedObject.Kind }),
		"involvedObject.namespace":       typedReader(func(e *corev1.Event) string { return e.InvolvedObject.Namespace }),
		"involvedObject.name":            typedReader(func(e *corev1.Event) string { return e.InvolvedObject.Name }),
		"involvedObject.uid":             typedReader(func(e *corev1.Event) string { return string(e.InvolvedObject.UID) }),
		"involvedObject.apiVersion":      typedReader(func(e *corev1.Event) string { return e.InvolvedObject.APIVersion }),
		"involvedObject.resourceVersion": typedReader(func(e *corev1.Event) string { return e.InvolvedObject.ResourceVersion }),
		"involvedObject.fieldPath":       typedReader(func(e *corev1.Event) string { return e.InvolvedObject.FieldPath }),
		"reason":                         typedReader(func(e *corev1.Event) string { return e.Reason }),
		"reportingComponent":             typedReader(func(e *corev1.Event) string { return e.ReportingController }),
		"source":                         typedReader(func(e *corev1.Event) string { return cmp.Or(e.Source.Component, e.ReportingController) }),
		"type":                           typedReader(func(e *corev1.Event) string { return e.Type }),
	},
	"Service": {
		"spec.clusterIP": typedReader(func(s *corev1.Service) string { return s.Spec.ClusterIP }),
		"spec.type":      typedReader(func(s *corev1.Service) string { return string(s.Spec.Type) }),
	},
	"ResourceSlice": {
		"spec.nodeName": typedReader(func(s *resourcev1.ResourceSlice) string { return ptr.Deref(s.Spec.NodeName, "") }),
		"spec.driver":   typedReader(func(s *resourcev1.ResourceSlice) string { return s.Spec.Driver }),
	},
	"Secret":                {"type": typedReader(func(s *corev1.Secret) string { return string(s.Type) })},
	"Namespace":             {"status.phase": typedReader(func(n *corev1.Namespace) string { return string(n.Status.Phase) })},
	"Node":                  {"spec.unschedulable": typedReader(func(n *corev1.Node) string { return strconv.FormatBool(n.Spec.Unschedulable) })},
	"ReplicationController": {"status.replicas": typedReader(func(c *corev1.ReplicationController) string { return fmt.Sprint(c.Status.Replicas) })},

	"Job":                       {"status.successful": typedReader(func(j *batchv1.Job) string { return fmt.Sprint(j.Status.Succeeded) })},
	"CertificateSigningRequest": {"spec.signerName": typedReader(func(r *certificatesv1.CertificateSigningRequest) string { return r.Spec.SignerName })},
}
