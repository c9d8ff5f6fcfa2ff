version: 1
description: The network endpoint groups of a VPC-native GKE cluster

webhooks:
- name: GKE NEG annotation webhook
  kinds: [Service]
  operations: [CREATE]
  when: object.spec.type != 'ExternalName'
  mutations:
  - default: metadata.annotations[cloud.google.com/neg]
    value: '{"ingress":true}'

controllers:
- name: glbc
  kinds: [Service]
  watches: [Ingress]
  reason: metadata.annotations[cloud.google.com/neg-status] does not list its network endpoint groups
  variables:
  - name: asked
    expression: "[fromJSON(object.metadata.?annotations[?'cloud.google.com/neg'].orValue('')).orValue(null)].filter(a, type(a) == map)"
  - name: exposed
    expression: variables.asked[?0].?exposed_ports.orValue({})
  - name: backends
    expression: >-
      cluster.list('Ingress', object.metadata.namespace)
      .filter(i, !has(i.spec.ingressClassName) && i.metadata.?annotations[?'kubernetes.io/ingress.class'].orValue('gce').startsWith('gce'))
      .map(i, [?i.spec.?defaultBackend] + i.spec.?rules.orValue([]).map(r, r.?http.?paths.orValue([]).map(p, p.backend)).flatten())
      .flatten().filter(b, b.?service.?name.orValue('') == object.metadata.name).map(b, b.service.port)
  - name: ports
    expression: >-
      object.spec.?ports.orValue([]).filter(p, variables.asked.exists(a,
        string(p.port) in variables.exposed ||
        a.?ingress.orValue(false) == true && variables.backends.exists(b, b.?number.orValue(0) == p.port || has(b.name) && b.name == p.?name.orValue(''))))
      .map(p, string(p.port)).distinct()
  - name: groups
    expression: >-
      variables.ports.transformMapEntry(i, port, {port: variables.exposed[?port].?name.orValue(
        'k8s1-' + object.metadata.namespace + '-' + object.metadata.name + '-' + port + '-' + sha256(object.metadata.uid + port).substring(0, 8))})
  # The real controller fails, and writes nothing, if it cannot parse the cloud.google.com/neg annotation, or if the
  # annotation names a port that the Service lacks.
  when: >-
    !object.metadata.?annotations[?'cloud.google.com/neg'].hasValue() || size(variables.asked) == 1 && type(variables.exposed) == map &&
    variables.exposed.all(port, type(variables.exposed[port]) == map && object.spec.?ports.orValue([]).exists(p, string(p.port) == port))
  mutations:
  - set: metadata.annotations[cloud.google.com/neg-status]
    when: size(variables.ports) > 0
    value: '{"network_endpoint_groups":${toJSON(variables.groups)},"zones":["zone-1","zone-2","zone-3"]}'
  - remove: metadata.annotations[cloud.google.com/neg-status]
    when: size(variables.ports) == 0
