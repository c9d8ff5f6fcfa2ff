package builtin

import coordinationv1 "k8s.io/api/coordination/v1"

var leaseRules = rules[*coordinationv1.Lease]{
	dropDisabledFields: func(lease *coordinationv1.Lease) { lease.Spec.Strategy, lease.Spec.PreferredHolder = nil, nil },
}
