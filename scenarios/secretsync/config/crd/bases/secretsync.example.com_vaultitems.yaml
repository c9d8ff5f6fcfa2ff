---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: vaultitems.secretsync.example.com
spec:
  group: secretsync.example.com
  names:
    kind: VaultItem
    listKind: VaultItemList
    plural: vaultitems
    singular: vaultitem
  scope: Namespaced
  versions:
  - name: v1
    schema:
      openAPIV3Schema:
        description: VaultItem is an entry of a password vault that Deployments may
          ask for.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: VaultItemSpec says what to copy from the vault.
            properties:
              fields:
                default:
                - password
                description: Fields are the item's fields to copy, each to a key of
                  the Secret.
                items:
                  pattern: ^[a-z][a-z0-9-]{0,30}$
                  type: string
                maxItems: 8
                type: array
                x-kubernetes-list-type: set
              path:
                description: Path locates the item in the vault.
                minLength: 1
                type: string
              revision:
                description: Revision pins the item to one revision. The latest is
                  used if it is unset.
                format: int32
                minimum: 1
                type: integer
            required:
            - path
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
