version: 1
description: The parts of OpenShift that only add, change or restore fields

webhooks:
- name: Route defaulting
  kinds: [Route.route.openshift.io]
  variables:
  - name: generated
    expression: >-
      request.operation == 'CREATE' && object.?spec.?host.orValue('') == '' && object.?spec.?subdomain.orValue('') == '' &&
      object.?spec.?wildcardPolicy.orValue('') != 'Subdomain'
  # A Go client sends "" for several of these fields when they are unset, so an empty string gets the default too.
  mutations:
  - set: spec.wildcardPolicy
    when: object.?spec.?wildcardPolicy.orValue('') == ''
    value: None
  - set: spec.to.kind
    when: object.?spec.?to.?kind.orValue('') == ''
    value: Service
  - default: spec.to.weight
    value: 100
  - set: spec.alternateBackends[*].kind
    when: item.?kind.orValue('') == ''
    value: Service
  - default: spec.alternateBackends[*].weight
    value: 100
  - set: spec.tls.termination
    when: >-
      object.?spec.?tls.orValue(null) != null &&
      object.spec.tls.?termination.orValue('') == '' && object.spec.tls.?destinationCACertificate.orValue('') == ''
    value: edge
  # The host ends in .localhost, so that an operator that connects to it stays on the local machine.
  - set: spec.host
    when: variables.generated
    value: ${object.metadata.?name.or(object.metadata.?generateName).orValue('').replace('.', '-')}-${request.namespace}.apps.localhost
  - set: metadata.annotations[openshift.io/host.generated]
    when: variables.generated
    value: "true"
  - set: spec.host
    when: oldObject != null && object.?spec.?host.orValue('') == ''
    value: ${oldObject.?spec.?host}

controllers:
- name: openshift-router
  kinds: [Route.route.openshift.io]
  subresource: status
  reason: status.ingress does not say that the default router has admitted it
  variables:
  - name: host
    expression: "object.spec.?subdomain.orValue('') != '' ? object.spec.subdomain + '.apps.localhost' : object.spec.?host.orValue('')"
  when: >-
    has(object.spec) && variables.host != '' && !(type(object.?status.?ingress.orValue(null)) == list &&
    object.status.ingress.exists(i, i.?routerName.orValue('') == 'default' && i.?host.orValue('') == variables.host))
  mutations:
  - remove: status.ingress[routerName=default]
  - append: status.ingress
    value:
    - host: ${variables.host}
      routerName: default
      routerCanonicalHostname: router-default.apps.localhost
      wildcardPolicy: ${object.spec.?wildcardPolicy}
      conditions: [{type: Admitted, status: "True", lastTransitionTime: "${object.metadata.creationTimestamp}"}]

# The registry's operator fills in this field with an update of its own. It is not a default in the CRD's schema.
- name: cluster-image-registry-operator
  kinds: [Config.imageregistry.operator.openshift.io]
  reason: spec.storage.managementState is empty
  when: object.?spec.?storage.?managementState.orValue('') == ''
  mutations:
  - set: spec.storage.managementState
    value: Managed

- name: openshift-controller-manager
  kinds: [Namespace]
  watches: [ServiceAccount, RoleBinding]
  reason: every namespace has the accounts and bindings of builds and deployments
  creates:
  - {apiVersion: v1, kind: ServiceAccount, metadata: {name: builder}}
  - {apiVersion: v1, kind: ServiceAccount, metadata: {name: deployer}}
  - apiVersion: rbac.authorization.k8s.io/v1
    kind: RoleBinding
    metadata: {name: "system:image-pullers"}
    roleRef: {kind: ClusterRole, name: "system:image-puller"}
    subjects: [{kind: Group, name: "system:serviceaccounts:${object.metadata.name}"}]
  - apiVersion: rbac.authorization.k8s.io/v1
    kind: RoleBinding
    metadata: {name: "system:image-builders"}
    roleRef: {kind: ClusterRole, name: "system:image-builder"}
    subjects: [{kind: ServiceAccount, name: builder, namespace: "${object.metadata.name}"}]
  - apiVersion: rbac.authorization.k8s.io/v1
    kind: RoleBinding
    metadata: {name: "system:deployers"}
    roleRef: {kind: ClusterRole, name: "system:deployer"}
    subjects: [{kind: ServiceAccount, name: deployer, namespace: "${object.metadata.name}"}]

- name: ovn-kubernetes
  kinds: [Pod]
  subresource: status
  reason: its network has been set up
  trigger: &networked oldObject != null && has(object.status.podIP) && !has(oldObject.status.podIP)
  when: &onPodNetwork has(object.status.podIP) && !object.spec.?hostNetwork.orValue(false)
  variables: &interface
  - name: ip
    expression: object.status.podIP
  - name: mac
    expression: "'0a:58:' + variables.ip.split('.').map(n, (int(n) < 16 ? '0%x' : '%x').format([int(n)])).join(':')"
  mutations:
  - set: metadata.annotations[k8s.ovn.org/pod-networks]
    value: '{"default":{"ip_addresses":["${variables.ip}/8"],"mac_address":"${variables.mac}","gateway_ips":["127.0.0.1"],"routes":[{"dest":"127.0.0.0/8","nextHop":"127.0.0.1"}],"ip_address":"${variables.ip}/8","gateway_ip":"127.0.0.1"}}'

- name: multus
  kinds: [Pod]
  subresource: status
  reason: its network has been set up
  trigger: *networked
  when: *onPodNetwork
  variables: *interface
  mutations:
  - set: metadata.annotations[k8s.v1.cni.cncf.io/network-status]
    value: |-
      [{
          "name": "ovn-kubernetes",
          "interface": "eth0",
          "ips": [
              "${variables.ip}"
          ],
          "mac": "${variables.mac}",
          "default": true,
          "dns": {}
      }]

objects:
- apiVersion: rbac.authorization.k8s.io/v1
  kind: ClusterRole
  metadata: {name: "system:image-puller"}
  rules: [{apiGroups: [image.openshift.io], resources: [imagestreams/layers], verbs: [get]}]
