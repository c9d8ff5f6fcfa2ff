---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: registryconfigs.registry.example.com
spec:
  group: registry.example.com
  names:
    kind: RegistryConfig
    listKind: RegistryConfigList
    plural: registryconfigs
    singular: registryconfig
  scope: Namespaced
  versions:
  - name: v1
    schema:
      openAPIV3Schema:
        description: RegistryConfig is the configuration of one cluster's image registry.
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
            description: RegistryConfigSpec configures an image registry.
            properties:
              proxy:
                description: Proxy is how components reach the outside.
                properties:
                  except:
                    description: Except lists the hosts that are reached directly.
                    items:
                      type: string
                    type: array
                  url:
                    minLength: 1
                    type: string
                required:
                - url
                type: object
              replicas:
                format: int32
                minimum: 0
                type: integer
              storage:
                description: Storage is where the registry keeps images.
                properties:
                  emptyDir:
                    description: EmptyDirStorage lasts only as long as the registry's
                      Pod.
                    type: object
                  managementState:
                    enum:
                    - Managed
                    - Unmanaged
                    type: string
                  s3:
                    description: S3Storage is a bucket.
                    properties:
                      bucket:
                        type: string
                    required:
                    - bucket
                    type: object
                type: object
            required:
            - replicas
            type: object
          status:
            description: RegistryConfigStatus is what the registry's operator last
              saw.
            properties:
              storageManaged:
                type: boolean
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
