version: 1
description: The Vault agent injector
settings: [opt-in]

webhooks:
- name: Vault agent injector
  kinds: [Pod]
  variables:
  - name: annotations
    expression: object.metadata.?annotations.orValue({})
  - name: first
    expression: variables.annotations[?'vault.hashicorp.com/agent-init-first'].orValue('') == 'true'
  # The agent logs in with the Pod's ServiceAccount token, so a Pod without a token is injected only if it asks.
  - name: suitable
    expression: object.spec.?volumes.orValue([]).exists(v, v.name.startsWith('kube-api-access-'))
  # The agent's sidecar never exits, so a Pod that should finish, such as a Job's, gets only the init container.
  # That is what its users would ask for. A Pod's own annotations override this.
  - name: initOnly
    expression: >-
      variables.annotations[?'vault.hashicorp.com/agent-pre-populate-only']
      .orValue(string(!('vault.hashicorp.com/agent-inject' in variables.annotations) && object.spec.restartPolicy != 'Always')) == 'true'
  when: >-
    variables.annotations[?'vault.hashicorp.com/agent-inject'].orValue(string(!('opt-in' in settings) && variables.suitable)) == 'true' &&
    variables.annotations[?'vault.hashicorp.com/agent-inject-status'].orValue('') != 'injected'
  mutations:
  - append: spec.volumes
    value: [{name: home-init, emptyDir: {medium: Memory}}]
  - append: spec.volumes
    when: "!variables.initOnly"
    value: [{name: home-sidecar, emptyDir: {medium: Memory}}]
  - append: spec.volumes
    value: [{name: vault-secrets, emptyDir: {medium: Memory}}]
  - prepend: spec.initContainers
    when: variables.first
    value:
    - &init
      name: vault-agent-init
      image: hashicorp/vault:2.0.4
      command: [/bin/sh, -ec]
      resources:
        requests: {cpu: 250m, memory: 64Mi}
        limits: {cpu: 500m, memory: 128Mi}
      securityContext:
        allowPrivilegeEscalation: false
        capabilities: {drop: [ALL]}
        readOnlyRootFilesystem: true
        runAsGroup: 1000
        runAsNonRoot: true
        runAsUser: 100
      volumeMounts: [{name: home-init, mountPath: /home/vault}]
  - append: spec.initContainers
    when: "!variables.first"
    value: [*init]
  - append: spec.containers
    when: "!variables.initOnly"
    value:
    - <<: *init
      name: vault-agent
      volumeMounts: [{name: home-sidecar, mountPath: /home/vault}]
  - append: spec.{initContainers,containers}[*].volumeMounts
    value: [{name: vault-secrets, mountPath: /vault/secrets}]
  - set: metadata.annotations[vault.hashicorp.com/agent-inject-status]
    value: injected
