package validation

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/kubesettle/kubesettle/internal/sim/builtin"
)

// These are the Pod fields that a downward API fieldRef may name: envFields in an environment variable, and fileFields in a
// volume. The API server recognises unsupportedFields, but allows them in neither.
var (
	envFields = []string{
		"metadata.name", "metadata.namespace", "metadata.uid", "spec.nodeName", "spec.serviceAccountName",
		"status.hostIP", "status.hostIPs", "status.podIP", "status.podIPs",
	}
	fileFields        = []string{"metadata.annotations", "metadata.labels", "metadata.name", "metadata.namespace", "metadata.uid"}
	unsupportedFields = []string{"spec.restartPolicy", "spec.schedulerName", "status.phase"}
)

func checkEnv(p fieldValidator, variables []corev1.EnvVar) {
	for i, variable := range variables {
		at := p.index(i)
		at.child("name").requiredFormat(variable.Name, validation.IsRelaxedEnvVarName)
		if variable.ValueFrom != nil {
			checkEnvSource(at.child("valueFrom"), variable.ValueFrom, variable.Value)
		}
	}
}

func checkEnvSource(p fieldValidator, source *corev1.EnvVarSource, value string) {
	if source.FieldRef != nil {
		checkFieldRef(p.child("fieldRef"), source.FieldRef, envFields)
	}
	if source.ResourceFieldRef != nil {
		checkResourceFieldRef(p.child("resourceFieldRef"), source.ResourceFieldRef)
	}
	if ref := source.ConfigMapKeyRef; ref != nil {
		checkKeyRef(p.child("configMapKeyRef"), ref.Name, ref.Key)
	}
	if ref := source.SecretKeyRef; ref != nil {
		checkKeyRef(p.child("secretKeyRef"), ref.Name, ref.Key)
	}
	sources := countSet(source.FieldRef != nil, source.ResourceFieldRef != nil,
		source.ConfigMapKeyRef != nil, source.SecretKeyRef != nil, source.FileKeyRef != nil)
	switch {
	case sources == 0:
		p.invalid("", "must specify one of: `fieldRef`, `resourceFieldRef`, `configMapKeyRef` or `secretKeyRef`")
	case value != "":
		p.invalid("", "may not be specified when `value` is not empty")
	case sources > 1:
		p.invalid("", "may not have more than one field specified at a time")
	}
}

func checkKeyRef(p fieldValidator, name, key string) {
	p.child("name").checkFormat(name, dnsSubdomain)
	p.child("key").requiredFormat(key, dataKey)
}

func checkFieldRef(p fieldValidator, ref *corev1.ObjectFieldSelector, offered []string) {
	at := p.child("fieldPath")
	if !p.child("apiVersion").requireValue(ref.APIVersion) || !at.requireValue(ref.FieldPath) {
		return
	}
	base, subscript, keyed := strings.Cut(ref.FieldPath, "['")
	key, closed := strings.CutSuffix(subscript, "']")
	switch {
	case ref.APIVersion != "v1":
		at.invalid(ref.FieldPath, "error converting fieldPath: unsupported pod version: "+ref.APIVersion)
	case keyed && closed && base == "metadata.labels":
		p.checkFormat(key, qualifiedName)
	case keyed && closed && base == "metadata.annotations":
		p.checkFormat(strings.ToLower(key), qualifiedName)
	case ref.FieldPath == "spec.host": // the old name of spec.nodeName
		oneOf(at, "spec.nodeName", offered...)
	case slices.Contains(envFields, ref.FieldPath), slices.Contains(fileFields, ref.FieldPath), slices.Contains(unsupportedFields, ref.FieldPath):
		oneOf(at, ref.FieldPath, offered...)
	default:
		at.invalid(ref.FieldPath, "error converting fieldPath: field label not supported: "+ref.FieldPath)
	}
}

func checkResourceFieldRef(p fieldValidator, ref *corev1.ResourceFieldSelector) {
	if !p.child("resource").requireValue(ref.Resource) {
		return
	}
	if !strings.HasPrefix(ref.Resource, "limits.hugepages-") && !strings.HasPrefix(ref.Resource, "requests.hugepages-") {
		oneOf(p.child("resource"), ref.Resource, "limits.cpu", "limits.ephemeral-storage", "limits.memory",
			"requests.cpu", "requests.ephemeral-storage", "requests.memory")
	}
	if ref.Divisor.IsZero() {
		return
	}
	switch _, resource, _ := strings.Cut(ref.Resource, "."); {
	case resource == "cpu":
		checkDivisor(p, ref, resource, "1m", "1")
	case resource == "memory", resource == "ephemeral-storage", builtin.IsHugePages(corev1.ResourceName(resource)):
		checkDivisor(p, ref, resource, "1", "1k", "1M", "1G", "1T", "1P", "1E", "1Ki", "1Mi", "1Gi", "1Ti", "1Pi", "1Ei")
	}
}

func checkDivisor(p fieldValidator, ref *corev1.ResourceFieldSelector, resource string, allowed ...string) {
	divisor := ref.Divisor // Quantity.String modifies its receiver, so call it on a copy
	if !slices.Contains(allowed, divisor.String()) {
		p.child("divisor").invalid(ref.Resource,
			"only divisor's values "+strings.Join(allowed, ", ")+" are supported with the "+resource+" resource")
	}
}

func checkEnvFrom(p fieldValidator, sources []corev1.EnvFromSource) {
	// kube-apiserver lets the name of a ConfigMap or Secret in envFrom end in a dash.
	name := func(value string) []string { return apivalidation.NameIsDNSSubdomain(value, true) }
	for i, source := range sources {
		at := p.index(i)
		at.child("prefix").optionalFormat(source.Prefix, validation.IsRelaxedEnvVarName)
		if source.ConfigMapRef != nil {
			at.child("configMapRef", "name").requiredFormat(source.ConfigMapRef.Name, name)
		}
		if source.SecretRef != nil {
			at.child("secretRef", "name").requiredFormat(source.SecretRef.Name, name)
		}
		switch countSet(source.ConfigMapRef != nil, source.SecretRef != nil) {
		case 0:
			p.invalid("", "must specify one of: `configMapRef` or `secretRef`")
		case 2:
			p.invalid("", "may not have more than one field specified at a time")
		}
	}
}
