package builtin

import (
	"slices"

	certificatesv1 "k8s.io/api/certificates/v1"
)

type (
	signingRequest   = certificatesv1.CertificateSigningRequest
	signingCondition = certificatesv1.CertificateSigningRequestCondition
)

var certificateSigningRequestRules = rules[*signingRequest]{
	spec:   accessorFor(func(r *signingRequest) *certificatesv1.CertificateSigningRequestSpec { return &r.Spec }),
	status: accessorFor(func(r *signingRequest) *certificatesv1.CertificateSigningRequestStatus { return &r.Status }),
	update: func(r, old *signingRequest) { old.Spec.DeepCopyInto(&r.Spec) },
	subresources: map[string]func(r, old *signingRequest){
		"status": func(r, old *signingRequest) {
			keepApprovalCondition(r, old, certificatesv1.CertificateApproved)
			keepApprovalCondition(r, old, certificatesv1.CertificateDenied)
			setConditionTimes(r, old)
		},
		"approval": func(r, old *signingRequest) {
			r.Status.Certificate = slices.Clone(old.Status.Certificate)
			setConditionTimes(r, old)
		},
	},
}

// keepApprovalCondition undoes an edit of the Approved or Denied condition, which only the approval subresource may write.
// Adding or removing such a condition is left for validation to reject.
func keepApprovalCondition(request, old *signingRequest, decision certificatesv1.RequestConditionType) {
	isDecision := func(condition signingCondition) bool { return condition.Type == decision }
	sent, before := slices.IndexFunc(request.Status.Conditions, isDecision), slices.IndexFunc(old.Status.Conditions, isDecision)
	if sent >= 0 && before >= 0 {
		request.Status.Conditions[sent] = old.Status.Conditions[before]
	}
}

func setConditionTimes(request, old *signingRequest) {
	forEach(request.Status.Conditions, func(condition *signingCondition) {
		for _, before := range old.Status.Conditions {
			if before.Type == condition.Type && before.Status == condition.Status {
				setIfZero(&condition.LastTransitionTime, before.LastTransitionTime)
			}
		}
		setIfZero(&condition.LastTransitionTime, now())
		setIfZero(&condition.LastUpdateTime, now())
	})
}
