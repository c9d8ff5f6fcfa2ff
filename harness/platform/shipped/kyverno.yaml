version: 1
description: Five of Kyverno's sample policies. Kyverno extends a rule for Pods to the templates of workloads.

webhooks:
- name: Kyverno add-default-resources
  kinds: &workloads [Pod, Deployment, StatefulSet, DaemonSet, Job, CronJob]
  when: "!has(pod.spec.resources)"
  # A container that has a limit is skipped. Kyverno's sample policy sets the request even above a lower limit,
  # which makes the object invalid.
  mutations:
  - default: pod.spec.{initContainers,containers}[*].resources.requests.cpu
    when: "!item.?resources.?limits.?cpu.hasValue()"
    value: 100m
  - default: pod.spec.{initContainers,containers}[*].resources.requests.memory
    when: "!item.?resources.?limits.?memory.hasValue()"
    value: 100Mi

- name: Kyverno add-default-securitycontext
  kinds: *workloads
  when: pod.spec.?os.?name.orValue('') != 'windows'
  mutations:
  - {default: pod.spec.securityContext.runAsNonRoot, value: true}
  - {default: pod.spec.securityContext.runAsUser, value: 1000}
  - {default: pod.spec.securityContext.runAsGroup, value: 3000}
  - {default: pod.spec.securityContext.fsGroup, value: 2000}

- name: Kyverno add-safe-to-evict
  kinds: *workloads
  when: pod.spec.?volumes.orValue([]).exists(v, has(v.emptyDir) || has(v.hostPath))
  mutations:
  - default: pod.metadata.annotations[cluster-autoscaler.kubernetes.io/safe-to-evict]
    value: "true"

- name: Kyverno add-ndots
  kinds: *workloads
  mutations:
  - append: pod.spec.dnsConfig.options
    value: [{name: ndots, value: "1"}]

- name: Kyverno add-labels
  kinds: [Pod, Service, ConfigMap, Secret]
  operations: [CREATE, UPDATE]
  mutations:
  - set: metadata.labels.foo
    value: bar
