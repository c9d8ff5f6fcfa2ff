# The third loop, as two processes. From the module's root:
#   go build -o bin/operator ./scenarios/cmd/operator
#   PATH=$PWD/bin:$PATH kubesettle run --scenario scenarios/cmd/wiped-default.yaml
version: 1
manifests: [../registry/config/crd/bases, ../registry/config/samples]
processes:
  - name: hosted-clusters
    command: [operator, --controller=hosted-clusters]
  - name: image-registry
    command: [operator, --controller=image-registry]
steps:
  - assert:
      kind: RegistryConfig
      namespace: shop
      name: guest
      fields: {spec: {storage: {managementState: Managed}}}
