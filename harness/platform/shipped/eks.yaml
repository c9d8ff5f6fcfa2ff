version: 1
description: Amazon EKS, with its pod identity webhook and the AWS Load Balancer Controller
settings: [opt-in]

webhooks:
- name: EKS pod identity webhook
  kinds: [Pod]
  variables:
  - name: role
    expression: >-
      cluster.get('ServiceAccount', request.namespace, object.spec.?serviceAccountName.orValue('default'))
      .?metadata.?annotations[?'eks.amazonaws.com/role-arn']
      .orValue('opt-in' in settings ? '' : 'arn:aws:iam::111122223333:role/example')
  when: variables.role != ''
  mutations:
  - append: spec.{initContainers,containers}[*].env
    value: [{name: AWS_STS_REGIONAL_ENDPOINTS, value: regional}]
  - append: spec.{initContainers,containers}[*].env
    when: "!item.env.exists(e, e.name in ['AWS_DEFAULT_REGION', 'AWS_REGION'])"
    value:
    - {name: AWS_DEFAULT_REGION, value: us-east-1}
    - {name: AWS_REGION, value: us-east-1}
  - append: spec.{initContainers,containers}[*].env
    when: "!item.env.exists(e, e.name in ['AWS_ROLE_ARN', 'AWS_WEB_IDENTITY_TOKEN_FILE'])"
    value:
    - {name: AWS_ROLE_ARN, value: "${variables.role}"}
    - {name: AWS_WEB_IDENTITY_TOKEN_FILE, value: /var/run/secrets/eks.amazonaws.com/serviceaccount/token}
  - append: spec.{initContainers,containers}[*].volumeMounts
    value: [{name: aws-iam-token, mountPath: /var/run/secrets/eks.amazonaws.com/serviceaccount, readOnly: true}]
  - prepend: spec.volumes
    value:
    - name: aws-iam-token
      projected:
        sources: [{serviceAccountToken: {audience: sts.amazonaws.com, expirationSeconds: 86400, path: token}}]

# The controller's Helm chart does not register this webhook for updates, so it never restores a loadBalancerClass
# that an update drops.
- name: AWS load balancer webhook
  kinds: [Service]
  operations: [CREATE]
  when: object.spec.type == 'LoadBalancer'
  mutations:
  - default: spec.loadBalancerClass
    value: service.k8s.aws/nlb

controllers:
- name: aws-load-balancer-controller
  kinds: [Service, Ingress]
  reason: its load balancer must be deleted before it is
  # The real controller does not reconcile an object whose only change is that its finalizer was removed.
  trigger: &changed >-
    oldObject == null || has(object.metadata.deletionTimestamp) ||
    object.spec != oldObject.spec || object.metadata.?annotations != oldObject.metadata.?annotations
  variables: &variables
  - name: finalizer
    expression: "object.kind == 'Service' ? 'service.k8s.aws/resources' : 'ingress.k8s.aws/resources'"
  - name: class
    expression: >-
      object.spec.?ingressClassName.or(object.metadata.?annotations[?'kubernetes.io/ingress.class'])
      .orValue('opt-in' in settings ? '' : 'alb')
  - name: balanced
    expression: >-
      !has(object.metadata.deletionTimestamp) &&
      (object.kind == 'Service' ? object.spec.?loadBalancerClass.orValue('') == 'service.k8s.aws/nlb' : variables.class == 'alb')
  mutations:
  - append: metadata.finalizers
    when: variables.balanced
    value: ["${variables.finalizer}"]
  - remove: metadata.finalizers[*]
    when: "!variables.balanced && item == variables.finalizer"

- name: aws-load-balancer-controller
  kinds: [Service, Ingress]
  subresource: status
  reason: its load balancer is ready
  trigger: *changed
  variables: *variables
  when: variables.balanced
  mutations:
  # The hostname ends in .localhost, so that an operator that connects to it stays on the local machine.
  - set: status.loadBalancer.ingress
    value:
    - hostname: k8s-${sha256(object.metadata.uid).substring(0, 16)}.elb.localhost
      ports: "${object.spec.?ports.optMap(ports, ports.map(p, {'port': p.port, 'protocol': p.protocol}))}"
