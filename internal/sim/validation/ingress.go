package validation

import (
	"strings"

	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/utils/ptr"
)

func checkIngress(root fieldValidator, ingress *networkingv1.Ingress) {
	p, spec := root.child("spec"), &ingress.Spec
	if spec.DefaultBackend != nil {
		checkBackend(p.child("defaultBackend"), spec.DefaultBackend)
	} else if len(spec.Rules) == 0 {
		p.invalid(spec.Rules, "either `defaultBackend` or `rules` must be specified")
	}
	for i, rule := range spec.Rules {
		at := p.child("rules").index(i)
		at.child("host").optionalFormat(rule.Host, notAnIP)
		at.child("host").optionalFormat(rule.Host, ingressHost)
		if rule.HTTP != nil {
			checkIngressPaths(at.child("http", "paths"), rule.HTTP.Paths)
		}
	}
	for i, tls := range spec.TLS {
		at := p.child("tls").index(i)
		for j, host := range tls.Hosts {
			at.child("hosts").index(j).checkFormat(host, ingressHost)
		}
		at.child("secretName").optionalFormat(tls.SecretName, dnsSubdomain)
	}
	if spec.IngressClassName != nil {
		p.child("ingressClassName").checkFormat(*spec.IngressClassName, dnsSubdomain)
	}
}

func ingressHost(host string) []string {
	if strings.Contains(host, "*") {
		return validation.IsWildcardDNS1123Subdomain(host)
	}
	return dnsSubdomain(host)
}

func checkIngressPaths(p fieldValidator, paths []networkingv1.HTTPIngressPath) {
	if len(paths) == 0 {
		p.required("")
	}
	for i := range paths {
		at, path := p.index(i), &paths[i]
		if path.PathType == nil {
			at.child("pathType").required("pathType must be specified")
			continue
		}
		oneOf(at.child("pathType"), *path.PathType, networkingv1.PathTypeExact, networkingv1.PathTypeImplementationSpecific, networkingv1.PathTypePrefix)
		switch *path.PathType {
		case networkingv1.PathTypeExact, networkingv1.PathTypePrefix:
			at.child("path").checkFormat(path.Path, absolutePath)
			at.child("path").checkFormat(path.Path, cleanURLPath)
		case networkingv1.PathTypeImplementationSpecific:
			at.child("path").optionalFormat(path.Path, absolutePath)
		}
		checkBackend(at.child("backend"), &path.Backend)
	}
}

func absolutePath(path string) []string {
	if !strings.HasPrefix(path, "/") {
		return []string{"must be an absolute path"}
	}
	return nil
}

func cleanURLPath(path string) []string {
	var details []string
	for _, part := range []string{"//", "/./", "/../", "%2f", "%2F"} {
		if strings.Contains(path, part) {
			details = append(details, "must not contain '"+part+"'")
		}
	}
	for _, end := range []string{"/..", "/."} {
		if strings.HasSuffix(path, end) {
			details = append(details, "cannot end with '"+end+"'")
		}
	}
	return details
}

func checkBackend(p fieldValidator, backend *networkingv1.IngressBackend) {
	switch service, resource := backend.Service, backend.Resource; {
	case service != nil && resource != nil:
		p.invalid("", "cannot set both resource and service backends")
	case resource != nil:
		checkTypedReference(p.child("resource"), resource.APIGroup, resource.Kind, resource.Name)
	case service != nil:
		checkServiceBackend(p, service)
	default:
		p.invalid("", "resource or service backend is required")
	}
}

func checkServiceBackend(p fieldValidator, service *networkingv1.IngressServiceBackend) {
	p.child("service", "name").requiredFormat(service.Name, validation.IsDNS1035Label)
	switch port := service.Port; {
	case port.Name != "" && port.Number != 0:
		p.invalid("", "cannot set both port name & port number")
	case port.Name != "":
		p.child("service", "port", "name").checkFormat(port.Name, validation.IsValidPortName)
	case port.Number != 0:
		p.child("service", "port", "number").portNumber(port.Number)
	default:
		p.required("port name or number is required")
	}
}

func checkTypedReference(p fieldValidator, group *string, kind, name string) {
	if group != nil {
		p.child("apiGroup").checkFormat(*group, dnsSubdomain)
	}
	p.child("kind").requiredFormat(kind, content.IsPathSegmentName)
	p.child("name").requiredFormat(name, content.IsPathSegmentName)
}

func checkIngressClassAnnotation(root fieldValidator, ingress *networkingv1.Ingress) {
	const annotation = "kubernetes.io/ingress.class"
	if class, ok := ingress.Annotations[annotation]; ok && ingress.Spec.IngressClassName != nil && class != *ingress.Spec.IngressClassName {
		root.child("annotations", annotation).invalid(class, "must match `ingressClassName` when both are specified")
	}
}

func checkIngressStatus(root fieldValidator, ingress, _ *networkingv1.Ingress) {
	for i, address := range ingress.Status.LoadBalancer.Ingress {
		checkLoadBalancerAddress(root.child("status", "loadBalancer", "ingress").index(i), address.IP, address.Hostname)
	}
}

func checkIngressClass(root fieldValidator, class *networkingv1.IngressClass) {
	p := root.child("spec")
	p.child("controller").maxLength(class.Spec.Controller, 250)
	p.add(validation.IsDomainPrefixedPath(p.path.Child("controller"), class.Spec.Controller)...)
	if parameters := class.Spec.Parameters; parameters != nil {
		checkTypedReference(p.child("parameters"), parameters.APIGroup, parameters.Kind, parameters.Name)
		nilOrOneOf(p.child("parameters", "scope"), parameters.Scope, "Cluster", "Namespace")
		switch at, scope := p.child("parameters", "namespace"), ptr.Deref(parameters.Scope, ""); {
		case scope == "Cluster" && parameters.Namespace != nil:
			at.forbidden("`parameters.scope` is set to 'Cluster'")
		case scope == "Namespace" && parameters.Namespace == nil:
			at.required("`parameters.scope` is set to 'Namespace'")
		case scope == "Namespace":
			at.checkFormat(*parameters.Namespace, dnsLabel)
		}
	}
}

func checkIngressClassUpdate(root fieldValidator, class, old *networkingv1.IngressClass) {
	root.child("spec", "controller").immutable(class.Spec.Controller, old.Spec.Controller)
}
