package process

import (
	"cmp"
	"crypto/tls"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/kubesettle/kubesettle/internal/sim/controller"
)

// certificateFor returns the TLS certificate that kubesettle presents when it fakes a server that the operator calls, such as its database.
// It prefers a certificate for that host from a Secret, because operators often issue their application's certificate and trust no other.
func certificateFor(reader controller.Reader, host, serverName string) (*tls.Certificate, error) {
	names := []string{serverName}
	if serverName == "" {
		names = append(serviceDNSNames(reader, host), host)
	}
	for _, secret := range controller.List[*corev1.Secret](reader, secretKind, "") {
		pair, err := tls.X509KeyPair(secret.Data[corev1.TLSCertKey], secret.Data[corev1.TLSPrivateKeyKey])
		if err == nil && slices.ContainsFunc(names, func(name string) bool { return pair.Leaf.VerifyHostname(name) == nil }) {
			return &pair, nil
		}
	}
	serving, err := servingCertFiles(cmp.Or(serverName, host))
	if err != nil {
		return nil, err
	}
	pair, err := tls.X509KeyPair(serving[corev1.TLSCertKey], serving[corev1.TLSPrivateKeyKey])
	return &pair, err
}

// serviceDNSNames returns the DNS names of the Services that select a Pod. The argument host names the Pod, in the form NAME.NAMESPACE.pod.
func serviceDNSNames(reader controller.Reader, host string) (names []string) {
	path, isPod := strings.CutSuffix(host, ".pod")
	dot := strings.LastIndexByte(path, '.')
	if !isPod || dot < 0 {
		return nil
	}
	pod, found := reader.Get(podKind, path[dot+1:], path[:dot]).(*corev1.Pod)
	if !found {
		return nil
	}
	for _, service := range controller.List[*corev1.Service](reader, serviceKind, pod.Namespace) {
		if selects(service, pod) {
			name := service.Name + "." + service.Namespace + ".svc"
			names = append(names, name, name+".cluster.local", pod.Name+"."+name, pod.Name+"."+name+".cluster.local")
		}
	}
	return names
}

func selects(service *corev1.Service, pod *corev1.Pod) bool {
	return service.Namespace == pod.Namespace && len(service.Spec.Selector) > 0 && labels.SelectorFromSet(service.Spec.Selector).Matches(labels.Set(pod.Labels))
}
