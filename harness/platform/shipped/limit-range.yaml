version: 1
description: A LimitRange in every namespace

controllers:
- name: namespace-provisioner
  kinds: [Namespace]
  reason: every namespace gets default resources
  creates:
  - apiVersion: v1
    kind: LimitRange
    metadata: {name: platform-defaults}
    spec:
      limits:
      - type: Container
        defaultRequest: {cpu: 100m, memory: 128Mi}
        # These default limits are high, because a Pod that requests more than its limit is refused.
        default: {cpu: "64", memory: 256Gi}
