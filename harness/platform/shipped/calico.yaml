version: 1
description: Calico's CNI plugin, which annotates a Pod as it sets up and tears down its network

controllers:
- name: calico
  kinds: [Pod]
  subresource: status
  reason: its network has been set up or torn down
  variables:
  - name: ended
    expression: object.status.?phase.orValue('') in ['Succeeded', 'Failed']
  # A CNI plugin runs only when a Pod's network is set up or torn down, so it does not restore an annotation that is
  # removed in between.
  trigger: >-
    oldObject != null && (has(object.status.podIP) && !has(oldObject.status.podIP) ||
    variables.ended && object.status.phase != oldObject.status.?phase.orValue(''))
  when: has(object.status.podIP) && !object.spec.?hostNetwork.orValue(false)
  mutations:
  - set: metadata.annotations[cni.projectcalico.org/containerID]
    value: ${sha256(object.metadata.uid)}
  - set: metadata.annotations[cni.projectcalico.org/podIP]
    value: &address "${variables.ended ? '' : object.status.podIP + '/32'}"
  - set: metadata.annotations[cni.projectcalico.org/podIPs]
    value: *address
