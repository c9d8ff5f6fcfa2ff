package validation

import (
	coordinationv1 "k8s.io/api/coordination/v1"
)

func checkLease(root fieldValidator, lease *coordinationv1.Lease) {
	nilOrPositive(root.child("spec", "leaseDurationSeconds"), lease.Spec.LeaseDurationSeconds)
	nilOrNonNegative(root.child("spec", "leaseTransitions"), lease.Spec.LeaseTransitions)
}
