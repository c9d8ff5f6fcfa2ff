package admission

import (
	"context"
	"strings"
	"sync"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	security "k8s.io/pod-security-admission/admission"
	"k8s.io/pod-security-admission/admission/api/load"
	securityapi "k8s.io/pod-security-admission/api"
	"k8s.io/pod-security-admission/metrics"
	"k8s.io/pod-security-admission/policy"
)

var podKind = schema.GroupKind{Kind: "Pod"}

// podSecurity enforces the Pod Security Standards that a namespace's labels ask for. It uses Kubernetes' own pod-security-admission
// library.
type podSecurity struct{}

func (podSecurity) Name() string { return "PodSecurity admission" }

func (podSecurity) Handles(request *Request) bool {
	if namespace, ok := request.Object.(*corev1.Namespace); ok {
		return hasPodSecurityLabels(namespace)
	}
	if request.Object == nil || !(security.DefaultPodSpecExtractor{}).HasPodSpec(request.Resource.GroupResource()) {
		return false
	}
	namespace := getObject[*corev1.Namespace](request, namespaceKind, "", request.Namespace)
	return namespace != nil && hasPodSecurityLabels(namespace)
}

func hasPodSecurityLabels(namespace *corev1.Namespace) bool {
	for label := range namespace.Labels {
		if strings.HasPrefix(label, "pod-security.kubernetes.io/") {
			return true
		}
	}
	return false
}

func (p podSecurity) Validate(ctx context.Context, request *Request) error {
	if !p.Handles(request) {
		return nil
	}
	plugin, err := podSecurityAdmission()
	if err != nil {
		return apierrors.NewInternalError(err)
	}
	plugin.NamespaceGetter, plugin.PodLister = podSecurityReader{request}, podSecurityReader{request}
	response := plugin.Validate(ctx, &securityapi.AttributesRecord{
		Name:        request.Name,
		Namespace:   request.Namespace,
		Kind:        request.Kind,
		Resource:    request.Resource,
		Subresource: request.Subresource,
		Operation:   admissionv1.Operation(request.Operation),
		Object:      request.Object,
		OldObject:   request.Old,
	})
	request.Warnings = append(request.Warnings, response.Warnings...)
	if response.Allowed {
		return nil
	}
	return &apierrors.StatusError{ErrStatus: *response.Result}
}

// podSecurityAdmission returns Kubernetes' own Pod Security admission, with its NamespaceGetter and PodLister unset. Those two must read
// the cluster that a request is for, so each caller sets them on its own copy.
var podSecurityAdmission = sync.OnceValues(func() (security.Admission, error) {
	configuration, err := load.LoadFromData(nil)
	if err != nil {
		return security.Admission{}, err
	}
	evaluator, err := policy.NewEvaluator(policy.DefaultChecks(), new(securityapi.MajorMinorVersion(1, 34)))
	if err != nil {
		return security.Admission{}, err
	}
	plugin := security.Admission{Configuration: configuration, Evaluator: evaluator, Metrics: noMetrics{}}
	err = plugin.CompleteConfiguration()
	return plugin, err
})

type podSecurityReader struct{ request *Request }

func (r podSecurityReader) GetNamespace(_ context.Context, name string) (*corev1.Namespace, error) {
	if namespace := getObject[*corev1.Namespace](r.request, namespaceKind, "", name); namespace != nil {
		return namespace, nil
	}
	return nil, apierrors.NewNotFound(corev1.Resource("namespaces"), name)
}

func (r podSecurityReader) ListPods(_ context.Context, namespace string) ([]*corev1.Pod, error) {
	return listObjects[*corev1.Pod](r.request, podKind, namespace), nil
}

type noMetrics struct{}

func (noMetrics) RecordEvaluation(metrics.Decision, securityapi.LevelVersion, metrics.Mode, securityapi.Attributes) {
}
func (noMetrics) RecordExemption(securityapi.Attributes)   {}
func (noMetrics) RecordError(bool, securityapi.Attributes) {}
