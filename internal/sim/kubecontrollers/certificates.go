package kubecontrollers

import (
	"slices"
	"strings"

	certificatesv1 "k8s.io/api/certificates/v1"

	"github.com/kubesettle/kubesettle/internal/sim/controller"
)

// certificateController does not sign certificates. For a CertificateSigningRequest that Kubernetes would sign, it notes in
// the report that signing is not simulated.
func certificateController() controller.Controller {
	note := func(writer controller.Client, request *certificatesv1.CertificateSigningRequest) error {
		approves := func(c certificatesv1.CertificateSigningRequestCondition) bool {
			return c.Type == certificatesv1.CertificateApproved
		}
		if strings.HasPrefix(request.Spec.SignerName, "kubernetes.io/") && slices.ContainsFunc(request.Status.Conditions, approves) && len(request.Status.Certificate) == 0 {
			writer.NotSimulated("the signer " + request.Spec.SignerName + ", so an approved CertificateSigningRequest gets no certificate")
		}
		return nil
	}
	return &funcController{name: "certificate-controller", watches: watches{signingRequestKind: enqueueObject}, syncFuncs: syncFuncs{signingRequestKind: syncWithoutRequeue(note)}}
}
